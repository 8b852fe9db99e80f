"""What the forecast reads from a run: each curve's level and recent pace, at any step.

Everything is a median over a share of the run so far, so that neither the logging interval nor a
single reading matters.
"""

from typing import NamedTuple

import numpy as np

from grokmetrics.analysis._criterion import Criterion, Curve, margin_goal
from grokmetrics.analysis._series import if_present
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
    from scipy.special import ndtri

    found, is_standard = {}, criterion.test in (None, "test_accuracy", "test_loss")
    if test.best > test.start:
        scale = 1 if test.is_accuracy else test.best - test.start
        scores, goal = (
            (each - (0 if test.is_accuracy else test.start)) / scale
            for each in (test.values, test.goal)
        )
        probits, goal_probit = ndtri(np.clip(scores, 0.005, 0.999)), float(ndtri(min(goal, 0.999)))
        found["accuracy"] = Signal(test.steps, probits, goal_probit)
        found["best"] = Signal(test.steps, np.maximum.accumulate(probits), goal_probit)
    if is_standard or test.name == "test_margin_score":
        goal = (
            test.goal
            if test.name == "test_margin_score"
            else margin_goal(test.goal if test.is_accuracy else 0.95)
        )
        found["margin"] = Signal(*if_present(history, "test_margin_score"), goal)
    loss = test if test.best < test.start else None
    if loss is None and is_standard and len(if_present(history, "test_loss")[0]):
        loss = Criterion(test="test_loss").curves(history)[1]
    if loss is not None:
        shares = np.clip(loss.values / loss.start, 1e-9, 1e3)
        found["loss"] = Signal(
            loss.steps, -np.log(shares), -np.log(max(loss.goal / loss.start, 1e-9))
        )
        found["plain loss"] = Signal(loss.steps, -shares, -loss.goal / loss.start)
    if train is not None:
        found["fit"] = Signal(train.steps, train.progress.clip(0, 1))
    steps, losses = if_present(history, "train_loss")
    if len(steps):
        found["training loss"] = Signal(
            steps, np.log10(np.clip(losses / max(losses[0], 1e-30), 1e-8, 10)) / 3
        )
    steps, norm = if_present(history, "weight_norm")
    found["norm"] = Signal(
        steps, np.log(norm.clip(1e-9, 1e9) / max(np.median(norm[:1]), 1e-9)) if len(norm) else norm
    )
    return {name: each for name, each in found.items() if _is_usable(each, int(test.steps[-1]))}


def _is_usable(signal: Signal, now: int) -> bool:
    steps = signal.steps
    return (
        len(steps) >= MIN_ROWS
        and steps[0] <= now / 2 < steps[-2]
        and bool(np.isfinite(signal.values).all())
    )
