"""Telling a value that is passed at every step from one that is passed now and then."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from grokmetrics.history import is_training_loss

Held = tuple[int, dict[str, Any]]


class Occasions:
    """The first kind is thinned to the schedule. The second, such as an evaluation, is all kept."""

    def __init__(self) -> None:
        self._last_passed: dict[str, int] = {}
        self._last_call: int | None = None
        self.held: Held | None = None
        self.unclear_until: int | None = None

    def is_occasion(self, step: int, values: Mapping[str, Any]) -> bool:
        """Whether any value is missing from the step before. It reads no tensor."""
        found, passed = False, self._last_passed
        for name, value in values.items():
            if value is not None:
                last, passed[name] = passed.get(name), step
                if last is None or last < step - 1:
                    # A training loss that comes with every call is routine, however few the calls.
                    found = found or last != self._last_call or not is_training_loss(name)
        self._last_call = step
        return found

    def hold(self, step: int, values: Mapping[str, Any]) -> None:
        """Keeps a first step's values, until the next step shows which kind they are."""
        copies = {n: v.detach().clone() if isinstance(v, Tensor) else v for n, v in values.items()}
        self.held = step, (self.held[1] if self.held else {}) | copies

    def release(self, step: int, values: Mapping[str, Any]) -> Held | None:
        """The held values, if this later call shows them to be an occasion's."""
        if self.held is None or self.held[0] == step:
            return None
        (first, held), self.held = self.held, None
        passed = [name for name, value in held.items() if value is not None]
        is_routine = step == first + 1 and all(values.get(name) is not None for name in passed)
        return None if is_routine else (first, held)
