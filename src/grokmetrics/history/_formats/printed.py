"""What a loop printed, such as "step=100 train_acc=0.9" or "step 100: val loss 1.2"."""

import functools
import re
from collections.abc import Iterator, Mapping

import numpy as np

from grokmetrics.history import _names
from grokmetrics.history._formats import numbers
from grokmetrics.history._table import Table

_COLORS = re.compile(r"\x1b\[[\d;]*m")
_NUMBER = r"[+-]?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?%?|nan|-?inf"
_PAIR = re.compile(
    r"(?<![\w./])(?P<name>[^\W\d][\w/@.-]{0,80}(?: [^\W\d][\w/@.-]{0,80}){0,4}?)"
    r"(?: ?\(%\))?['\"]?(?: *[=:] *| +)(?:tensor\(|\[ *|['\"])?"
    rf"(?P<value>{_NUMBER})(?![.:-]\d|\w)",  # and so no time, date or number with a unit
    re.IGNORECASE,
)
_TAG = re.compile(r"[\[(](\w+)[\])]")


def parse(text: str, renames: Mapping[str, str]) -> Table:
    """Lines without a step or an epoch are left out, unless they follow one that has only that."""
    reader, unplaced = numbers.CellReader("Line"), dict[str, None]()

    def rows() -> Iterator[dict[str, str]]:
        heading: dict[str, str] = {}
        for line in _COLORS.sub("", text).splitlines():
            row = _cells_in(line, renames)
            clocks = {name: row[name] for name in row if _is_clock(name, renames)}
            if clocks:
                heading = clocks if len(clocks) == len(row) else {}
            elif heading and any(map(_names.meaning, row)):
                row, heading = heading | row, {} if len(row) > 1 else heading
            else:
                unplaced.update(dict.fromkeys(filter(_names.meaning, row)))
                row = {}
            yield row if row != clocks else {}

    reader.add_rows(rows())
    if not (table := reader.table()).numbers:
        raise ValueError(
            'It has no header with a step, and no line such as "step=100 val_acc=0.9". If the '
            "step has another name, pass columns={'its name': 'step'}."
        )
    clock = _names.step_column(table.numbers, renames) or _names.epoch_column(table.numbers)
    with_a_step = set(table.numbers[str(clock)][0].tolist())
    for name, (lines, _) in list(table.numbers.items()):
        is_placed = [line in with_a_step for line in lines.tolist()]
        unplaced.update({name: None} if _names.meaning(name) and not all(is_placed) else {})
        table.keep(name, np.array(is_placed))
    table.note_left_out(list(unplaced), f'some lines have them and no "{clock}".')
    return table


def _cells_in(line: str, renames: Mapping[str, str]) -> dict[str, str]:
    cells: dict[str, str] = {}
    labels = _TAG.findall(line)
    for pair in _PAIR.finditer(line):
        name = pair["name"]
        *before, last = name.lower().split()
        if _is_clock(last, renames):  # whatever stands before it is a logger's prefix, or a split
            name, labels = "global_step" if before[-1:] == ["global"] else last, labels + before
        cells.setdefault(name, pair["value"])
    if cells and (split := next(filter(_names.split_of, labels), None)):
        cells["split"] = split
    return cells


def _is_clock(name: str, renames: Mapping[str, str]) -> bool:
    return _is_named_a_clock(name, tuple(renames.items()))


@functools.lru_cache(1024)
def _is_named_a_clock(name: str, renames: tuple[tuple[str, str], ...]) -> bool:
    return bool(_names.step_column([name], dict(renames)) or _names.epoch_column([name]))
