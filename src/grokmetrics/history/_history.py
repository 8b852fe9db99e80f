"""The record of a run."""

import logging
from array import array
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

import numpy as np
lazy import pandas as pd

from grokmetrics._support import checks
from grokmetrics._support.files import PathLike
from grokmetrics.history import _reading, _writing
from grokmetrics.history._aliases import Alias, standard_sources, with_units
from grokmetrics.history._by_step import by_step
from grokmetrics.history._columns import (
    CHUNK_ROWS,
    Column,
    Floats,
    Series,
    Steps,
    as_floats,
)
from grokmetrics.history._ending import Ending, as_cell, split_off
from grokmetrics.history._names import STANDARD
from grokmetrics.history._table import TableBuilder


class History:
    """Named values at rising steps. Step n means after n updates.

    A value is a number, or an array of one shape per column (a spectrum, say). Columns may start
    late and have gaps. Iterating gives the rows, as dicts that leave their gaps out. The standard
    names also find other usual ones: `val_acc` is `history["test_accuracy"]` too, as a fraction.

    Args:
        rows: Mappings with a "step", in any order. Rows of one step are merged.
        ending: Why the run ended, if it has.

    Attributes:
        ending: The `Ending`, or None if the run goes on or did not say. A later row clears it.
        notes: Sentences on how a log was read, such as what stands for a step that it lacks.

    Examples:
        >>> history = History([{"step": 0, "loss": 4.0}, {"step": 100, "loss": 0.5, "norm": 9}])
        >>> history.steps, history["norm"]
        (array([  0, 100]), array([nan,  9.]))
        >>> history
        History: 2 rows, steps 0 to 100
          loss  4 -> 0.5
          norm  9 -> 9  (1 of 2 rows)
    """

    ending: Ending | None = None

    def __init__(
        self, rows: Iterable[Mapping[str, Any]] = (), ending: Ending | None = None
    ) -> None:
        builder = TableBuilder()
        builder.add_rows(map(_with_step, rows))
        if (table := builder.table()).numbers:
            self._fill(*by_step(table, "step", may_have_resumed=False), {}, [], ending)
        else:
            self._fill(np.empty(0, np.int64), {}, {}, [], ending)

    def _fill(
        self,
        steps: Steps,
        columns: Mapping[str, Series],
        aliases: Mapping[str, Alias],
        notes: Iterable[str],
        ending: Ending | None,
    ) -> Self:
        if ending is not None:
            self.ending = Ending(*ending)
        self._steps, self.notes = array("q", steps.astype(np.int64).tobytes()), list(notes)
        self._given_aliases = dict(aliases)
        self._known_aliases: dict[str, Alias] | None = None
        self._columns = {name: Column(values.shape[1:]) for name, (_, values) in columns.items()}
        for name, column in self._columns.items():
            column.extend(*columns[name])
        return self

    @property
    def steps(self) -> Steps:
        """The step of each row, (rows,)."""
        return np.frombuffer(self._steps, np.int64).copy()

    @property
    def last_step(self) -> int:
        """The step of the last row, or 0 if there is none."""
        return self._steps[-1] if self._steps else 0

    @property
    def _aliases(self) -> dict[str, Alias]:
        """Those that were given, and those that follow from the columns' names and values."""
        if self._known_aliases is None:
            sources = standard_sources({n: len(each.steps) for n, each in self._columns.items()})
            found = {}
            if sources.keys() - self._columns.keys():
                found = with_units(sources, lambda name: self._columns[name].arrays()[1])
            found = {name: alias for name, alias in found.items() if name not in self._columns}
            self._known_aliases = found | self._given_aliases
        return self._known_aliases

    @property
    def columns(self) -> list[str]:
        """The names that have values, "step" aside."""
        return list(self._columns)

    @property
    def standard_columns(self) -> list[str]:
        """`columns`, each by its standard name if it has one."""
        usable = (name for name in STANDARD if name in self._aliases)
        names = {self._aliases[n].column: n for n in usable if not self._aliases[n].doubt}
        return [names.get(name, name) for name in self._columns]

    @property
    def aliases(self) -> dict[str, str]:
        """Other names that find a column, such as `{"test_accuracy": "val_acc"}`."""
        return {name: alias.column for name, alias in self._aliases.items() if name in self}

    def alias(self, name: str, column: str) -> None:
        """Lets `name` find `column` too, unless a column has that name already."""
        if name not in self._columns:
            self._given_aliases[name], self._known_aliases = Alias(column), None

    def shape(self, name: str) -> tuple[int, ...]:
        """The shape of one of a column's values: `()` for a number."""
        return self._columns[self._find(name).column].shape

    def __getitem__(self, name: str) -> Floats:
        """A column (rows, ...) in line with `steps`, and NaN in its gaps."""
        if name == "step":
            return self.steps.astype(np.float64)
        steps, values = self.series(name)
        if len(steps) == len(self):
            return values
        filled = np.full((len(self), *values.shape[1:]), np.nan)
        filled[np.searchsorted(self.steps, steps)] = values
        return filled

    def series(self, name: str) -> Series:
        """A column without its gaps: the steps that have a value, and the values."""
        found = self._find(name)
        if found.doubt:
            raise ValueError(found.doubt)
        steps, values = self._columns[found.column].arrays()
        return steps, values if found.divisor == 1 else values / found.divisor

    def _find(self, name: str) -> Alias:
        found = self._aliases.get(name, Alias(name))
        if found.column not in self._columns:
            raise KeyError(
                f"The history has no column {name!r}. It has {checks.listing(self._columns)}. "
                f"To rename one, pass columns={{'its name': {name!r}}} to History.load."
            )
        return found

    def append(self, step: int, /, **values: Any) -> None:
        """Adds a row, or more values to the last row. None leaves a gap."""
        step = checks.integer("step", step, self._steps[-1] if self._steps else 0)
        cells = {name: as_floats(name, [v]) for name, v in values.items() if v is not None}
        for name in cells.keys() & self._given_aliases.keys():
            alias = self._given_aliases[name]
            cells[alias.column] = cells.pop(name) * alias.divisor
        for name, cell in cells.items():
            if name == "step":
                raise ValueError('A value is named "step". Give it another name.')
            if name in self._columns and cell.shape[1:] != self._columns[name].shape:
                raise ValueError(
                    f'"{name}" has shape {cell.shape[1:]}, but had {self._columns[name].shape}. '
                    "Keep one shape."
                )
        if not self._steps or step > self._steps[-1]:
            self._steps.append(step)
            if self.ending is not None:
                self.ending = None
        self._known_aliases = None
        for name, cell in cells.items():
            if name not in self._columns:
                self._columns[name] = Column(cell.shape[1:])
            self._columns[name].truncate(step)
            self._columns[name].extend(np.array([step], np.int64), cell)

    def until(self, step: int) -> History:
        """A copy of the rows up to and including `step`."""
        columns = {}
        for name, column in self._columns.items():
            if count := bisect_right(column.steps, step):
                steps, values = column.arrays()
                columns[name] = steps[:count], values[:count]
        steps = self.steps[: bisect_right(self._steps, step)]
        # With the aliases of the whole, whose later rows may be what shows a column's units.
        aliases = {
            n: each for n, each in self._aliases.items() if each.column in columns
        } | self._given_aliases
        ending = self.ending if step >= self.last_step else None
        return History()._fill(steps, columns, aliases, self.notes, ending)  # noqa: SLF001

    def row(self, index: int) -> dict[str, Any]:
        """One row, by position: `row(-1)` is the last."""
        step = self._steps[index]
        cells = ((name, column.at(step)) for name, column in self._columns.items())
        return {"step": step} | {name: value for name, value in cells if value is not None}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        columns = {name: column.arrays() for name, column in self._columns.items()}
        for start in range(0, len(self), CHUNK_ROWS):
            rows = {step: {"step": step} for step in self._steps[start : start + CHUNK_ROWS]}
            for name, (steps, values) in columns.items():
                span = slice(*np.searchsorted(steps, [min(rows), max(rows) + 1]))
                for step, value in zip(steps[span].tolist(), values[span].tolist(), strict=True):
                    rows[step][name] = value
            yield from rows.values()

    def __len__(self) -> int:
        return len(self._steps)

    def __contains__(self, name: object) -> bool:
        if not isinstance(name, str):
            return False
        return name == "step" or self._aliases.get(name, Alias(name)).column in self._columns

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, History):
            return NotImplemented
        return self._steps == other._steps and (
            _same(self, self.columns, other, other.columns)
            or _same(self, self.standard_columns, other, other.standard_columns)
        )

    def __repr__(self) -> str:
        if not self:
            return "History: no rows"
        lines = [f"History: {len(self):,} rows, steps {self._steps[0]:,} to {self._steps[-1]:,}"]
        width = max(map(len, self._columns), default=0)
        for standard, (name, column) in zip(
            self.standard_columns, self._columns.items(), strict=True
        ):
            if column.shape:
                summary = f"arrays {column.shape}"
            else:
                summary = f"{column.values[0]:.4g} -> {column.values[-1]:.4g}"
            if len(column.steps) < len(self):
                summary += f"  ({len(column.steps):,} of {len(self):,} rows)"
            if standard != name:
                summary += f"  (read as {standard})"
            lines.append(f"  {name:{width}}  {summary}")
        if self.ending is not None and self.ending.reason != "budget spent":
            lines[0] += f" of {self.ending.budget:,} ({self.ending.reason})"
        return "\n".join([*lines, *self.notes])

    def to_pandas(self) -> pd.DataFrame:
        """A data frame with a "step" column, and NaN in the gaps."""
        columns = {name: self[name] for name in self._columns}
        cells = {name: v if v.ndim == 1 else list(v) for name, v in columns.items()}
        return pd.DataFrame({"step": self.steps, **cells})

    def save(self, path: PathLike) -> None:
        """Writes a .csv or .jsonl file without loss, replacing any old one in a single move."""
        cell = as_cell(self.ending)
        last = [self.row(-1) | cell] if self else []
        rows = chain(islice(self, len(self) - len(last)), last)
        _writing.write(path, [*self.columns, *cell], rows)

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        columns: Mapping[str, str] | None = None,
        percent: bool | Collection[str] | None = None,
    ) -> Self:
        """Reads a log of up to 1 GiB, ours or another tool's.

        Columns keep the file's names, and the standard names find them too: a file's `val_acc`
        or `eval/accuracy` is also `history["test_accuracy"]`, which is always a fraction.

        Args:
            path: CSV (ours, Lightning's, W&B's or a spreadsheet's), JSON Lines, JSON (the
                Trainer's too), NumPy's .npz, printed lines (.log, .out or .txt), a TensorBoard
                event file, or a run's folder.
            columns: Renames the file's columns: `{"valid/top1": "test_accuracy"}`.
            percent: Whether the accuracies are in percent, or the names of the columns that are.
                By default a percent sign or a value above 1 decides, and an unclear case is
                refused.

        Raises:
            ValueError: If the file is damaged or ambiguous. The message names the cause.
        """
        steps, found, aliases, notes = _reading.read(Path(path), columns or {}, percent)
        for note in notes:
            logging.getLogger("grokmetrics").warning("%s: %s", path, note)
        ending, found = split_off(found, int(steps.max(initial=0)))
        return cls()._fill(steps, found, aliases, notes, ending)  # noqa: SLF001  (its own class)


def _with_step(row: Mapping[str, Any]) -> Mapping[str, Any]:
    if "step" not in row or row["step"] is None:
        raise ValueError(f'A row has no "step", only {checks.listing(row)}. Give every row one.')
    return row


def _same(one: History, names: list[str], other: History, other_names: list[str]) -> bool:
    return set(names) == set(other_names) and all(
        np.array_equal(mine, theirs, equal_nan=True)
        for name in names
        for mine, theirs in zip(one.series(name), other.series(name), strict=True)
    )
