"""When to measure."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence

import numpy as np

from grokmetrics._support import checks


def log_spaced(last: int, count: int = 100) -> list[int]:
    """Step 0 and up to `count` steps from 1 to `last`, evenly spaced on a log axis.

    Examples:
        >>> log_spaced(1000, 4)
        [0, 1, 10, 100, 1000]
    """
    last, count = checks.integer("last", last, 1), checks.integer("count", count, 2)
    return [0, *np.unique(np.geomspace(1, last, count).round().astype(int)).tolist()]


class Schedule:
    """The steps that are due. One that a loop jumps over falls due at the loop's next step."""

    def __init__(self, every: int | Iterable[int]) -> None:
        self.every: int | list[int]
        self._steps: Sequence[int]
        self._members: range | frozenset[int]
        if isinstance(every, Iterable):
            self._members = frozenset(checks.integer("Each step in every", s, 0) for s in every)
            self.every = self._steps = sorted(self._members)
        else:
            self.every = checks.integer("every", every, 1)
            self._members = self._steps = range(0, 2**62, self.every)
        self.restart()

    def restart(self) -> None:
        self._previous: int | None = None
        self._latest: int | None = None

    def is_due(self, step: int) -> bool:
        since = self._previous if step == self._latest else self._latest
        if since is None or since >= step - 1:
            return step in self._members
        return bisect_right(self._steps, since) < bisect_right(self._steps, step)

    def arrive(self, step: int) -> bool:
        """Notes that the loop has reached this step, and says whether it is due."""
        if step != self._latest:
            self._previous, self._latest = self._latest, step
        return step in self._members if self._previous == step - 1 else self.is_due(step)
