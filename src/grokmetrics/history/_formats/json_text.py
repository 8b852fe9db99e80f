"""JSON Lines, and plain JSON: rows or curves, at the top or under a key."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from grokmetrics._support import checks, files
from grokmetrics.history import _names
from grokmetrics.history._cells import Cells
from grokmetrics.history._columns import CHUNK_ROWS, Steps, as_floats, flattened
from grokmetrics.history._formats import numbers
from grokmetrics.history._formats.curves import from_curves


def read_lines(path: Path, renames: Mapping[str, str]) -> Cells:
    lines, cells = files.text_lines(path), _Rows("Line")
    if lines and lines[0].startswith("["):
        return read(path, renames)
    lines = ["\n" if line.startswith(("#", "//")) else line for line in lines]
    for index in _settings_and_summary(lines, renames):
        lines[index] = "\n"
    for start in range(0, len(lines), CHUNK_ROWS):
        cells.add_objects(_parsed_lines(lines[start : start + CHUNK_ROWS], start + 1), start + 1)
    return cells


def read(path: Path, renames: Mapping[str, str]) -> Cells:
    try:
        document = _parsed(files.text(path))
    except json.JSONDecodeError as error:
        if error.msg == "Extra data" and error.doc.startswith("{"):
            return read_lines(path, renames)
        raise ValueError(f"It is not JSON: {error}.") from None
    logs = dict(_logs_in(document, renames))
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
    cells = _Rows("Row")
    cells.add_objects(log, 1)
    cells.from_trainer = cells.repeats_steps = key == "log_history"
    return cells


def _settings_and_summary(lines: list[str], renames: Mapping[str, str]) -> list[int]:
    """A first or last line that lacks the step of the lines beside it."""
    filled = [index for index, line in enumerate(lines) if line.strip()]
    ends = {i: _parsed_lines([lines[i]], i + 1)[0] for i in sorted({*filled[:2], *filled[-2:]})}
    step = _names.step_column([name for row in ends.values() for name in row], renames)
    return [index for index in filled[:1] + filled[-1:] if step and step not in ends[index]]


def _logs_in(value: Any, renames: Mapping[str, str], key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and all(isinstance(row, dict) for row in value):
        if key == "log_history" or any(_is_row(row, renames) for row in value):
            yield key, value
    elif isinstance(value, dict):
        curves = [name for name, member in value.items() if isinstance(member, list)]
        if _names.step_column(curves, renames) is not None:
            yield key, value
        else:
            for name, member in value.items():
                yield from _logs_in(member, renames, f"{key}/{name}" if key else name)


def _is_row(row: dict[str, Any], renames: Mapping[str, str]) -> bool:
    return _names.step_column(row, renames) is not None


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError("Its JSON is nested too deeply to be a log.") from None


def _parsed_lines(lines: list[str], first: int) -> list[dict[str, Any]]:
    """One object for each line, empty for a blank one."""
    try:
        rows = _parsed(f"[{','.join(line.strip() or '{}' for line in lines)}]")
    except json.JSONDecodeError:
        rows = []
    if len(rows) != len(lines):
        rows = [_parsed_line(line, number) for number, line in enumerate(lines, first)]
    if set(map(type, rows)) - {dict}:
        raise ValueError('Each line must be an object, such as {"step": 0, "loss": 4.1}.')
    return list(rows)


def _parsed_line(line: str, number: int) -> Any:
    try:
        return _parsed(line.strip() or "{}")
    except json.JSONDecodeError as error:
        # Without its newline, it is the last line and a kill cut it short.
        if line.endswith(("\n", "\r")) or number == 1:
            raise ValueError(f"Line {number} is not JSON: {error.msg}.") from None
        return {}


class _Rows(Cells):
    """Rows whose values may also be nested, or text."""

    def add_objects(self, rows: list[dict[str, Any]], first: int) -> None:
        is_nested = any(dict in map(type, row.values()) for row in rows)
        self.add_rows((dict(flattened(row)) for row in rows) if is_nested else rows, first)

    def add_values(self, name: str, rows: Steps, values: list[Any]) -> None:
        try:
            super().add_values(name, rows, values)
        except (TypeError, ValueError):
            for index, value in enumerate(values):
                if isinstance(value, str) and value.strip().lower() in numbers.GAPS:
                    continue
                try:
                    number = numbers.parse(value, ".") if isinstance(value, str) else value
                    self.add(name, rows[index : index + 1], as_floats(name, [number]))
                    if isinstance(value, str) and "%" in value:
                        self.percent.add(name)
                except (TypeError, ValueError):
                    where = f'{self.row_word} {rows[index]} has {value!r:.80} under "{name}"'
                    self.text.setdefault(name, f"{where}, which is not a number.")
