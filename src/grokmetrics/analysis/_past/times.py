"""When a run fitted its training set, and when it generalized."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from grokmetrics.criterion import Criterion, Curve, criterion_of, first_step
from grokmetrics.history import History

RISE = 0.25  # of the way from chance to perfect


@dataclass(frozen=True)
class GrokkingTimes:
    """Steps, each None where it was not reached or cannot be told.

    Attributes:
        memorized: When the training set was fitted. If its accuracy levels off short of the
            threshold, as under label noise, and the test score rises later, it is when it leveled.
        generalized: When the test score first met the criterion.
        collapsed: When, having met it, the test score fell halfway back to chance for good. In a
            run that never met it, it is when the fitted training score did.
        last_step: The last step with a test score.
        dips: How often it fell that far and came back.
        starts_fitted: Whether the first row, after step 0, is fitted already. The true delay is
            then longer than `delay`.
        has_risen: Whether, short of the criterion, the test score has risen a quarter of the way
            since the fit.
        rule: What generalized means here, in words.
        has_training_score: Whether the history shows the training set at all.
        forgone_until: The budget of a run that was given up as hopeless, diverged or collapsed.
    """

    memorized: int | None
    generalized: int | None
    collapsed: int | None
    last_step: int
    dips: int = field(default=0, repr=False, compare=False)
    starts_fitted: bool = field(default=False, repr=False, compare=False)
    has_risen: bool = field(default=False, repr=False, compare=False)
    rule: str = field(default="", repr=False, compare=False)
    has_training_score: bool = field(default=True, repr=False, compare=False)
    forgone_until: int | None = field(default=None, repr=False, compare=False)

    @property
    def censored_at(self) -> int:
        """The step at which it counts as unfinished, if it has not generalized.

        A run that was given up counts until its budget. To censor it where it was stopped would
        assume that it had the same prospects as the runs that went on, which is why it was not.
        """
        return self.forgone_until or self.last_step

    @property
    def delay(self) -> int | None:
        """`generalized - memorized`."""
        if self.memorized is None or self.generalized is None:
            return None
        return self.generalized - self.memorized

    @property
    def status(self) -> str:
        """The outcome in a word or two.

        It is "generalized", "collapsed", "partly generalized", "not generalized yet" or "never
        memorized".
        """
        if self.collapsed is not None:
            return "collapsed"
        if self.generalized is not None:
            return "generalized"
        if self.has_risen:
            return "partly generalized"
        is_unfitted = self.memorized is None and self.has_training_score
        return "never memorized" if is_unfitted else "not generalized yet"


def grokking_times(
    history: History,
    *,
    criterion: Criterion | None = None,
    threshold: float | None = None,
    sustain: int | Literal["end"] | None = None,
) -> GrokkingTimes:
    """The first logged steps at which a run fitted its training set and generalized.

    Args:
        history: Needs a test accuracy or a test loss. Gaps are skipped.
        criterion: What fitted and generalized mean. By default, 95% accuracy.
        threshold: Short for `Criterion(threshold)`. Published rules use 0.9, 0.95 or 0.99.
        sustain: Short for `Criterion(sustain=)`.

    Returns:
        The `GrokkingTimes`.

    Raises:
        KeyError: If the history has no test score.

    Examples:
        >>> rows = [(0, 0.0, 0.0), (100, 1.0, 0.1), (900, 1.0, 0.97)]
        >>> names = ("step", "train_accuracy", "test_accuracy")
        >>> times = grokking_times(History(dict(zip(names, row)) for row in rows))
        >>> times.memorized, times.generalized, times.delay, times.status
        (100, 900, 800, 'generalized')
    """
    criterion = criterion_of(criterion, threshold, sustain)
    train, test = criterion.curves(history)
    if test is None:
        history.series("test_accuracy")  # raises, unless the column is there and all NaN
    times, ending = times_in(train, test, criterion.sustain), history.ending
    return replace(times, forgone_until=ending.budget) if ending and ending.is_given_up else times


def times_in(
    train: Curve | None, test: Curve | None, sustain: int | Literal["end"]
) -> GrokkingTimes:
    fitted = None if train is None else crossing(train, sustain)
    if test is None:
        return GrokkingTimes(
            fitted, None, loss_of_fit(train), 0, has_training_score=train is not None
        )
    generalized = crossing(test, sustain)
    if train is not None and (fitted is None or fitted >= (generalized or math.inf)):
        leveled = _leveling(train, test)
        fitted = fitted if leveled is None else leveled
    touched = crossing(test, 1 if sustain == "end" else sustain)
    collapsed, dips = (loss_of_fit(train), 0) if touched is None else _falls(test, touched)
    return GrokkingTimes(
        fitted,
        generalized,
        collapsed,
        int(test.steps[-1]),
        dips,
        starts_fitted=train is not None and fitted == int(train.steps[0]) > 0,
        has_risen=generalized is None and rise_since(test, fitted) >= RISE,
        rule=test.rule,
        has_training_score=train is not None,
    )


def rise_since(test: Curve, fitted: int | None) -> float:
    """How far the test score has come since the fit, or since the start, as a share of the way."""
    before = np.interp(test.steps[0] if fitted is None else fitted, test.steps, test.progress)
    return float(latest(test.progress) - max(before, 0))


def latest(values: np.ndarray) -> float:
    """The last value, or in a long run the median of the last three."""
    return float(np.median(values[-3:] if len(values) >= 30 else values[-1:]))


def _is_low(test: Curve) -> np.ndarray:
    return test.progress < test.goal_progress / 2


def crossing(curve: Curve, sustain: int | Literal["end"]) -> int | None:
    """The first step from which a curve meets its goal for this many rows."""
    if sustain == 1:
        return first_step(curve.steps, curve.reached)
    misses = np.concatenate([[0], np.cumsum(~curve.reached)])
    if sustain == "end":
        return first_step(curve.steps, misses[:-1] == misses[-1])
    return first_step(curve.steps, misses[sustain:] == misses[:-sustain])


def _leveling(train: Curve, test: Curve) -> int | None:
    """When the training score neared its ceiling, if the test score rose only well after that."""
    rising = first_step(test.steps, test.is_halfway)
    before = train.progress[train.steps < (rising or 0)]
    if not len(before) or before.max() < 0.6:
        return None
    level = np.flatnonzero(before >= 0.95 * before.max())
    if len(level) < 2:
        return None  # one reading may lie on the way up
    step = int(train.steps[level[0]])
    gap = before.max() - np.interp(step, test.steps, test.progress)
    return step if gap >= 0.4 and 2 * step <= (rising or 0) else None


def _falls(test: Curve, touched: int) -> tuple[int | None, int]:
    """The step of a final collapse, and the number of dips that the run came back from."""
    low = _is_low(test) & (test.steps > touched)
    starts, ends = np.flatnonzero(np.diff(low, prepend=0, append=0)).reshape(-1, 2).T
    if not low[-1]:
        return None, len(starts)
    # A run that has come back from longer dips may only have ended in another.
    lengths = ends - starts
    if len(starts) > 1 and lengths[-1] <= lengths[:-1].max():
        return None, len(starts)
    return int(test.steps[starts[-1]]), len(starts) - 1


def loss_of_fit(train: Curve | None) -> int | None:
    """The step of a final collapse of the training score. A slingshot lasts a row or two."""
    if train is None or (fitted := crossing(train, 1)) is None:
        return None
    step = _falls(train, fitted)[0]
    return step if step is not None and (train.steps >= step).sum() >= 3 else None
