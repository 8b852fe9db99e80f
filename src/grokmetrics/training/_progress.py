"""What the person at the keyboard sees and does: the bar, and Ctrl-C."""

import time
import warnings
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, Self

lazy from tqdm.auto import tqdm

from grokmetrics.analysis import Criterion, forecast
from grokmetrics.history import History

SCORES = (
    "train_loss",
    "train_accuracy",
    "test_loss",
    "test_accuracy",
    "test_margin_score",
    "test_logit_score",
    "test_chance_loss",
)

in_sweep = ContextVar("in_sweep", default=False)


class Progress:
    """Around a training loop. Ctrl-C ends the loop with a warning, so that no row is lost."""

    def __init__(self, done: int, steps: int, *, show: bool) -> None:
        self._bar = tqdm(total=steps, initial=done, unit="step", disable=not show or in_sweep.get())
        self._outlook, self._next_forecast = "", 0.0

    def advance(self) -> None:
        self._bar.update()

    def show(
        self,
        row: Mapping[str, float],
        history: History | None = None,
        criterion: Criterion | None = None,
    ) -> None:
        if self._bar.disable:
            return
        started = time.perf_counter()
        if history is not None and (
            started >= self._next_forecast or self._bar.n == self._bar.total
        ):
            step, low, high, _ = forecast(history, criterion=criterion)
            self._outlook = (
                ""
                if step is None or low == high
                else f", if it groks: near {step:,} ({low:,} to {high:,})"
            )
            # However dense the rows, forecasting takes about a two-hundredth of the time.
            self._next_forecast = started + min(200 * (time.perf_counter() - started), 2)
        kind, form = ("accuracy", ".3f") if "test_accuracy" in row else ("loss", ".3g")
        scores = f"train {row[f'train_{kind}']:{form}}, test {row[f'test_{kind}']:{form}}"
        self._bar.set_postfix_str(scores + self._outlook, refresh=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: Any) -> bool:
        self._bar.close()
        # A sweep must hear of it, or it would save half a run as finished.
        if kind is KeyboardInterrupt and not in_sweep.get():
            warnings.warn("Interrupted; returning the rows recorded so far.", stacklevel=3)
            return True
        return False
