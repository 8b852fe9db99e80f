"""Whether one condition generalizes sooner than another."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import Any

import numpy as np

from grokmetrics._support import checks
from grokmetrics.analysis._conditions.seeds import Timed, observed_times
from grokmetrics.criterion import Criterion
from grokmetrics.history import Floats

_RESAMPLES = 9999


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
    """

    ratio: float | None
    low: float
    high: float
    p_value: float
    confidence: float = 0.95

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
        return f"The first runs are {verdict}{size} ({interval}; p = {self.p_value:.2g})."


def compare_times(
    runs: Timed,
    other_runs: Timed,
    *,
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

    Args:
        runs: Seeds of one condition in any form, or their `grokking_times`.
        other_runs: Those to compare with.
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
    from scipy import stats

    confidence = checks.number("confidence", confidence, 0, 1, above=True)
    (first, first_done), (second, second_done) = (
        observed_times(r, criterion, clock) for r in (runs, other_runs)
    )
    first, second = np.log(first.clip(1e-9)), np.log(second.clip(1e-9))
    is_finished = np.concatenate([first_done, second_done])

    def scores(shift: float) -> Floats:
        """For each run, how many surely finished before it, less how many surely after."""
        times = np.concatenate([first - shift, second])
        is_later = (times[:, None] > times) | ((times[:, None] == times) & ~is_finished[:, None])
        beaten = is_later & is_finished
        return np.asarray(beaten.sum(1) - beaten.sum(0), float)

    def tails(shift: float) -> tuple[float, float]:
        """The chances of the first runs looking this fast, and this slow."""
        own, others = np.split(scores(shift), [len(first)])
        if min(len(own), len(others)) < 2:
            null = np.concatenate([own, others]) * (1 if len(own) == 1 else -1)
        else:
            null = stats.permutation_test(
                (own, others),
                lambda first, _, axis: first.sum(axis),
                n_resamples=_RESAMPLES,
                vectorized=True,
                random_state=np.random.default_rng(0),
            ).null_distribution
        return float((null <= own.sum()).mean()), float((null >= own.sum()).mean())

    # The scores change only where two runs swap places, and fall as the shift grows.
    edges = np.concatenate([[-np.inf], np.unique(np.round(first[:, None] - second, 12)), [np.inf]])
    inside = np.concatenate(
        [[edges[1] - 1], (edges[1:-2] + edges[2:-1]) / 2, [edges[-2] + 1]]
    ).tolist()

    def edge_where(becomes_true: Any) -> float:
        return float(np.exp(edges[bisect_left(inside, True, key=becomes_true)]))

    tail = (1 - confidence) / 2
    low, high = edge_where(lambda s: tails(s)[1] > tail), edge_where(lambda s: tails(s)[0] <= tail)
    ties = [edge_where(lambda s, b=bar: scores(s)[: len(first)].sum() < b) for bar in (0.5, -0.5)]
    ratio = math.sqrt(ties[0] * ties[1]) if min(ties) > 0 and max(ties) < math.inf else None
    p_value = min(1, max(2 * min(tails(0)), 2 / (_RESAMPLES + 1)))
    # The test is not quite monotone in the shift, and at 0 it has the last word.
    if p_value > 1 - confidence:
        low, high = min(low, 1.0), max(high, 1.0)
    elif scores(0)[: len(first)].sum() < 0:
        high = min(high, 1.0)
    else:
        low = max(low, 1.0)
    return Comparison(ratio, low, high, p_value, confidence)
