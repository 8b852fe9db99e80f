"""Two rank tests for times of which some are only lower bounds.

Each takes the logarithms of two sides' times, and a `shift` to subtract from the first side's. Its
statistic is 0 where the sides tie, falls as the shift grows, and changes only at its `edges`.
"""

from typing import Literal, NamedTuple

import numpy as np
lazy from scipy.stats import permutation_test, rankdata

from grokmetrics.history import Floats

RESAMPLES = 9999


class Side(NamedTuple):
    times: Floats
    is_finished: np.ndarray


class Gehan(NamedTuple):
    """Every run is set against every other."""

    first: Side
    second: Side

    def edges(self) -> Floats:
        return self.first.times[:, None] - self.second.times

    def statistic(self, shift: float) -> float:
        return float(self._scores(shift)[0].sum())

    def null(self, shift: float) -> Floats:
        own, others = self._scores(shift)
        if min(len(own), len(others)) < 2:
            return np.asarray(np.concatenate([own, others]) * (1 if len(own) == 1 else -1))
        return _sums_of_the_first("independent", own, others)

    def _scores(self, shift: float) -> list[Floats]:
        """For each run, how many surely finished before it, less how many surely after."""
        times = np.concatenate([self.first.times - shift, self.second.times])
        is_finished = np.concatenate([self.first.is_finished, self.second.is_finished])
        beaten = _is_surely_later(
            Side(times[:, None], is_finished[:, None]), Side(times, is_finished)
        )
        return np.split((beaten.sum(1) - beaten.sum(0)).astype(float), [len(self.first.times)])


class SignedRanks(NamedTuple):
    """Wilcoxon's, of each run against its partner. A pair in unknown order counts as a tie."""

    first: Side
    second: Side

    def edges(self) -> Floats:
        differences = self.first.times - self.second.times
        return (differences[:, None] + differences) / 2

    def statistic(self, shift: float) -> float:
        return float(self._scores(shift).sum())

    def null(self, shift: float) -> Floats:
        scores = self._scores(shift)
        if len(scores) < 2:
            return np.array([-scores.sum(), scores.sum()])
        return _sums_of_the_first("samples", scores)

    def _scores(self, shift: float) -> Floats:
        first, second = self.first._replace(times=self.first.times - shift), self.second
        signs = 1.0 * _is_surely_later(first, second) - _is_surely_later(second, first)
        sizes = np.abs(first.times - second.times).round(12)
        scores: Floats = signs[signs != 0] * rankdata(sizes[signs != 0])
        return scores


def _is_surely_later(one: Side, other: Side) -> np.ndarray:
    is_later = (one.times > other.times) | ((one.times == other.times) & ~one.is_finished)
    return np.asarray(is_later & other.is_finished)


def _sums_of_the_first(kind: Literal["independent", "samples"], *samples: Floats) -> Floats:
    """Over the ways to deal the scores between two samples, or to flip the signs of one."""
    sums: Floats = permutation_test(
        samples,
        lambda first, *_, axis: first.sum(axis),
        permutation_type=kind,
        n_resamples=RESAMPLES,
        vectorized=True,
        random_state=np.random.default_rng(0),
    ).null_distribution
    return sums
