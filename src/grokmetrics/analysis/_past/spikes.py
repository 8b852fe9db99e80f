"""Spikes of a fitted network's training loss."""

from collections.abc import Iterator

import numpy as np

from grokmetrics.criterion import if_present
from grokmetrics.history import Floats, History, Steps

SPIKE_STEPS = 10  # most slingshots last a few tens of steps

Spike = tuple[int, int | None, str]

_KINDS = ((0.01, 1000), (0.5, 20))  # the loss to reach, and its ratio to the calm before


def spikes(history: History, fitted: int) -> list[Spike]:
    """Each one's start, end and description. A loss with a high floor may hide one, so falls of
    training accuracy count too."""
    steps, loss = if_present(history, "train_loss")
    kinds = [
        [
            (start, end, f"the training loss hits {top:.2g}")
            for start, end, top in _above(steps[steps >= fitted], loss[steps >= fitted], *kind)
        ]
        for kind in _KINDS
    ]
    steps, accuracy = if_present(history, "train_accuracy")
    falls = _above(steps[steps >= fitted], 1 - accuracy[steps >= fitted], 0.3, 3)
    kinds.append([(a, b, f"training accuracy falls to {1 - top:.0%}") for a, b, top in falls if b])
    found: list[Spike] = []
    for kind in kinds:
        known = [(start, np.inf if end is None else end) for start, end, _ in found]
        starts, ends = np.array(known).reshape(-1, 2).T
        for spike in kind:
            earlier = np.searchsorted(starts, spike[0], side="right") - 1
            if earlier < 0 or ends[earlier] < spike[0]:
                found.append(spike)
        found.sort(key=lambda spike: spike[0])
    steps, decay = if_present(history, "decay_per_step")
    raised = steps[1:][decay[1:] > 2 * decay[:-1]]  # as by a remedy, which is no instability
    return [spike for spike in found if spike[0] not in raised]


def loss_interval(history: History, start: int, end: float = np.inf) -> int | None:
    """The gap between logged losses, such that gaps up to it cover 90% of these steps."""
    steps = if_present(history, "train_loss")[0]
    steps = steps[(steps >= start) & (steps <= end)]
    if len(steps) < 2:
        return None
    gaps = np.sort(np.diff(steps, prepend=start, append=min(end, history.steps[-1])))
    return int(gaps[np.searchsorted(gaps.cumsum(), 0.9 * gaps.sum())])


def _above(
    steps: Steps, values: Floats, level: float, ratio: float
) -> Iterator[tuple[int, int | None, float]]:
    rises, falls = np.flatnonzero(np.diff(values >= level, prepend=0, append=0)).reshape(-1, 2).T
    # A spike may dip for a few steps and still be one spike.
    dips = np.flatnonzero(steps[rises[1:]] - steps[falls[:-1]] < SPIKE_STEPS)
    calm_from = 0
    for rise, fall in zip(np.delete(rises, dips + 1), np.delete(falls, dips), strict=True):
        peak, calm = values[rise:fall].max(), values[calm_from:rise]
        # The minimum is a cheap bound on the median, which noisy losses would ask for often.
        if len(calm) and calm.min() <= peak / ratio and np.median(calm) <= peak / ratio:
            yield int(steps[rise]), int(steps[fall]) if fall < len(steps) else None, float(peak)
        calm_from = int(fall)
