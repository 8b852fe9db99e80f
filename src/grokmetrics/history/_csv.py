"""Reading a CSV file, whether a logger or a spreadsheet saved it."""

import csv
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, compress, islice
from pathlib import Path
from typing import TextIO

import numpy as np

from grokmetrics.history import _names, _numbers
from grokmetrics.history._columns import CHUNK_ROWS, Cells, Floats, Steps, as_floats, as_steps
from grokmetrics.history._writing import FORMULA_STARTS

_TITLE_LINES = 50


def read_csv(path: Path, renames: Mapping[str, str]) -> tuple[Cells, set[str]]:
    """The cells, and the columns that were written with percent signs and are now fractions."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        delimiter, names, step_index, line = _find_header(file, renames)
        table = _Table(names, step_index, delimiter)
        reader = csv.reader(_whole_lines(file, delimiter, len(names)), delimiter=delimiter)
        # As tuples of text, which the garbage collector soon stops visiting.
        while rows := list(map(tuple, islice(reader, CHUNK_ROWS))):
            table.add(rows, line + 1)
            line += len(rows)
    for name, problem in table.text.items():
        # A column of text alone, such as a run's name or a date, is no measurement.
        if name in table.cells.pieces or _names.folded(name) in _names.STANDARD:
            raise ValueError(problem)
    return table.cells, table.percent


def _find_header(file: TextIO, renames: Mapping[str, str]) -> tuple[str, list[str], int, int]:
    """The delimiter, names, step's index and line number. Leaves the file after the header."""
    widest: list[str] = []
    for line in range(1, _TITLE_LINES + 1):
        start, found = file.tell(), []
        for delimiter in ",;\t|":
            file.seek(start)
            row = next(csv.reader(iter(file.readline, ""), delimiter=delimiter), [])
            names = [_unescaped(cell) for cell in row]
            widest = max(widest, names, key=len)
            if (step := _names.step_column(names, renames)) is not None:
                found.append((len(names), delimiter, names, step, file.tell()))
        if found:
            _, delimiter, names, step, end = max(found, key=lambda option: option[0])
            file.seek(end)
            repeated = [name for name, count in Counter(names).items() if name and count > 1]
            if repeated:
                raise ValueError(f"Line {line} names {repeated[0]!r} twice. Rename one column.")
            return delimiter, _names.without_wandb_run(names, renames), names.index(step), line
        file.seek(start)
        file.readline()
    raise _names.no_step_column(widest)


def _unescaped(name: str) -> str:
    return name[1:] if name[:1] == "'" and name[1:].startswith(FORMULA_STARTS) else name.strip()


def _whole_lines(file: TextIO, delimiter: str, width: int) -> Iterator[str]:
    """The lines, less a last one that a kill cut short."""
    while lines := file.readlines(2**20):
        last = lines[-1]
        if not last.endswith(("\n", "\r")) and (
            last.count('"') % 2
            or last.endswith(".")
            or len(next(csv.reader([last], delimiter=delimiter))) < width
        ):
            lines.pop()
        yield from lines


class _Table:
    def __init__(self, names: list[str], step_index: int, delimiter: str) -> None:
        self.names, self.step_index, self.delimiter = names, step_index, delimiter
        self.decimal: str | None = None
        self.cells = Cells()
        self.percent: set[str] = set()
        self.text: dict[str, str] = {}  # column -> the complaint about its first cell of text

    def add(self, rows: list[tuple[str, ...]], first_line: int) -> None:
        lines = np.arange(first_line, first_line + len(rows))
        width, step_name = len(self.names), self.names[self.step_index]
        if set(map(len, rows)) != {width} or not all(row[self.step_index].strip() for row in rows):
            filled = [any(map(str.strip, row)) for row in rows]
            rows, lines = list(compress(rows, filled)), lines[filled]
            for line, row in zip(lines, rows, strict=True):
                if any(map(str.strip, row[width:])):
                    raise ValueError(
                        f"Line {line} has {len(row)} cells under {width} names. If commas are "
                        "decimal marks, put semicolons between the columns."
                    )
            rows = [row[:width] + ("",) * (width - len(row)) for row in rows]
            if not rows:
                return
        self.decimal = self.decimal or _numbers.decimal_mark(rows, self.delimiter)
        flat = list(chain.from_iterable(rows))
        columns = [flat[index::width] for index in range(width)]
        where, values = self._parse(step_name, columns[self.step_index], lines)
        if len(where) < len(rows):
            missing = np.setdiff1d(np.arange(len(rows)), where)[0]
            raise ValueError(
                f"Line {lines[missing]} has {rows[missing][self.step_index]!r} for its step. "
                "Give it a whole number, or delete the line."
            )
        steps = as_steps(values)
        self.cells.steps.append(steps)
        for name, cells in zip(self.names, columns, strict=True):
            if name and name != step_name:
                where, values = self._parse(name, cells, lines)
                self.cells.add(name, steps[where], values)

    def _parse(self, name: str, cells: Sequence[str], lines: Steps) -> tuple[Steps, Floats]:
        """Which cells hold a value, and those values."""
        where, decimal = np.arange(len(cells)), self.decimal or "."
        if not all(cells):
            where, cells = np.flatnonzero(list(map(bool, cells))), list(filter(None, cells))
        if (plain := _numbers.parse_all(cells, decimal)) is not None:
            return where, plain
        found, values = [], []
        readings = {cell: _value(cell, decimal) for cell in set(cells)}
        for index, cell in zip(where, cells, strict=True):
            if readings[cell] is not None:
                found.append(index)
                values.append(readings[cell])
                if "%" in cell:
                    self.percent.add(name)
            elif name not in self.text and cell.strip().lower() not in _numbers.GAPS:
                self.text[name] = (
                    f'Line {lines[index]} has {cell!r:.80} under "{name}", which is not a number '
                    f"with the decimal mark {decimal!r}. Correct or empty the cell."
                )
        return np.array(found, np.int64), as_floats(name, values)


def _value(cell: str, decimal: str) -> object:
    if not cell.startswith("["):
        return _numbers.parse(cell, decimal)
    try:
        return np.array(json.loads(cell), np.float64)
    except (ValueError, TypeError):
        return None
