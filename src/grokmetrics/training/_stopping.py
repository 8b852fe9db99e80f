"""When a run ends before its last step."""

import logging
import math
import warnings
from collections.abc import Mapping
from typing import cast

from grokmetrics.analysis import Criterion, stopping_advice
from grokmetrics.history import Ending, History, Reason


def advised_ending(
    history: History, budget: int | None, stop_early: bool | Criterion
) -> Ending | None:
    """The advice as a stopping rule, which logs its reason. None means that the run goes on."""
    if not stop_early or not history.last_step:
        return None
    advice = stopping_advice(history, budget=budget, criterion=criterion_in(stop_early))
    if not advice.stop:
        return None
    if history.last_step != budget:
        logging.getLogger("grokmetrics").warning("Step %d. %s", history.last_step, advice.reason)
    return Ending(cast("Reason", advice.verdict), budget or history.last_step)


def first_stop(history: History, budget: int, stop_early: bool | Criterion) -> int | None:
    """The step at which a run with these rows would have been stopped."""
    criterion = criterion_in(stop_early)
    for step in history.steps.tolist():
        if step and stopping_advice(history.until(step), budget=budget, criterion=criterion).stop:
            return int(step)
    return None


def criterion_in(stop_early: bool | Criterion) -> Criterion | None:
    return stop_early if isinstance(stop_early, Criterion) else None


def has_diverged(step: int, row: Mapping[str, float]) -> bool:
    if math.isfinite(row["train_loss"]):
        return False
    warnings.warn(f"The loss is not finite at step {step}; stopped.", stacklevel=3)
    return True
