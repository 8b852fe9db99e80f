"""Whether one condition generalizes sooner than another."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from grokmetrics._support import checks
from grokmetrics.analysis._conditions.rank_tests import RESAMPLES, Gehan, Side, SignedRanks
from grokmetrics.analysis._conditions.seeds import Timed, fewest_for, observed_times
from grokmetrics.criterion import Criterion


@dataclass(frozen=True)
class Comparison:
    """How the times of some runs compare with others'. Printing it gives a sentence.

    Attributes:
        ratio: The first runs' time over the others', so under 1 if they are faster. It is None
            if censoring leaves only a bound.
        low: The lower end of its confidence interval, or 0 if the runs set none.
        high: The upper end, or infinity.
        p_value: The two-sided chance of so large a difference, if the conditions were the same.
        confidence: The interval's level.
        note: Of a paired comparison, whether it has too few pairs, or has left runs out.
    """

    ratio: float | None
    low: float
    high: float
    p_value: float
    confidence: float = 0.95
    note: str = ""

    def __str__(self) -> str:
        is_clear = self.p_value <= 1 - self.confidence
        verdict = "faster" if self.high <= 1 else "slower"
        size = "" if self.ratio is None else f": they take {self.ratio:.3g} times as long"
        if not is_clear:
            verdict = "not clearly faster or slower"
        elif self.ratio == 1:  # most runs tie, since rows are some steps apart
            verdict = "different" if self.low == self.high else verdict
            size = ", but mostly by less than their rows can show"
        interval = f"{self.confidence:.0%} interval {self.low:.3g} to {self.high:.3g}"
        if (self.low, self.high) == (0, math.inf):
            interval = "too few finished seeds for an interval"
        sentence = f"The first runs are {verdict}{size} ({interval}; p = {self.p_value:.2g})."
        return f"{sentence} {self.note}".strip()


def compare_times(
    runs: Timed,
    other_runs: Timed,
    *,
    paired: bool = False,
    confidence: float = 0.95,
    criterion: Criterion | None = None,
    clock: str = "step",
) -> Comparison:
    """Is one condition faster to generalize than another, by how much, and how sure is that?

    Every run is set against every other, and wins only where censoring leaves no doubt (Gehan
    1965). The p-value comes from permuting the runs between the conditions, and so is exact for few
    seeds: four a side are the fewest that can give under 0.05. The ratio is the factor on the first
    runs' times at which the two sides tie, and the interval holds the factors that the test allows.
    A run that was given up, as its `ending` says, counts as unfinished at its budget.

    With `paired`, each run is set only against the run with the same seed, as suits branches of one
    parent. That is Wilcoxon's signed-rank test on the logarithms of the times, and takes six pairs.
    A pair says nothing if the run that ended first had not generalized.

    Args:
        runs: Seeds of one condition in any form, or their `grokking_times`.
        other_runs: Those to compare with.
        paired: Match the runs by their seed setting. Runs without one are matched in order.
        confidence: The interval's level.
        criterion: What generalized means.
        clock: The column that measures time, such as the seconds that you logged.

    Returns:
        A `Comparison`.

    Examples:
        >>> from grokmetrics.analysis import GrokkingTimes
        >>> def runs(steps):
        ...     return [GrokkingTimes(100, step, None, 9000) for step in steps]
        >>> print(compare_times(runs([900, 1000, 1100, 1200]), runs([3000, 4000, 4400, None])))
        The first runs are faster: they take 0.25 times as long (95% interval 0 to 0.4; p = 0.029).
    """
    confidence = checks.number("confidence", confidence, 0, 1, above=True)
    observed = [observed_times(each, criterion, clock) for each in (runs, other_runs)]
    sides = [Side(np.log(each.times.clip(1e-9)), each.is_finished) for each in observed]
    if not paired:
        return _compared(Gehan(*sides), confidence)

    rows = _partners(*(each.seeds for each in observed))
    first, second = (
        Side(s.times[own], s.is_finished[own]) for s, own in zip(sides, rows, strict=True)
    )
    notes, needed = [], fewest_for(confidence)
    if (telling := int((first.is_finished | second.is_finished).sum())) < needed:
        notes.append(
            f"There are too few pairs: {confidence:.0%} takes {needed} in which a run generalized, "
            f"and these have {telling}."
        )
    if alone := sum(len(each.times) for each in sides) - 2 * len(first.times):
        notes.append(f"Left out for want of a run with the same seed: {alone}.")
    return replace(_compared(SignedRanks(first, second), confidence), note=" ".join(notes))


def _partners(seeds: list[str], others: list[str]) -> list[list[int]]:
    """For each side, the indices of the runs that have a partner, in one order."""
    if not any(seeds + others) and len(seeds) == len(others):
        return [list(range(len(seeds)))] * 2
    shared = [seed for seed in seeds if seed in others]
    if not (shared and all(seeds + others)) or any(len(set(s)) < len(s) for s in (seeds, others)):
        named = [
            checks.listing(s, 8) if any(s) else f"of {len(s)} plain runs" for s in (seeds, others)
        ]
        raise ValueError(
            f"paired is True, but the seeds {named[0]} cannot be matched with the seeds "
            f"{named[1]}. Pass runs with a seed setting, each once on each side, "
            "or two lists of histories in the same order."
        )
    return [[side.index(seed) for seed in shared] for side in (seeds, others)]


def _compared(test: Gehan | SignedRanks, confidence: float) -> Comparison:
    def tails(shift: float) -> tuple[float, float]:
        """The chances of the first runs looking this fast, and this slow."""
        null, found = test.null(shift), test.statistic(shift)
        return float((null <= found).mean()), float((null >= found).mean())

    edges = np.concatenate([[-np.inf], np.unique(test.edges().round(12)), [np.inf]])
    inside = np.concatenate(
        [[edges[1] - 1], (edges[1:-2] + edges[2:-1]) / 2, [edges[-2] + 1]]
    ).tolist()

    def edge_where(becomes_true: Any) -> float:
        return float(np.exp(edges[bisect_left(inside, True, key=becomes_true)]))

    tail = (1 - confidence) / 2
    low, high = edge_where(lambda s: tails(s)[1] > tail), edge_where(lambda s: tails(s)[0] <= tail)
    ties = [edge_where(lambda s, b=bar: test.statistic(s) < b) for bar in (0.25, -0.25)]
    ratio = math.sqrt(ties[0] * ties[1]) if min(ties) > 0 and max(ties) < math.inf else None
    p_value = min(1, max(2 * min(tails(0)), 2 / (RESAMPLES + 1)))
    # The test is not quite monotone in the shift, and at 0 it has the last word.
    if p_value > 1 - confidence:
        low, high = min(low, 1.0), max(high, 1.0)
    elif test.statistic(0) < 0:
        high = min(high, 1.0)
    else:
        low = max(low, 1.0)
    return Comparison(ratio, low, high, p_value, confidence)
