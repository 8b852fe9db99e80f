"""When a run memorised and generalised."""

import warnings
from collections.abc import Iterable, Sized
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from grokmetrics._support import checks
from grokmetrics.analysis._series import Series, first_step, observed, reaches
from grokmetrics.history import History, Runs, named_runs


@dataclass(frozen=True)
class GrokkingTimes:
    """Steps, each None where it was not reached.

    Attributes:
        memorized: When training accuracy reached the threshold.
        generalized: When test accuracy did.
        collapsed: When test accuracy, having reached the threshold, first fell under half of it.
        last_step: The last step with a test accuracy. An unfinished run is censored there.
    """

    memorized: int | None
    generalized: int | None
    collapsed: int | None
    last_step: int

    @property
    def delay(self) -> int | None:
        """`generalized - memorized`."""
        if self.memorized is None or self.generalized is None:
            return None
        return self.generalized - self.memorized

    @property
    def status(self) -> str:
        """One of "never memorized", "not generalized yet", "generalized" and "collapsed"."""
        if self.collapsed is not None:
            return "collapsed"
        if self.generalized is not None:
            return "generalized"
        return "never memorized" if self.memorized is None else "not generalized yet"


def grokking_times(
    history: History, *, threshold: float = 0.95, sustain: int | Literal["end"] = 1
) -> GrokkingTimes:
    """The first logged steps at which training and test accuracy reach `threshold`.

    Args:
        history: Needs `train_accuracy` and `test_accuracy`. Gaps are skipped.
        threshold: A fraction. Published rules use 0.9, 0.95 or 0.99.
        sustain: The evaluations in a row that must hold it, or "end" for all that remain.

    Examples:
        >>> rows = [(0, 0.0, 0.0), (100, 1.0, 0.1), (900, 1.0, 0.97)]
        >>> names = ("step", "train_accuracy", "test_accuracy")
        >>> times = grokking_times(History(dict(zip(names, row)) for row in rows))
        >>> times.memorized, times.generalized, times.delay, times.status
        (100, 900, 800, 'generalized')
    """
    threshold = checks.number("threshold", threshold, 0, 1, above=True)
    if sustain != "end":
        checks.integer('sustain, unless "end",', sustain, 1)
    memorized = _crossing(observed(history, "train_accuracy"), threshold, sustain)
    steps, test = observed(history, "test_accuracy")
    touched = _crossing((steps, test), threshold, 1 if sustain == "end" else sustain)
    collapsed = None
    if touched is not None:
        collapsed = first_step(steps, (steps > touched) & (test < threshold / 2))
    generalized = _crossing((steps, test), threshold, sustain)
    if generalized is not None and collapsed is not None and collapsed < generalized:
        collapsed = None
    return GrokkingTimes(memorized, generalized, collapsed, int(steps.max(initial=0)))


def _crossing(series: Series, threshold: float, sustain: int | Literal["end"]) -> int | None:
    steps, values = series
    misses = np.concatenate([[0], np.cumsum(~reaches(values, threshold))])
    if sustain == "end":
        return first_step(steps, misses[:-1] == misses[-1])
    return first_step(steps, misses[sustain:] == misses[:-sustain])


@dataclass(frozen=True)
class TimeSummary:
    """The median step of generalisation over seeds. None means: beyond the steps that were run.

    Attributes:
        median: The Kaplan-Meier median.
        low: The lower end of its confidence interval.
        high: The upper end.
        runs: How many runs there were.
        censored: How many of them ended before generalising.
    """

    median: int | None
    low: int | None
    high: int | None
    runs: int
    censored: int


def summarize_times(
    runs: Runs | Iterable[GrokkingTimes], *, confidence: float = 0.95
) -> TimeSummary:
    """The Kaplan-Meier median time to generalise, with unfinished runs counted as censored.

    Averaging only the runs that finished would bias the time downward. The median is the first
    step at which the survival curve reaches one half, and the interval is where SciPy's log-log
    band around the curve does.

    Args:
        runs: Runs in any form, or their `grokking_times` under a rule of your choice.
        confidence: The interval's level.

    Examples:
        >>> times = [GrokkingTimes(100, s, None, 9000) for s in (2000, 4000, None, None, 5000)]
        >>> summary = summarize_times(times)
        >>> summary.median, summary.censored
        (5000, 2)
    """
    from scipy import stats

    confidence = checks.number("confidence", confidence, 0, 1, above=True)
    times = times_of(runs)
    finished = [each.generalized for each in times if each.generalized is not None]
    unfinished = [each.last_step for each in times if each.generalized is None]
    survival = stats.ecdf(stats.CensoredData(finished, right=unfinished)).sf
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", RuntimeWarning)  # the band is NaN where the curve is 0 or 1
        band: Any = survival.confidence_interval(confidence, method="log-log")

    def halfway(curve: np.ndarray) -> int | None:
        return first_step(survival.quantiles.astype(np.int64), curve <= 0.5 + 1e-12)

    median, low = halfway(survival.probabilities), halfway(band.low.probabilities)
    low = median if low is None else low
    return TimeSummary(median, low, halfway(band.high.probabilities), len(times), len(unfinished))


def times_of(runs: Runs | Iterable[GrokkingTimes]) -> list[GrokkingTimes]:
    given: Any = runs if isinstance(runs, Sized) or not isinstance(runs, Iterable) else list(runs)
    if isinstance(given, list | tuple) and any(isinstance(each, GrokkingTimes) for each in given):
        return [each if isinstance(each, GrokkingTimes) else grokking_times(each) for each in given]
    return [grokking_times(run.history) for run in named_runs(given).values()]
