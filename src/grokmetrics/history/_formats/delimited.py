"""CSV, whether a logger or a spreadsheet saved it."""

import csv
import json
import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

import numpy as np

from grokmetrics._support import files
from grokmetrics.history import _names
from grokmetrics.history._cells import Cells
from grokmetrics.history._columns import CHUNK_ROWS, Steps, as_floats
from grokmetrics.history._formats import numbers
from grokmetrics.history._writing import FORMULA_STARTS

_TITLE_LINES = 50


def read(path: Path, renames: Mapping[str, str]) -> Cells:
    lines = files.text_lines(path)
    with _long_cells():
        delimiter, names, line = _find_header(lines, renames)
        if _is_cut_short(lines, delimiter):
            logging.getLogger("grokmetrics").warning("Left out the cut last line of %s.", path)
            lines.pop()
        reader = csv.reader(lines, delimiter=delimiter)
        while reader.line_num < line:
            next(reader)
        table = _Table(_told_apart(names), delimiter)
        # As tuples of text, which the garbage collector soon stops visiting.
        while rows := list(map(tuple, islice(reader, CHUNK_ROWS))):
            table.add_lines(rows, line + 1)
            line += len(rows)
    # Lightning's file holds one run, and logs a step again when it validates twice.
    table.repeats_steps = path.name == "metrics.csv" and "epoch" in names and table.has_gaps
    return table


@contextmanager
def _long_cells() -> Iterator[None]:
    usual = csv.field_size_limit(files.MAX_LOG_BYTES)  # a cell may hold a whole array
    try:
        yield
    except csv.Error as error:
        raise ValueError(f"It is not CSV text: {error}.") from None
    finally:
        csv.field_size_limit(usual)


def _find_header(lines: list[str], renames: Mapping[str, str]) -> tuple[str, list[str], int]:
    """The delimiter and the names of the first line that has a step, and where that line ends."""
    widest: list[str] = []
    for start in range(min(_TITLE_LINES, len(lines))):
        found = []
        for delimiter in ",;\t|":
            reader = csv.reader(islice(lines, start, start + _TITLE_LINES), delimiter=delimiter)
            names = [_unescaped(cell) for cell in next(reader)]
            widest = max(widest, names, key=len)
            # "steps,10000" above the header is a setting.
            is_setting = len(names) > 1 and names[1].isdigit() and not any(names[2:])
            if _names.step_column(names, renames) is not None and not is_setting:
                found.append((delimiter, names, start + reader.line_num))
        if found:
            return max(found, key=lambda option: len(option[1]))
    raise _names.no_step_column(widest)


def _unescaped(name: str) -> str:
    return name[1:] if name[:1] == "'" and name[1:].startswith(FORMULA_STARTS) else name.strip()


def _told_apart(names: list[str]) -> list[str]:
    """A name that is there twice becomes "n (1)" and "n (2)", since either might be meant."""
    counts, seen = Counter(names), Counter[str]()
    distinct = []
    for name in names:
        seen[name] += 1
        distinct.append(f"{name} ({seen[name]})" if name and counts[name] > 1 else name)
    return distinct


def _is_cut_short(lines: list[str], delimiter: str) -> bool:
    """Whether a kill plainly cut the last line. A last line that is merely unended is whole."""
    last = lines[-1]
    if last.endswith(("\n", "\r")):
        return False
    writes_bare_points = re.search(rf"\d\.[{delimiter}\r\n]", "".join(lines[-100:]))
    # A program's CSV, ours too, has these line ends and the same cells in every line.
    widths = {line.count(delimiter) for line in lines[-100:-1]}
    is_by_program = len(lines) > 2 and lines[-2].endswith("\r\n") and len(widths) == 1
    return bool(
        (is_by_program and last.count(delimiter) < min(widths))
        or last.count('"') % 2
        or re.search(r"\d[eE][+-]?$", last)
        or (re.search(r"\d\.$", last) and not writes_bare_points)
    )


class _Table(Cells):
    def __init__(self, names: list[str], delimiter: str) -> None:
        super().__init__("Line")
        self.has_gaps = False
        self._names, self._delimiter = names, delimiter
        self._decimal: str | None = None

    def add_lines(self, rows: list[tuple[str, ...]], first_line: int) -> None:
        lines, width = np.arange(first_line, first_line + len(rows)), len(self._names)
        if set(map(len, rows)) != {width}:
            for line, row in zip(lines, rows, strict=True):
                if any(map(str.strip, row[width:])):
                    raise ValueError(
                        f"Line {line} has {len(row)} cells under {width} names. If commas are "
                        "decimal marks, put semicolons between the columns."
                    )
            rows = [row[:width] + ("",) * (width - len(row)) for row in rows]
        self._decimal = self._decimal or numbers.decimal_mark(rows, self._delimiter)
        flat = list(chain.from_iterable(rows))
        for index, name in enumerate(self._names):
            if name:
                self._add_column(name, flat[index::width], lines)

    def _add_column(self, name: str, cells: Sequence[str], lines: Steps) -> None:
        decimal = self._decimal or "."
        if not all(cells):
            lines, cells = lines[list(map(bool, cells))], list(filter(None, cells))
            self.has_gaps = True
        if (plain := numbers.parse_all(cells, decimal)) is not None:
            self.add(name, lines, plain)
            return
        found, values = [], []
        readings = {cell: _value(cell, decimal) for cell in set(cells)}
        for line, cell in zip(lines, cells, strict=True):
            if readings[cell] is not None:
                found.append(line)
                values.append(readings[cell])
                if "%" in cell:
                    self.percent.add(name)
            elif name not in self.text and cell.strip().lower() not in numbers.GAPS:
                place = "for its step" if _names.folded(name) == "step" else f'under "{name}"'
                self.text[name] = (
                    f"Line {line} has {cell!r:.80} {place}, which is not a number with the "
                    f"decimal mark {decimal!r}. Correct the cell, or delete the line."
                )
        self.add(name, np.array(found, np.int64), as_floats(name, values))


def _value(cell: str, decimal: str) -> object:
    if not cell.startswith("["):
        return numbers.parse(cell, decimal)
    try:
        return np.array(json.loads(cell), np.float64)
    except (ValueError, TypeError, RecursionError):
        return None
