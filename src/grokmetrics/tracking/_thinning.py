"""Which of a loop's values are stored: all, except those that it passes at every step."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

Row = tuple[int, Mapping[str, Any]]

STREAK = 32  # a value that has come this many steps in a row comes at every step


class Thinning:
    """Follows each value's streak of consecutive steps, and reads no tensor.

    A streak that begins with the loop would put its first rows into every history. Those are held
    back instead, and stored only if it ends while it is short.

    Attributes:
        opening_step: The last step at which a streak counts as beginning with the loop.
    """

    def __init__(self) -> None:
        self.opening_step: int | None = None
        self._streaks: dict[str, tuple[int, int]] = {}  # each one's first and latest step
        self._held: list[Row] = []

    def rows_to_store(self, step: int, values: Mapping[str, Any]) -> list[Row]:
        """The rows to store though they are not due: this one, and held ones."""
        youngest = -STREAK
        for name, value in values.items():
            if value is not None:
                first, latest = self._streaks.get(name, (step, step))
                first = first if latest >= step - 1 else step
                self._streaks[name], youngest = (first, step), max(youngest, first)
        is_short = step - youngest < STREAK
        if is_short and youngest > (self.opening_step or 0):
            return [*self.release(step), (step, values)]
        has_ended = self._held and any(latest < step - 1 for _, latest in self._streaks.values())
        rows = self.release(step) if has_ended or (values and not is_short) else []
        if is_short:
            copies = {
                n: v.detach().clone() if isinstance(v, Tensor) else v for n, v in values.items()
            }
            self._held.append((step, copies))
        return rows

    def release(self, step: int) -> list[Row]:
        """Before a row is stored at `step`: the held rows with a value whose streak has ended."""
        if not self._held or self._held[0][0] == step:
            return []
        held, self._held = self._held, []
        ended = [
            n
            for n, (first, latest) in self._streaks.items()
            if latest < step or first > (self.opening_step or 0)
        ]
        return [row for row in held if any(row[1].get(name) is not None for name in ended)]
