"""When a run will generalize."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from grokmetrics.analysis._future.estimate import constants
from grokmetrics.analysis._future.outlook import Outlook, has_diverged, odds, outlook_of
from grokmetrics.analysis._future.signals import signals_in
from grokmetrics.analysis._future.study import Finished, corrected
from grokmetrics.analysis._past.times import times_in
from grokmetrics.criterion import Criterion, criterion_of
from grokmetrics.history import History, Runs, named_runs

STRANGE = "its curves are unlike those of the runs that the forecast knows"
_DOUBTS = _UNLIKELY, _UNKNOWN = "The chance that it does so", "Whether it will cannot be told yet"


class Forecast(NamedTuple):
    """When a run will generalize, if it does. The three steps are None where it names no date.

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
        is_in_doubt = self.reason.startswith(_DOUBTS)
        opening = "If it generalizes, that will be" if is_in_doubt else "It should generalize"
        return f"{opening} near step {self.step:,} ({interval}). {self.reason}"


def forecast(
    history: History, *, like: Runs | None = None, criterion: Criterion | None = None
) -> Forecast:
    """The step at which a run will generalize, with an 80% interval.

    It takes the level, pace and roughness of each standard column over the recent parts of the run.
    A model that was fitted to other runs turns those into the steps that remain. It reads whichever
    columns there are. For a run unlike those that it knows, it widens the interval or declines.

    Args:
        history: The rows so far, with a test accuracy or a test loss.
        like: Finished runs of your own study, at any settings. The forecast is then corrected by
            how it would have fared on them, at the moments when they looked most like this run.
        criterion: What generalized means.

    Returns:
        A `Forecast`, on the assumption that the run generalizes within 20 times its steps so far.
        If that has under a 25% chance, or cannot be judged, its steps are None.

    Examples:
        >>> print(forecast(History([{"step": 0, "test_accuracy": 0}])))
        It cannot tell yet: it needs 5 rows of test accuracy, spread over the run.
    """
    criterion = criterion_of(criterion)
    train, test = criterion.curves(history)
    if test is None:
        return _no_date("A forecast takes a test score. Log test_accuracy or test_loss.")
    times = times_in(train, test, criterion.sustain)
    if (done := times.generalized) is not None:
        return Forecast(done, done, done, f"It generalized at step {done:,}.")
    if has_diverged(history):
        return _no_date("It has diverged.")
    if times.collapsed is not None:
        return _no_date(f"It collapsed at step {times.collapsed:,}.")
    if isinstance(outlook := outlook_of(history, criterion, train, test), str):
        return _no_date(f"It cannot tell yet: {outlook}.")
    if outlook.standstill:
        return _no_date(f"No date is in sight: {outlook.standstill}.")
    if like is not None:
        return _with_study(outlook, list(_finished(like, criterion)), history.last_step)
    return _dated(outlook, history.last_step)


def _with_study(outlook: Outlook, finished: list[Finished], now: int) -> Forecast:
    found, count = corrected(outlook.signals, outlook.estimate.at[0], finished, constants())
    if found is None:
        return _dated(outlook, now, " None of the runs in like could be matched to it.")
    matched = f" It is matched to {count} of your finished runs."
    return _dated(outlook._replace(estimate=found), now, matched)


def _dated(outlook: Outlook, now: int, note: str = "") -> Forecast:
    if outlook.is_strange:
        return _no_date(f"It cannot tell: {STRANGE}; {outlook.evidence}.{note}")
    horizon, chance = f"step {outlook.horizon:,}", odds(outlook.chance)
    if not outlook.has_a_date:
        why = f"its chance of generalizing by {horizon} is {chance}; {outlook.evidence}"
        return _no_date(f"No date is in sight: {why}.{note}")
    reason = f"{outlook.evidence[0].upper()}{outlook.evidence[1:]}.{note}"
    if outlook.blindness:
        reason = f"{_UNKNOWN}: {outlook.blindness}. {reason}"
    elif outlook.chance < 0.8:
        reason = f"{_UNLIKELY} by {horizon} at all is {chance}. {reason}"
    if outlook.estimate.strangeness[0] > 1.5:
        reason += f" The interval is widened, since {STRANGE}."
    low, step, high = (_rounded(outlook.estimate.quantile(level)[0]) for level in (0.1, 0.5, 0.9))
    return Forecast(max(step, now + 1), max(low, now + 1), max(high, now + 2), reason)


def _finished(like: Runs, criterion: Criterion) -> Iterator[Finished]:
    for run in named_runs(like).values():
        train, test = criterion.curves(run.history)
        end = times_in(train, test, criterion.sustain).generalized
        if test is not None and end and (found := signals_in(run.history, criterion, train, test)):
            yield found, end


def _rounded(step: float) -> int:
    return int(round(step, 2 - math.floor(math.log10(step))))


def _no_date(reason: str) -> Forecast:
    return Forecast(None, None, None, reason)
