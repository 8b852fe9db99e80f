"""What the forecast reads from a run: each curve's level and recent pace, at any step.

Everything is a median over a share of the run so far, so that neither the logging interval nor a
single reading matters.
"""

from typing import NamedTuple

import numpy as np

from grokmetrics.criterion import (
    ACCURACY_GOAL,
    Criterion,
    Curve,
    if_present,
    is_current,
    margin_goal,
)
from grokmetrics.history import Floats, History, Steps

MIN_ROWS = 5

_WINDOWS = np.array([(0.85, 1), (0.65, 0.85), (0.4, 0.65), (0.15, 0.4)])
_SAMPLES, _CENTERS = np.linspace(_WINDOWS[:, 0], _WINDOWS[:, 1], 7).T, _WINDOWS.mean(1)


class Signal(NamedTuple):
    """A curve on a scale where it climbs, with the `goal` at which the run has generalized."""

    steps: Steps
    values: Floats
    goal: float | None = None

    def medians(self, at: Floats) -> Floats:
        """Over each window before each step: (steps, windows), the latest first."""
        points = np.minimum(at, self.steps[-1])[:, None, None] * _SAMPLES
        return np.sort(np.interp(points, self.steps, self.values), 2)[..., 3]

    def features(self, at: Floats) -> Floats:
        """The gap to the goal, or the level, and then the pace between each pair of windows."""
        levels = self.medians(at)
        paces = np.diff(levels) / np.diff(_CENTERS)
        if self.goal is None:
            return np.column_stack([levels[:, 0], np.arcsinh(5 * paces[:, :2])])
        gap = np.maximum(self.goal - levels[:, :1], 0.1)
        # The share of the gap that this pace would close, in as many steps again.
        return np.column_stack([np.log(gap), np.arcsinh(20 * np.clip(paces / gap, -2, 20))])


def signals_in(
    history: History, criterion: Criterion, train: Curve | None, test: Curve
) -> dict[str, Signal]:
    """The signals that this run has rows enough for, by name."""
    is_standard = criterion.test in (None, "test_accuracy", "test_loss")
    found = _of_score(test) if test.best > test.start else {}
    if test.name == "test_margin_score":
        found["margin"] = Signal(test.steps, test.values, test.goal)
    elif is_standard:
        goal = margin_goal(test.goal if test.is_accuracy else ACCURACY_GOAL)
        found["margin"] = Signal(*if_present(history, "test_margin_score"), goal)
    loss = test if test.best < test.start else None
    if loss is None and is_standard and len(if_present(history, "test_loss")[0]):
        loss = Criterion(test="test_loss").curves(history)[1]
    if loss is not None:
        found |= _of_loss(loss)
    found |= _of_training(history, train)
    return {name: each for name, each in found.items() if _is_usable(each, int(test.steps[-1]))}


def _of_score(test: Curve) -> dict[str, Signal]:
    """In probits, on which scale an accuracy climbs as the margin score does."""
    from scipy.special import ndtri

    floor, span = (0, 1) if test.is_accuracy else (test.start, test.best - test.start)
    probits = ndtri(np.clip((test.values - floor) / span, 0.005, 0.999))
    goal = float(ndtri(min((test.goal - floor) / span, 0.999)))
    return {
        "accuracy": Signal(test.steps, probits, goal),
        "best": Signal(test.steps, np.maximum.accumulate(probits), goal),
    }


def _of_loss(loss: Curve) -> dict[str, Signal]:
    shares, goal = np.clip(loss.values / loss.start, 1e-9, 1e3), loss.goal / loss.start
    return {
        "loss": Signal(loss.steps, -np.log(shares), -np.log(max(goal, 1e-9))),
        "plain loss": Signal(loss.steps, -shares, -goal),
    }


def _of_training(history: History, train: Curve | None) -> dict[str, Signal]:
    found = {} if train is None else {"fit": Signal(train.steps, train.progress.clip(0, 1))}
    steps, losses = if_present(history, "train_loss")
    if len(steps):
        shares = np.clip(losses / max(losses[0], 1e-30), 1e-8, 10)
        found["training loss"] = Signal(steps, np.log10(shares) / 3)
    steps, norm = if_present(history, "weight_norm")
    if len(steps):
        found["norm"] = Signal(steps, np.log(norm.clip(1e-9, 1e9) / max(norm[0], 1e-9)))
    return found


def _is_usable(signal: Signal, now: int) -> bool:
    steps = signal.steps
    return (
        len(steps) >= MIN_ROWS
        and steps[0] <= now / 2 < steps[-2]
        and is_current(steps, now)
        and bool(np.isfinite(signal.values).all())
    )
