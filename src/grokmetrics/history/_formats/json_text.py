"""JSON Lines, and plain JSON: rows or curves, at the top or under a key."""

import io
import json
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from grokmetrics._support import checks, files
from grokmetrics.history import _names, _tools
from grokmetrics.history._columns import CHUNK_ROWS, flattened
from grokmetrics.history._formats import numbers
from grokmetrics.history._formats.curves import from_curves
from grokmetrics.history._table import Table

Test = Callable[[Collection[str]], object]


def read_lines(path: Path, renames: Mapping[str, str]) -> Table:
    lines, reader = (
        io.StringIO(files.text(path), newline="").readlines(),
        numbers.CellReader("Line"),
    )
    if lines and lines[0].startswith("["):
        return read(path, renames)
    lines = ["\n" if line.startswith(("#", "//")) else line for line in lines]
    for index in _settings_and_summary(lines, renames):
        lines[index] = "\n"
    for start in range(0, len(lines), CHUNK_ROWS):
        rows = _parsed_lines(lines[start : start + CHUNK_ROWS], start + 1)
        reader.add_rows(_flat(rows), start + 1)
    return reader.table()


def read(path: Path, renames: Mapping[str, str]) -> Table:
    try:
        document = json.loads(files.text(path))
    except json.JSONDecodeError as error:
        if error.msg == "Extra data" and error.doc.startswith("{"):
            return read_lines(path, renames)
        raise ValueError(f"It is not JSON: {error}.") from None
    # A log with steps is preferred to one with epochs, and that to one with neither.
    tests: list[Test] = [
        lambda names: _names.step_column(names, renames),
        _names.epoch_column,
        _has_a_score,
    ]
    logs = next(filter(None, (dict(_logs_in(document, test)) for test in tests)), {})
    if "log_history" in logs:  # the Trainer's state may hold a callback's rows too
        logs = {"log_history": logs["log_history"]}
    if len(logs) > 1:
        raise ValueError(f"It holds several logs, under {checks.listing(logs)}. Save each apart.")
    if not logs:
        raise ValueError(
            'It holds no log. Save rows or curves with a step, as in {"step": [0, 9], "loss": '
            '[4, 1]}, at the top or under a key such as "history" or "log_history". If the step '
            "has another name, pass columns={'its name': 'step'}."
        )
    ((key, log),) = logs.items()
    if isinstance(log, dict):
        return from_curves(dict(flattened(log)), renames)
    reader = numbers.CellReader("Row")
    reader.add_rows(_flat(log))
    table = reader.table()
    if key == "log_history":
        _tools.trainer.tidy_state(table)
    return table


def _flat(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    is_nested = any(dict in map(type, row.values()) for row in rows)
    return [dict(flattened(row)) for row in rows] if is_nested else rows


def _settings_and_summary(lines: list[str], renames: Mapping[str, str]) -> list[int]:
    """A first or last line that lacks the step of the lines beside it."""
    filled = [index for index, line in enumerate(lines) if line.strip()]
    ends = {i: _parsed_lines([lines[i]], i + 1)[0] for i in sorted({*filled[:2], *filled[-2:]})}
    names = [name for row in ends.values() for name in row]
    step = _names.step_column(names, renames) or _names.epoch_column(names)
    return [index for index in filled[:1] + filled[-1:] if step and step not in ends[index]]


def _logs_in(value: Any, is_log: Test, key: str = "") -> Iterator[tuple[str, Any]]:
    """The lists of rows and the dicts of curves whose names pass the test, by where they are."""
    if isinstance(value, list) and all(isinstance(row, dict) for row in value):
        if key == "log_history" or any(map(is_log, value)):
            yield key, value
    elif isinstance(value, dict):
        curves = [name for name, member in value.items() if isinstance(member, list)]
        is_by_split = bool(value) and all(map(_names.split_of, value)) and is_log is _has_a_score
        if is_log(curves) or (is_by_split and is_log(dict(flattened(value)))):
            yield key, value
        else:
            for name, member in value.items():
                yield from _logs_in(member, is_log, f"{key}/{name}" if key else name)


def _has_a_score(names: Collection[str]) -> bool:
    return any(map(_names.meaning, names))


def _parsed_lines(lines: list[str], first: int) -> list[dict[str, Any]]:
    """One object for each line, empty for a blank one."""
    try:
        rows = json.loads(f"[{','.join(line.strip() or '{}' for line in lines)}]")
    except json.JSONDecodeError:
        rows = []
    if len(rows) != len(lines):
        rows = [_parsed_line(line, number) for number, line in enumerate(lines, first)]
    if set(map(type, rows)) - {dict}:
        raise ValueError('Each line must be an object, such as {"step": 0, "loss": 4.1}.')
    return list(rows)


def _parsed_line(line: str, number: int) -> Any:
    try:
        return json.loads(line.strip() or "{}")
    except json.JSONDecodeError as error:
        # Without its newline, it is the last line and a kill cut it short.
        if line.endswith(("\n", "\r")) or number == 1:
            raise ValueError(f"Line {number} is not JSON: {error.msg}.") from None
        return {}
