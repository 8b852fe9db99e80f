"""Numbers as spreadsheets and people write them."""

import json
import re
from typing import Any, override

import numpy as np

from grokmetrics.history._columns import Steps, as_floats
from grokmetrics.history._table import Table, TableBuilder

_GAPS = {"", "na", "n/a", "#n/a", "null", "none", "-", "–"}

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


def decimal_mark(body: str, delimiter: str) -> str:
    """The mark shown by the first cell of a CSV's body that reads only one way."""
    unclear = None
    # Between commas, only a quoted cell can have a decimal comma.
    if delimiter == "," and '"' not in body:
        return "."
    for found in re.finditer(rf'"[^"]*"|[^"\r\n{delimiter}]+', body):
        if "." in (cell := found[0].strip('"')) or "," in cell:
            readings = [mark for mark in ".," if parse(cell, mark) is not None]
            if len(readings) == 1:
                return readings[0]
            unclear = cell if readings else unclear
    if unclear is not None and delimiter != ",":
        raise ValueError(
            f"{unclear!r} may hold a decimal mark or a thousands separator, and no other cell "
            "tells which. Save the file with commas between columns and points in numbers."
        )
    return "."


class CellReader(TableBuilder):
    """Takes values that may also be text: a number with a percent sign, an array or a label."""

    def __init__(self, row_word: str, decimal: str = ".") -> None:
        super().__init__(row_word)
        self.decimal, self._texts = decimal, dict[str, list[tuple[int, str]]]()

    @override
    def add_values(self, name: str, rows: Steps, values: list[Any]) -> None:
        try:
            super().add_values(name, rows, values)
        except TypeError, ValueError:
            self.add_cells(name, rows, [v if isinstance(v, str) else json.dumps(v) for v in values])

    def add_cells(self, name: str, rows: Steps, cells: list[str]) -> None:
        readings = {cell: self._value(cell) for cell in set(cells)}
        is_number = np.array([readings[cell] is not None for cell in cells], bool)
        if is_number.any():
            values = [readings[cell] for cell in cells if readings[cell] is not None]
            self.add(name, rows[is_number], as_floats(name, values))
        if any("%" in cell and value is not None for cell, value in readings.items()):
            self.gathered.percent.add(name)
        texts = {c for c, v in readings.items() if v is None and c.strip().lower() not in _GAPS}
        if texts:
            found = zip(rows.tolist(), cells, strict=True)
            self._texts.setdefault(name, []).extend(each for each in found if each[1] in texts)

    @override
    def table(self) -> Table:
        for name, found in self._texts.items():
            self.gathered.texts[name] = np.array([row for row, _ in found]), [c for _, c in found]
        return super().table()

    def _value(self, cell: str) -> object:
        if not cell.startswith("["):
            return parse(cell, self.decimal)
        try:
            return np.array(json.loads(cell), np.float64)
        except ValueError, TypeError, RecursionError:
            return None
