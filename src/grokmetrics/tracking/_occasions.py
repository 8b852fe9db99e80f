"""Telling a value that is passed at every step from one that is passed now and then."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from grokmetrics.history import is_training_loss

Row = tuple[int, Mapping[str, Any]]

_ROUTINE = 32  # a value that comes this many steps in a row is taken to come at every step


class Occasions:
    """The first kind is thinned to the schedule. The second, such as an evaluation, is all kept.

    What a loop passes from its very first step could be either, so it is held until that shows.
    """

    def __init__(self) -> None:
        self.first_step: int | None = None
        self._last_call: int | None = None
        self._last_passed: dict[str, int] = {}
        self._occasional_until: dict[str, int] = {}
        self._held: list[Row] = []

    def to_store(self, step: int, values: Mapping[str, Any]) -> list[Row]:
        """The rows to store though they are not due, this one or held ones. It reads no tensor."""
        is_occasion, passed = False, self._last_passed
        for name, value in values.items():
            if value is None:
                continue
            last, passed[name] = passed.get(name), step
            if last is not None and last >= step - 1:
                is_occasion = is_occasion or step < self._occasional_until.get(name, 0)
            # A training loss that comes with every call is routine, however few the calls.
            elif last != self._last_call or not is_training_loss(name):
                is_occasion = True
                if last is not None:
                    self._occasional_until[name] = step + _ROUTINE
        self._last_call = step
        is_first = self.first_step is not None and step <= self.first_step
        if is_occasion and not is_first:
            return [*self.settle(step), (step, values)]
        if self._held and self._stopped_before(step - 1):
            return self.settle(step)
        if self._held or is_occasion:
            copies = {
                n: v.detach().clone() if isinstance(v, Tensor) else v for n, v in values.items()
            }
            self._held = [*self._held, (step, copies)] if len(self._held) < _ROUTINE else []
        return []

    def settle(self, step: int) -> list[Row]:
        """Before a row is stored at `step`: the held rows that have proved to be occasions."""
        if not self._held or self._held[0][0] == step:
            return []
        stopped = self._stopped_before(step) | self._occasional_until.keys()
        if self._held[-1][0] < step - 1:  # the loop skips steps, and so does nothing at every one
            stopped = set(self._last_passed)
        held, self._held = self._held, []
        return [row for row in held if any(row[1].get(name) is not None for name in stopped)]

    def _stopped_before(self, step: int) -> set[str]:
        return {name for name, last in self._last_passed.items() if last < step}
