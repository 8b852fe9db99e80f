"""A log as it was written, row by row."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import numpy as np

from grokmetrics._support import checks
from grokmetrics.history._columns import CHUNK_ROWS, Floats, Series, Steps, as_floats

Texts = tuple[Steps, list[str]]


@dataclass
class Table:
    """What every reader returns, and every adapter edits. The step is a column like the rest.

    Attributes:
        numbers: Each column's row numbers and values, without its gaps.
        texts: The same for the cells that hold no number.
        percent: The columns whose cells had percent signs, and are now fractions.
        aliases: The names under which columns were written, where a reader has renamed them.
        notes: Sentences on what was left out, or how it was read.
        row_word: What a message calls a row.
    """

    numbers: dict[str, Series] = field(default_factory=dict)
    texts: dict[str, Texts] = field(default_factory=dict)
    percent: set[str] = field(default_factory=set)
    aliases: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    row_word: str = "Row"

    def drop_rows(self, rows: Steps) -> None:
        for name, (at, _) in list(self.numbers.items()) if len(rows) else ():
            self.keep(name, ~np.isin(at, rows))

    def keep(self, name: str, is_kept: np.ndarray) -> None:
        """Thins one column, and removes it if nothing is left."""
        rows, values = self.numbers[name]
        self.numbers[name] = rows[is_kept], values[is_kept]
        if not is_kept.any():
            del self.numbers[name]

    def keep_last_of_each_step(self, name: str, step_name: str) -> None:
        """Where rows that follow each other give a column several values for one step."""
        steps = steps_at(self.numbers[name][0], self.numbers[step_name])
        self.keep(name, (np.diff(steps, append=-1) != 0) | (steps < 0))

    def rename(self, names: Mapping[str, str]) -> None:
        self.numbers = {names.get(name, name): each for name, each in self.numbers.items()}
        self.percent = {names.get(name, name) for name in self.percent}

    def note_left_out(self, names: list[str], reason: str) -> None:
        if names:
            self.notes.append(f"Left out {checks.listing(names)}: {reason}")


class TableBuilder:
    """Gathers a table a piece at a time, so that a long log is never held as Python objects."""

    def __init__(self, row_word: str = "Row") -> None:
        self.gathered = Table(row_word=row_word)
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

    def table(self) -> Table:
        for name in list(self._pieces):
            pieces = self._pieces.pop(name)  # so that the values are not held twice
            if len({values.shape[1:] for _, values in pieces}) > 1:
                raise ValueError(f'"{name}" changes shape from row to row. Keep one shape.')
            rows, values = (np.concatenate(part) for part in zip(*pieces, strict=True))
            self.gathered.numbers[name] = rows, values
        return self.gathered


def steps_at(rows: Steps, step_column: Series) -> Floats:
    """The step of each of these rows, and -1 for one that has none."""
    with_a_step, steps = step_column
    if np.array_equal(rows, with_a_step):
        return steps
    nearest = np.searchsorted(with_a_step, rows).clip(max=len(steps) - 1)
    return np.where(with_a_step[nearest] == rows, steps[nearest], -1)
