"""A log as it was written, row by row, and how it becomes one value for each step."""

from collections.abc import Iterable, Mapping
from itertools import chain, islice
from typing import Any

import numpy as np

from grokmetrics.history._columns import CHUNK_ROWS, Floats, Series, Steps, as_floats


class Cells:
    """What every reader returns: named values by row number. The step is a column like the rest.

    Attributes:
        text: For each column that has a cell that is no number, the complaint about the first.
        percent: The columns whose cells had percent signs, and are now fractions.
        repeats_steps: Whether the log is known to hold one run, and may log a step again.
        from_trainer: Whether the Hugging Face Trainer wrote it.
        row_word: What a message calls a row.
    """

    def __init__(self, row_word: str = "Row") -> None:
        self.row_word = row_word
        self.text: dict[str, str] = {}
        self.percent: set[str] = set()
        self.repeats_steps = self.from_trainer = False
        self._pieces: dict[str, list[Series]] = {}

    def add(self, name: str, rows: Steps, values: Floats) -> None:
        if len(rows):
            self._pieces.setdefault(name, []).append((rows, values))

    def add_rows(self, rows: Iterable[Mapping[str, Any]], first: int = 1) -> None:
        remaining = iter(rows)
        while chunk := list(islice(remaining, CHUNK_ROWS)):
            numbers = np.arange(first, first + len(chunk))
            first += len(chunk)
            layouts = dict.fromkeys(map(tuple, chunk))
            for name in dict.fromkeys(chain.from_iterable(layouts)):
                values, at = [row.get(name) for row in chunk], numbers
                if type(None) in set(map(type, values)):
                    filled = [index for index, value in enumerate(values) if value is not None]
                    values, at = [values[index] for index in filled], numbers[filled]
                if values:
                    self.add_values(name, at, values)

    def add_values(self, name: str, rows: Steps, values: list[Any]) -> None:
        self.add(name, rows, as_floats(name, values))

    def columns(self) -> dict[str, Series]:
        """Each column's row numbers and values."""
        columns = {}
        for name, pieces in self._pieces.items():
            if len({values.shape[1:] for _, values in pieces}) > 1:
                raise ValueError(f'"{name}" changes shape from row to row. Keep one shape.')
            rows, values = (np.concatenate(part) for part in zip(*pieces, strict=True))
            pieces[:] = [(rows, values)]  # so that the values are not held twice
            columns[name] = rows, values
        return columns


def by_step(
    columns: Mapping[str, Series], rows: Steps, steps: Steps, *, last_wins: bool = False
) -> tuple[Steps, dict[str, Series]]:
    """Every step, and each column with one value for a step. Cells of other rows are left out."""
    step_of = np.full(max((int(at[-1]) for at, _ in columns.values()), default=0) + 1, -1)
    step_of[rows[rows < len(step_of)]] = steps[rows < len(step_of)]
    merged = {}
    for name, (at, values) in columns.items():
        at = step_of[at]
        if at.min() < 0:
            at, values = at[at >= 0], values[at >= 0]
        if (at[1:] <= at[:-1]).any():
            # Lightning stamps a step with two epochs when it is the last of one.
            at, values = _one_for_each_step(name, at, values, last_wins or name == "epoch")
        if len(at):
            merged[name] = at, values
    ordered = np.sort(steps, kind="stable")
    return ordered[np.diff(ordered, prepend=-1) > 0], merged


def _one_for_each_step(name: str, steps: Steps, values: Floats, last_wins: bool) -> Series:
    order = np.argsort(steps, kind="stable")
    steps, values = steps[order], values[order]
    repeats = np.flatnonzero(steps[1:] == steps[:-1])
    same = np.isclose(values[repeats], values[repeats + 1], rtol=0, atol=0, equal_nan=True)
    if not last_wins and not same.all():
        index = repeats[np.argwhere(~same)[0, 0]]
        raise ValueError(
            f'Step {steps[index]} has two values of "{name}": {values[index]} and '
            f"{values[index + 1]}. A history is one run, so keep each run's rows apart."
        )
    return np.delete(steps, repeats), np.delete(values, repeats, axis=0)
