"""When a run will generalize."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from grokmetrics.analysis._future.estimate import NEEDS, Estimate, estimate, source_of
from grokmetrics.analysis._future.signals import MIN_ROWS, Signal, signals_in
from grokmetrics.analysis._future.study import Finished, corrected
from grokmetrics.analysis._past.times import crossing, times_in
from grokmetrics.criterion import Criterion, Curve, criterion_of, is_current
from grokmetrics.history import History, Runs, named_runs

_FARTHEST = 10  # times the steps so far
_LEAST_CHANCE = 0.2


class Forecast(NamedTuple):
    """When a run will generalize, if it does. The three steps are None where it cannot tell.

    Attributes:
        step: The median. For a run that has generalized, it is the step at which it did.
        low: The lower end of an 80% interval.
        high: The upper end.
        reason: What the forecast rests on, or why there is none.
    """

    step: int | None
    low: int | None
    high: int | None
    reason: str

    def __str__(self) -> str:
        if self.step is None or self.low == self.high:
            return self.reason
        interval = f"80% interval: {self.low:,} to {self.high:,}"
        return f"It should generalize near step {self.step:,} ({interval}). {self.reason}"


def forecast(
    history: History, *, like: Runs | None = None, criterion: Criterion | None = None
) -> Forecast:
    """The step at which a run will generalize, with an 80% interval.

    It takes each curve's distance from its goal, and its pace over the recent parts of the run. A
    regression, calibrated on other runs, turns those into the steps that remain. It reads the
    margin score where that is logged, which is far the best sign, and otherwise the standard
    columns.

    Args:
        history: The rows so far, with a test accuracy or a test loss.
        like: Finished runs of your own study, at any settings. The forecast is then corrected by
            how it would have fared on them, at the moments when they looked most like this run.
        criterion: What generalized means.

    Returns:
        A `Forecast`. Its steps are None if there are too few rows, or if nothing points to a step
        within 10 times the run so far.

    Examples:
        >>> print(forecast(History([{"step": 0, "test_accuracy": 0}])))
        It cannot tell yet: it needs 5 rows of test accuracy, spread over the run.
    """
    criterion = criterion_of(criterion)
    train, test = criterion.curves(history)
    if test is None:
        return _declined("It cannot tell without a test score. Log test_accuracy or test_loss.")
    if (done := crossing(test, criterion.sustain)) is not None:
        return Forecast(done, done, done, f"It generalized at step {done:,}.")
    if has_diverged(history):
        return _declined("It has diverged.")
    if (obstacle := _obstacle(history, criterion, train, test)) is not None:
        return _declined(obstacle)
    signals = signals_in(history, criterion, train, test)
    if (source := source_of(signals)) is None:
        return _declined(
            f"It cannot tell yet: it needs {MIN_ROWS} rows of {test.words}, spread over the run."
        )

    now, studied = int(test.steps[-1]), 0
    finished = [] if like is None else list(_finished(like, criterion))
    if finished:
        # Only what every run logged can be compared.
        shared = set(signals).intersection(*(each for each, _ in finished))
        if (common := source_of({name: signals[name] for name in shared})) is not None:
            signals, source = {name: signals[name] for name in shared}, common
        finished = [({n: each[n] for n in shared}, end) for each, end in finished if common]
    clause = evidence(signals, source, test)
    if all(np.ptp(signals[name].medians(np.array([now]))) < 0.01 for name in NEEDS[source]):
        return _declined(f"It cannot tell when, or whether: {clause}.")
    found = estimate(signals, source, [now])
    if finished:
        found, studied = corrected(found, signals, source, finished)
    return _in_steps(found, history.last_step, clause, studied, like is not None)


def _obstacle(
    history: History, criterion: Criterion, train: Curve | None, test: Curve
) -> str | None:
    """Why this run can have no date, whatever its pace."""
    if not is_current(test.steps, history.last_step):
        return (
            f"It cannot tell: the run is at step {history.last_step:,}, and {test.words} was last "
            f"logged at step {test.steps[-1]:,}."
        )
    times = times_in(train, test, criterion.sustain)
    if times.collapsed is not None:
        return f"It collapsed at step {times.collapsed:,}."
    if train is not None and times.memorized is None and _has_stalled(train) and _has_stalled(test):
        level = train.show(train.values[-1])
        return f"It has never fitted its training set: {train.words} has stalled at {level}."
    return None


def _has_stalled(curve: Curve) -> bool:
    """Whether the last third of the run is no better than the one before."""
    third = curve.steps * 3 // max(curve.steps[-1] + 1, 1)
    earlier, later = curve.progress[third == 1], curve.progress[third == 2]
    return min(len(earlier), len(later)) > 1 and bool(np.median(later) - np.median(earlier) < 0.01)


def evidence(signals: dict[str, Signal], source: str, test: Curve) -> str:
    """The leading curve's recent course, as a clause."""
    now = test.steps[-1]
    if "margin" in NEEDS[source]:
        margin = signals["margin"]
        before, after = np.interp([2 * now // 3, now], margin.steps, margin.values)
        course = f"{before:.2f} to {after:.2f}, and must reach about {margin.goal:.2f}"
        return f"since step {2 * now // 3:,}, the margin score has gone from {course}"
    before, after = np.interp([2 * now // 3, now], test.steps, test.values)
    start, end = test.show(before), test.show(after)
    course = f"stayed at {end}" if start == end else f"gone from {start} to {end}"
    clause = f"since step {2 * now // 3:,}, {test.words} has {course}"
    if source != "test accuracy and loss":
        return clause
    loss = signals["plain loss"]
    change = loss.values[-1] / np.interp(2 * now // 3, loss.steps, loss.values) - 1
    moved = f"{'risen' if change > 0 else 'fallen'} by {abs(change):.0%}"
    return f"{clause}, and the test loss has {moved if abs(change) >= 0.005 else 'not moved'}"


def has_diverged(history: History) -> bool:
    for name in ("weight_norm", "train_loss"):
        finite = np.isfinite(history.series(name)[1] if name in history else [0.0])
        # NaN followed by numbers is a gap, as in rows that came through pandas.
        if not finite[-1] and (finite[:-1] >= finite[1:]).all():
            return True
    return False


def _finished(like: Runs, criterion: Criterion) -> Iterator[Finished]:
    for run in named_runs(like).values():
        train, test = criterion.curves(run.history)
        if test is not None and (end := crossing(test, criterion.sustain)) is not None:
            signals = signals_in(run.history, criterion, train, test)
            if source_of(signals) is not None:
                yield signals, end


def _in_steps(found: Estimate, now: int, clause: str, studied: int, has_study: bool) -> Forecast:
    low, step, high = (float(found.quantile(level)[0]) for level in (0.1, 0.5, 0.9))
    if step > _FARTHEST * now or found.ever[0] < _LEAST_CHANCE:
        return _declined(f"It cannot tell when, or whether: {clause}.")
    reason = f"{clause[0].upper()}{clause[1:]}."
    if has_study:
        reason += (
            f" It is matched to {studied} of your finished runs."
            if studied
            else " None of the runs in like could be matched to it."
        )
    if found.ever[0] < 0.7:
        reason += " It may also never generalize."
    step, low, high = (max(_rounded(each), now + 1) for each in (step, low, high))
    return Forecast(step, low, high, reason)


def _rounded(step: float) -> int:
    return int(round(step, 2 - math.floor(math.log10(step))))


def _declined(reason: str) -> Forecast:
    return Forecast(None, None, None, reason)
