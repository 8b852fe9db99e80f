"""CSV, whether a logger or a spreadsheet saved it. pandas parses it, once the dialect is known."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from grokmetrics._support import files
from grokmetrics.history import _names
from grokmetrics.history._formats import numbers
from grokmetrics.history._table import Table
from grokmetrics.history._writing import unescaped

_TITLE_LINES = 50
_SAMPLE = 2**20  # characters
_CHUNK_CELLS = 2**20


class Header(NamedTuple):
    delimiter: str
    names: list[str]
    last_line: int
    end: int  # in characters


def read(path: Path, renames: Mapping[str, str]) -> Table:
    return parse(files.text(path), renames)


def parse(text: str, renames: Mapping[str, str]) -> Table:
    if (header := find_header(text, renames)) is None:
        raise _names.no_step_column(re.split("[,;\t|]", text[:_SAMPLE].strip().partition("\n")[0]))
    body, notes = text[header.end :], []
    if (whole := _without_a_cut_line(body, header)) is not None:
        body, notes = whole, ["Left out its last line, which is cut short."]
    builder = numbers.CellReader("Line", numbers.decimal_mark(body, header.delimiter))
    first_line = header.last_line  # that of the line which `_frames` puts in front
    for frame in _frames(body, header, builder.decimal):
        lines = first_line + np.arange(len(frame))
        first_line += len(frame)
        is_numeric = all(each.kind in "fiu" for each in frame.dtypes)
        columns = (
            frame.to_numpy(np.float64).T if is_numeric else (v.to_numpy() for _, v in frame.items())
        )
        for name, cells in zip([*_told_apart(header.names), None], columns, strict=True):
            filled = cells == cells  # an empty cell is NaN
            if name is None and any(str(cell).strip() for cell in cells[filled]):
                raise _too_many_cells(lines[filled][0], header)
            if name and cells.dtype.kind in "fiu":
                builder.add(name, lines[filled], cells[filled].astype(np.float64, copy=False))
            elif name:
                builder.add_cells(name, lines[filled], list(map(str, cells[filled])))
    table = builder.table()
    table.notes += notes
    return table


def find_header(text: str, renames: Mapping[str, str]) -> Header | None:
    """The first line that names a step, or else an epoch, or else two of the usual scores."""
    for is_header in (
        lambda names: _names.step_column([*map(_without_run, names)], renames),
        _names.epoch_column,
        lambda names: sum(_names.meaning(name) is not None for name in names) > 1,
    ):
        for row in _first_rows(text):
            if is_header(row.names):
                return row
    return None


def _without_run(name: str) -> str:
    return "_step" if name.endswith(f"{_names.RUN_MARK}_step") else name


def _first_rows(text: str) -> Iterator[Header]:
    """Each of the first lines, cut at each delimiter, with the cut into the most cells first."""
    lines = list(islice(io.StringIO(text[:_SAMPLE], newline=""), 20 * _TITLE_LINES))
    for start in range(min(_TITLE_LINES, len(lines))):
        found = []
        for delimiter in ",;\t|":
            reader = csv.reader(islice(lines, start, None), delimiter=delimiter)
            try:
                names = [unescaped(cell) for cell in next(reader)]
            except csv.Error:  # a cell that holds a whole array, or a quote that is never closed
                continue
            last_line = start + reader.line_num
            found.append(Header(delimiter, names, last_line, sum(map(len, lines[:last_line]))))
        for header in sorted(found, key=lambda each: -len(each.names)):
            # "steps,10000" above the header is a setting.
            is_setting = (
                header.names[1:2] and header.names[1].isdigit() and not any(header.names[2:])
            )
            if not is_setting or header.names[0] == "step":
                yield header


def _frames(body: str, header: Header, decimal: str) -> Iterator[Any]:
    """With one column more than the header, which shows any cell that has no name."""
    width = len(header.names) + 1
    # The line of delimiters keeps pandas from taking a wide first row's first cells for an index.
    source = io.BytesIO(f"{header.delimiter * (width - 1)}\n{body}".encode())
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            yield from pd.read_csv(
                source,
                sep=header.delimiter,
                decimal=decimal,
                header=None,
                keep_default_na=False,  # a gap is an empty cell, and NaN is a value
                na_values=[""],
                skip_blank_lines=False,
                low_memory=False,
                chunksize=max(_CHUNK_CELLS // width, 2),
            )
    except pd.errors.ParserError as error:
        if wide := re.search(r"fields in line (\d+)", str(error)):
            raise _too_many_cells(int(wide[1]) + header.last_line - 1, header) from None
        raise ValueError(f"It is not CSV text: {str(error).strip()}.") from None


def _too_many_cells(line: int, header: Header) -> ValueError:
    return ValueError(
        f"Line {line} has more cells than the {len(header.names)} names. If commas are decimal "
        "marks, put semicolons between the columns."
    )


def _told_apart(names: list[str]) -> list[str]:
    """A name that is there twice becomes "n (1)" and "n (2)", since either might be meant."""
    counts, seen = Counter(names), Counter[str]()
    distinct = []
    for name in names:
        seen[name] += 1
        distinct.append(f"{name} ({seen[name]})" if name and counts[name] > 1 else name)
    return distinct


def _without_a_cut_line(body: str, header: Header) -> str | None:
    """None unless a kill plainly cut the last line. A last line that is merely unended is whole."""
    start = max(body.rfind("\n"), body.rfind("\r")) + 1
    before, last = body[max(start - 10_000, 0) : start], body[start:]
    if not last:
        return None
    writes_bare_points = re.search(rf"\d\.[{header.delimiter}\r\n]", before + last)
    # A program's CSV, ours too, has these line ends and every cell in every line.
    lacks_cells = before.endswith("\r\n") and last.count(header.delimiter) < min(
        line.count(header.delimiter) for line in before.splitlines()[-3:]
    )
    is_cut = (
        lacks_cells
        or last.count('"') % 2
        or re.search(r"\d[eE][+-]?$", last[-3:])
        or (re.search(r"\d\.$", last[-2:]) and not writes_bare_points)
    )
    return body[:start] if is_cut else None
