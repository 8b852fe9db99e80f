"""What the forecast reads from a run: each curve's level, pace and roughness, at any step.

Everything is a quantile over a share of the run so far, so that neither the logging interval, the
unit of steps nor a single reading matters.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
lazy from scipy.special import ndtri

from grokmetrics.criterion import (
    ACCURACY_GOAL,
    Criterion,
    Curve,
    first_step,
    if_present,
    is_current,
    margin_goal,
)
from grokmetrics.history import Floats, History, Steps

MIN_ROWS = 5
TEST_SIGNALS = ("accuracy", "loss", "plain loss", "margin", "logit score")
SIGNALS = (*TEST_SIGNALS, "fit", "age", "training loss", "norm", "structure", "decay")
_FINER = ("margin", "logit score", "structure", "decay")
FEATURES = 7  # of each signal

_WINDOWS = np.array([(0.9, 1), (0.75, 0.9), (0.55, 0.75), (0.35, 0.55), (0.15, 0.35)])
_SAMPLES, _CENTERS = np.linspace(_WINDOWS[:, 0], _WINDOWS[:, 1], 9).T, _WINDOWS.mean(1)
_LATER, _EARLIER = [0, 0, 2, 3], [2, 1, 3, 4]  # the windows between which a pace is taken


class Signal(NamedTuple):
    """A curve on a scale where its whole course spans a few units, and its `goal` if it has one."""

    steps: Steps
    values: Floats
    goal: float | None = None

    def samples(self, at: Floats) -> Floats:
        """Sorted, from each window before each step: (steps, windows, 9), the latest first."""
        points = np.minimum(at, self.steps[-1])[:, None, None] * _SAMPLES
        values: Floats = np.interp(points, self.steps, self.values)
        return np.sort(values, 2)

    def levels(self, at: Floats) -> Floats:
        """(steps, windows). Just above the median, since a loss spike only ever pulls down."""
        return self.samples(at)[..., 5]

    def features(self, at: Floats) -> Floats:
        """(steps, FEATURES): the level, the gap to the goal, four paces and the roughness."""
        samples = self.samples(at)
        levels = samples[..., 5]
        level = levels[:, :1]
        gap = np.full_like(level, 1.5) if self.goal is None else np.maximum(self.goal - level, 0.1)
        paces = (levels[:, _LATER] - levels[:, _EARLIER]) / (_CENTERS[_LATER] - _CENTERS[_EARLIER])
        # How far the recent windows spread, beyond what their trend explains.
        by_trend = np.abs(paces[:, :1]) * (_SAMPLES[:3, 7] - _SAMPLES[:3, 1])
        roughness = np.abs(samples[:, :3, 7] - samples[:, :3, 1] - by_trend).mean(1, keepdims=True)
        # The share of the gap that each pace would close, in as many steps again.
        shares = np.hstack([np.clip(paces / gap, -2, 20), 2 * roughness / gap])
        return np.hstack([level, np.log(gap), np.arcsinh(15 * shares)])


def features(signals: Mapping[str, Signal], at: Floats) -> Floats:
    """(steps, SIGNALS, FEATURES), and NaN for a signal that the run lacks."""
    lacking = np.full((len(at), FEATURES), np.nan)
    return np.stack([signals[n].features(at) if n in signals else lacking for n in SIGNALS], 1)


def plain(features: Floats) -> Floats:
    """With the accuracies, losses and norm alone, unless no test signal would be left."""
    kept: Floats = np.where(np.isin(SIGNALS, _FINER)[:, None], np.nan, features)
    return features if np.isnan(kept[:, : len(TEST_SIGNALS)]).all() else kept


def signals_in(
    history: History, criterion: Criterion, train: Curve | None, test: Curve
) -> dict[str, Signal]:
    """The signals that this run has rows enough for, by name. None, unless one is of the test."""
    found = _of_test(history, criterion, test) | _of_training(history, train)
    if criterion.structure is None:  # a column of the user's own may move either way
        found["structure"] = _growth(*if_present(history, criterion.structure_in(history)))
    usable = {name: each for name, each in found.items() if _is_usable(each, int(test.steps[-1]))}
    return usable if usable.keys() & TEST_SIGNALS else {}


def _of_test(history: History, criterion: Criterion, test: Curve) -> dict[str, Signal]:
    found = _of_loss(test) if test.best < test.start else {"accuracy": _in_probits(test)}
    if test.name == "test_margin_score":
        found = {"margin": Signal(test.steps, test.values, test.goal + 0.3)}
    if criterion.test not in (None, "test_accuracy", "test_loss"):
        return found  # the standard columns may be of other examples
    # Margins are skewed, so the score is usually a little past its goal when the accuracy is there.
    goal = margin_goal(test.goal if test.is_accuracy else ACCURACY_GOAL) + 0.3
    found.setdefault("margin", Signal(*if_present(history, "test_margin_score"), goal))
    steps, scores = if_present(history, "test_logit_score")
    found["logit score"] = Signal(steps, 2.75 * scores, 3.5)
    if "loss" not in found and len(if_present(history, "test_loss")[0]):
        loss = Criterion(test="test_loss").curves(history)[1]
        found |= {} if loss is None else _of_loss(loss)
    return found


def _in_probits(test: Curve) -> Signal:
    """On this scale an accuracy climbs as the margin score does."""
    floor, span = (0, 1) if test.is_accuracy else (test.start, test.best - test.start)
    probits = ndtri(np.clip((test.values - floor) / span, 0.01, 0.999))
    return Signal(test.steps, probits, float(ndtri(min((test.goal - floor) / span, 0.999))))


def _of_loss(loss: Curve) -> dict[str, Signal]:
    shares, goal = np.clip(loss.values / loss.start, 1e-9, 1e3), loss.goal / loss.start
    return {
        "loss": Signal(loss.steps, -np.log(shares), -np.log(max(goal, 1e-9))),
        "plain loss": Signal(loss.steps, -shares, -goal),
    }


def _of_training(history: History, train: Curve | None) -> dict[str, Signal]:
    found = {"norm": _growth(*if_present(history, "weight_norm"))}
    steps, losses = if_present(history, "train_loss")
    shares = np.clip(losses / np.maximum(losses[:1], 1e-30), 1e-8, 10)
    found["training loss"] = Signal(steps, -np.log10(shares) / 3)
    steps, rates = if_present(history, "decay_per_step")
    found["decay"] = Signal(steps, np.arcsinh(3 * rates * steps) / 2)
    if train is not None:
        fitted = first_step(train.steps, train.progress >= 0.9)
        multiples = train.steps / (np.inf if fitted is None else max(fitted, train.steps[0], 1))
        found["fit"] = Signal(train.steps, train.progress.clip(0, 1))
        found["age"] = Signal(train.steps, np.log(multiples.clip(1, 1000)))
    return found


def _growth(steps: Steps, values: Floats) -> Signal:
    values = values.clip(1e-9, 1e9)
    return Signal(steps, np.log(values / values[:1]))


def _is_usable(signal: Signal, now: int) -> bool:
    steps = signal.steps
    return (
        len(steps) >= MIN_ROWS
        and steps[0] <= now / 2 < steps[-2]
        and is_current(steps, now)
        and bool(np.isfinite(signal.values).all())
    )
