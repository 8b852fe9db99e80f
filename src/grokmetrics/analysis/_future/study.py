"""Correcting an estimate by how it fared on finished runs of the same study."""

from collections.abc import Mapping, Sequence

import numpy as np

from grokmetrics.analysis._future.estimate import Constants, Estimate, estimate, standardized
from grokmetrics.analysis._future.signals import TEST_SIGNALS, Signal, features
from grokmetrics.history import Floats

_MOMENTS = np.array([0.3, 0.5, 0.7, 1, 1.4, 2, 3.3])  # of the others, as multiples of the present
_NEAREST = 150
_SHARED, _NOISE, _STEP_WEIGHT = 0.3, 0.1, 0.3

Finished = tuple[Mapping[str, Signal], int]  # a run's signals, and the step at which it generalized


def corrected(
    signals: Mapping[str, Signal], now: float, finished: Sequence[Finished], fit: Constants
) -> tuple[Estimate | None, int]:
    """A Gaussian process on the estimate's errors, and the number of runs that it drew on.

    Two moments count as alike if their signals are, and if they came at about the same step.
    """
    moments = [(each, end, _moments(each, now, end)) for each, end in finished]
    moments = [(each, end, at) for each, end, at in moments if len(at)]
    # Only what every run logged can be compared.
    shared = set(signals).intersection(*(each for each, *_ in moments))
    if not moments or shared.isdisjoint(TEST_SIGNALS):
        return None, 0

    def read(run: Mapping[str, Signal], at: Floats) -> Floats:
        return features({name: run[name] for name in shared}, at)

    here = read(signals, present := np.array([now]))
    inputs = np.vstack([read(each, at) for each, _, at in moments])
    steps = np.concatenate([at for *_, at in moments])
    ends = np.concatenate([np.full(len(at), end) for _, end, at in moments])
    errors = np.log(ends / steps - 1) - estimate(inputs, steps, fit).center

    offsets = (standardized(inputs, fit) - standardized(here, fit)) / np.isfinite(here).sum() ** 0.5
    offsets = np.column_stack([offsets, _STEP_WEIGHT * np.log(steps / now)])
    nearest = np.linalg.norm(offsets, axis=1).argsort()[:_NEAREST]
    offsets, errors = offsets[nearest], errors[nearest]
    to_here = _likeness(offsets)
    weights = np.linalg.solve(
        _likeness(offsets[:, None] - offsets) + _NOISE * np.eye(len(offsets)), to_here
    )
    unexplained = max(1 + _SHARED - float(weights @ to_here), 0.0) + _NOISE
    width = np.full(1, fit["study_width"] * unexplained**0.5)
    center = estimate(here, present, fit).center + weights @ errors
    # That others like it did generalize is why they were passed.
    return Estimate(present, np.ones(1), center, width, np.zeros(1)), len(moments)


def _moments(signals: Mapping[str, Signal], now: float, end: int) -> Floats:
    at: Floats = now * _MOMENTS
    earliest = next(iter(signals.values())).steps[2]
    return np.extract((at >= earliest) & (at < 0.95 * end), at)


def _likeness(offsets: Floats) -> Floats:
    likeness: Floats = np.exp(-np.linalg.norm(offsets, axis=-1)) + _SHARED
    return likeness
