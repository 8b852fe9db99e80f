"""Times to generalize over seeds, where a run that ended first is censored and not failed."""

import math
import warnings
from collections.abc import Iterable, Sized
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import stats

from grokmetrics._support import checks
from grokmetrics.analysis._past.times import GrokkingTimes, grokking_times
from grokmetrics.criterion import Criterion, first_step
from grokmetrics.history import Floats, Runs, Steps, one_condition, seed_of

Timed = Runs | Iterable[GrokkingTimes]


@dataclass(frozen=True)
class TimeSummary:
    """The median step of generalization over seeds.

    Attributes:
        median: The Kaplan-Meier median, or None if it lies beyond the steps that were run.
        low: The lower end of its confidence interval, or None if there are too few seeds.
        high: The upper end. It is None then too, and if it lies beyond the steps that were run.
        runs: How many runs there were.
        censored: How many of them ended before generalizing.
        note: Why an end is None, if one is.
    """

    median: int | None
    low: int | None
    high: int | None
    runs: int
    censored: int
    note: str = ""


def summarize_times(
    runs: Timed, *, confidence: float = 0.95, criterion: Criterion | None = None
) -> TimeSummary:
    """The Kaplan-Meier median time to generalize, with unfinished runs counted as censored.

    Averaging only the runs that finished would bias the time downward. A run that was given up, as
    its `ending` says, counts as unfinished at its budget. The interval runs between
    two of the sorted times, chosen by the binomial law so that it covers the true median whatever
    their distribution. At 95% that takes six seeds. If some runs were cut off earlier than others
    finished, it comes from SciPy's log-log band around the survival curve.

    Args:
        runs: Seeds of one condition in any form, or their `grokking_times`.
        confidence: The interval's level.
        criterion: What generalized means.

    Returns:
        A `TimeSummary`.

    Raises:
        ValueError: If the runs differ in more than their seed.

    Examples:
        >>> times = [GrokkingTimes(100, s, None, 9000) for s in (2000, 4000, None, None, 5000)]
        >>> summary = summarize_times(times)
        >>> summary.median, summary.censored, summary.note
        (5000, 2, 'too few seeds for an interval: 95% takes 6')
    """
    confidence = checks.number("confidence", confidence, 0, 1 - 1e-9, above=True)
    steps, is_finished, _ = observed_times(runs, criterion)
    finished, unfinished = np.sort(steps[is_finished]), steps[~is_finished]
    survival = stats.ecdf(stats.CensoredData(finished, right=unfinished)).sf

    def halfway(curve: np.ndarray) -> int | None:
        return first_step(survival.quantiles.astype(np.int64), curve <= 0.5 + 1e-12)

    median, counts = halfway(survival.probabilities), (len(steps), len(unfinished))
    needed = fewest_for(confidence)
    # A run that was cut off before any finished says nothing of the median.
    telling = int((steps >= finished[0]).sum()) if len(finished) else len(steps)
    outside = int(
        (stats.binom.cdf(np.arange(len(steps)), len(steps), 0.5) <= (1 - confidence) / 2).sum()
    )
    if not outside or telling < needed:
        note = f"too few seeds for an interval: {confidence:.0%} takes {needed}"
        if len(steps) >= needed:
            note += f", and only {telling} of these {len(steps)} ran until the first generalized"
        return TimeSummary(median, None, None, *counts, note)
    if unfinished.min(initial=math.inf) >= finished.max(initial=0):
        low = int(np.sort(steps)[outside - 1])
        high = int(finished[len(steps) - outside]) if len(unfinished) < outside else None
    else:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore", RuntimeWarning)  # it is NaN where the curve is 0 or 1
            band: Any = survival.confidence_interval(confidence, method="log-log")
        lower, upper = (
            np.where(survival.probabilities, b.probabilities, 0) for b in (band.low, band.high)
        )
        upper[survival.probabilities == 0] = len(finished) < needed
        low, high = halfway(lower) or int(steps.min()), halfway(upper)
    return TimeSummary(median, low, high, *counts, "beyond the steps run" if high is None else "")


def fewest_for(confidence: float) -> int:
    """The coins that must all fall alike before chance is ruled out."""
    return math.ceil(math.log2(2 / (1 - confidence)))


class Observed(NamedTuple):
    """Each run's time, whether it generalized then or only ended, and its seed if it has one."""

    times: Floats
    is_finished: np.ndarray
    seeds: list[str]


def observed_times(runs: Timed, criterion: Criterion | None, clock: str = "step") -> Observed:
    given: Any = runs if isinstance(runs, Sized) or not isinstance(runs, Iterable) else list(runs)
    is_timed = isinstance(given, list | tuple) and any(isinstance(r, GrokkingTimes) for r in given)
    if is_timed and clock != "step":
        raise ValueError(f"clock is {clock!r}, which times alone do not hold. Pass the histories.")
    pooled = [] if is_timed else one_condition(given)
    members = given if is_timed else [run.history for run in pooled]
    times = [
        r if isinstance(r, GrokkingTimes) else grokking_times(r, criterion=criterion)
        for r in members
    ]
    ends: list[Any] = [
        each.censored_at if each.generalized is None else each.generalized for each in times
    ]
    if clock != "step":
        ends = [
            _on_the_clock(end, *run.series(clock)) for end, run in zip(ends, members, strict=True)
        ]
    is_finished = np.array([each.generalized is not None for each in times])
    return Observed(np.array(ends, float), is_finished, [*map(seed_of, pooled)] or [""] * len(ends))


def _on_the_clock(step: int, steps: Steps, readings: Floats) -> float:
    """Past the last reading, the clock runs on at its mean pace."""
    pace = (readings[-1] - readings[0]) / max(steps[-1] - steps[0], 1)
    return float(np.interp(step, steps, readings) + pace * max(step - steps[-1], 0))
