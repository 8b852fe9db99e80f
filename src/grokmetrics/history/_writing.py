"""Writing rows as CSV or JSON Lines."""

import csv
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from grokmetrics._support.files import PathLike, replacing
from grokmetrics.history._columns import CHUNK_ROWS

Row = Mapping[str, Any]

# A spreadsheet would run a name that starts with one of these. An apostrophe keeps it text.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def is_csv(path: PathLike) -> bool:
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".jsonl"):
        raise ValueError(f"path is {str(path)!r}. End it in .csv or .jsonl.")
    return suffix == ".csv"


def unescaped(cell: str) -> str:
    """The name in a header's cell. Spaces around it count only where we have marked them."""
    return cell[1:] if cell.startswith("'") and _needs_escape(cell[1:]) else cell.strip()


def _needs_escape(name: str) -> bool:
    return name.startswith(_FORMULA_STARTS) or name != name.strip()


def write(path: PathLike, columns: Sequence[str], rows: Iterable[Row]) -> None:
    as_csv, remaining = is_csv(path), iter(rows)
    with replacing(path) as file:
        if as_csv:
            names = [f"'{name}" if _needs_escape(name) else name for name in columns]
            file.write(_csv_lines([["step", *names]]))
        while chunk := list(islice(remaining, CHUNK_ROWS)):
            file.write(encode(chunk, columns, as_csv))


def encode(rows: list[Row], columns: Sequence[str], as_csv: bool) -> bytes:
    if not as_csv:
        return "".join(json.dumps(row) + "\n" for row in rows).encode()
    names = ["step", *columns]
    cells = (map(row.get, names) for row in rows)
    return _csv_lines([json.dumps(v) if type(v) is list else v for v in row] for row in cells)


def _csv_lines(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()
