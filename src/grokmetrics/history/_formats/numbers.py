"""Numbers as spreadsheets write them."""

import re
from collections.abc import Sequence

import numpy as np

from grokmetrics.history._columns import Floats

GAPS = {"", "na", "n/a", "#n/a", "null", "none", "-", "–"}

_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}([,'\s]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([.'\s]\d{3})+(,\d*)?"),
}


def parse(cell: str, decimal: str) -> float | None:
    """The number in a cell, given the file's decimal mark, or None if it holds none."""
    text = cell.strip().lstrip("'").replace("−", "-")
    if printed := re.match(r"tensor\(([^,)]+)", text):  # a loop that forgot .item()
        text = printed[1]
    is_percent, text = text.endswith("%"), text.removesuffix("%").strip()
    if _GROUPED[decimal].fullmatch(text):
        text = re.sub(rf"[^\d+\-{decimal}]", "", text)
    # Before an exponent a point can only be a decimal mark, whatever the rest of the file uses.
    if "_" in text or (decimal == "," and "." in text and "e" not in text.lower()):
        return None
    try:
        value = float(text.replace(decimal, "."))
    except ValueError:
        return None
    return value / 100 if is_percent else value


def parse_all(cells: Sequence[str], decimal: str) -> Floats | None:
    """The fast path, for cells that are all plain numbers."""
    if decimal == ",":
        text = "\n".join(cells)
        if "." in text or text.count("\n") != len(cells) - 1:
            return None
        cells = text.replace(",", ".").split("\n")
    try:
        return np.fromiter(map(float, cells), np.float64, len(cells))
    except ValueError:
        return None


def decimal_mark(rows: Sequence[Sequence[str]], delimiter: str) -> str | None:
    """The mark shown by the first cell that reads only one way, or None if no cell has a mark."""
    unclear = None
    for cell in (cell for row in rows for cell in row if "." in cell or "," in cell):
        readings = [mark for mark in ".," if parse(cell, mark) is not None]
        if len(readings) == 1:
            return readings[0]
        if readings:
            unclear = cell
    if unclear is not None and delimiter != ",":
        raise ValueError(
            f"{unclear!r} may hold a decimal mark or a thousands separator, and no other cell "
            "tells which. Save the file with commas between columns and points in numbers."
        )
    return None if unclear is None else "."
