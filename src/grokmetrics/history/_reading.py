"""From a log of any supported kind to columns with the standard names and units."""

import csv
import json
from collections.abc import Collection, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from grokmetrics._support import checks
from grokmetrics._support.files import PathLike
from grokmetrics.history import _names
from grokmetrics.history._columns import CHUNK_ROWS, Cells, Floats, Steps, as_steps, flattened
from grokmetrics.history._csv import read_csv

MAX_BYTES = 2**30

Columns = dict[str, tuple[Steps, Floats]]


def read(
    path: PathLike, renames: Mapping[str, str], percent: bool | Collection[str] | None
) -> tuple[Steps, Columns]:
    source = Path(path)
    files = sorted(source.glob("*tfevents*")) if source.is_dir() else [source]
    size, suffix = sum(file.stat().st_size for file in files), source.suffix.lower()
    is_events = source.is_dir() or "tfevents" in source.name
    signed: set[str] = set()
    try:
        if size > MAX_BYTES:
            raise ValueError(f"It has {size:,} bytes, over the limit of 1 GiB. Thin its rows.")
        if is_events:
            cells = _read_tensorboard(source, files)
        elif suffix in (".csv", ".tsv", ".txt"):
            cells, signed = read_csv(source, renames)
        elif suffix in (".jsonl", ".ndjson"):
            cells = _from_rows(_json_lines(source), renames)
        elif suffix == ".json":
            cells = _from_rows(_trainer_rows(source), renames)
        else:
            raise ValueError("Pass a .csv, .jsonl, trainer_state.json or TensorBoard event file.")
        # These hold one run, and may log a step again: on resuming, or on validating twice.
        steps, found = cells.sorted(last_wins=is_events or _is_lightnings(source, cells))
        defaults = {n: _names.folded(n) for n in found if _names.folded(n) in _names.STANDARD[1:]}
        if suffix == ".json":
            defaults = _names.HUGGING_FACE
        names = _names.new_names(found, renames, defaults)
        columns = {new: found[old] for old, new in names.items()}
        labelled = {new for old, new in names.items() if "%" in old and new in _names.ACCURACIES}
        for name in _in_percent(columns, percent, labelled, {names[old] for old in signed}):
            columns[name] = columns[name][0], columns[name][1] / 100
    except UnicodeDecodeError:
        raise ValueError(f"{source}: It is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, TypeError, csv.Error) as error:
        raise ValueError(f"{source}: {error}") from None
    return steps, columns


def _in_percent(
    columns: Columns, percent: bool | Collection[str] | None, labelled: set[str], done: set[str]
) -> set[str]:
    """The columns to divide by 100. Those in `done` had a sign in their cells, and have been."""
    accuracies = {name: columns[name][1] for name in _names.ACCURACIES if name in columns}
    if isinstance(percent, bool):
        return set(accuracies) - done if percent else set()
    if percent is not None:
        for name in [percent] if isinstance(percent, str) else percent:
            checks.one_of("Each of percent", name, columns)
        return ({percent} if isinstance(percent, str) else set(percent)) - done
    large = {name for name, values in accuracies.items() if (values > 1 + 1e-6).any()}
    for name in large:
        if (accuracies[name] > (1 if name in done else 100) + 1e-4).any():
            raise ValueError(
                f'"{name}" goes above 100%, or mixes percent with fractions. Check the column, '
                "or pass percent=False to take it as it is."
            )
    known = large | labelled | done
    for name in accuracies.keys() - known:
        # Before grokking, a test accuracy in percent can stay under 1 for a whole run.
        if known & accuracies.keys() and (accuracies[name] > 0).any():
            raise ValueError(
                f'One accuracy is in percent, but "{name}" never exceeds 1 and could be either. '
                "Pass percent=True if both are in percent, or the name of the one that is."
            )
    return (large | labelled) - done


def _is_lightnings(source: Path, cells: Cells) -> bool:
    rows = sum(map(len, cells.steps))
    counts = (sum(len(steps) for steps, _ in pieces) for pieces in cells.pieces.values())
    return source.name == "metrics.csv" and "epoch" in cells.pieces and min(counts) < rows


def _from_rows(rows: Iterator[Any], renames: Mapping[str, str]) -> Cells:
    cells = Cells()
    if not (head := list(islice(rows, 2))):
        return cells
    if _names.step_column(head[0], renames) is None and len(head) == 2:
        del head[0]  # a line of settings
    if (step := _names.step_column(head[0], renames)) is None:
        raise _names.no_step_column(head[0])
    text: dict[str, str] = {}
    rows = chain(head, rows)
    while chunk := list(islice(rows, CHUNK_ROWS)):
        try:
            cells.add_rows(chunk, step)
        except TypeError:  # text or nested values; what was added twice is merged later
            flat = [dict(flattened(row)) for row in chunk]
            text |= {n: v for row in flat for n, v in row.items() if isinstance(v, str)}
            numbers = ({n: v for n, v in r.items() if n == step or n not in text} for r in flat)
            cells.add_rows(numbers, step)
            for name, value in text.items():
                # As in a CSV file, a column of text alone is no measurement.
                has_numbers = any(isinstance(row.get(name), int | float) for row in flat)
                if has_numbers or name in cells.pieces or name in _names.STANDARD:
                    raise ValueError(
                        f'It has {value!r:.80} under "{name}", not a number.'
                    ) from None
    return cells


def _json_lines(path: Path) -> Iterator[Any]:
    done = 0
    with path.open(encoding="utf-8-sig") as file:
        while lines := file.readlines(2**19):
            try:
                rows = json.loads(f"[{','.join(filter(str.strip, lines))}]")
            except json.JSONDecodeError:
                rows = list(_line_by_line(lines, done + 1))
            if set(map(type, rows)) - {dict}:
                raise ValueError('Each line must be an object, such as {"step": 0, "loss": 4.1}.')
            done += len(lines)
            yield from rows


def _line_by_line(lines: list[str], first: int) -> Iterator[Any]:
    for number, line in enumerate(lines, first):
        try:
            yield json.loads(line)
        except json.JSONDecodeError as error:
            # Without its newline, it is the last line and a kill cut it short.
            if line.strip() and (line.endswith("\n") or number == 1):
                raise ValueError(f"Line {number} is not JSON: {error.msg}.") from None


def _trainer_rows(path: Path) -> Iterator[Any]:
    try:
        state = json.loads(path.read_text(encoding="utf-8-sig"))
    except json.JSONDecodeError as error:
        raise ValueError(f"It is not one JSON value ({error}). Name JSON Lines .jsonl.") from None
    rows = state.get("log_history") if isinstance(state, dict) else None
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise ValueError('It has no list of rows under "log_history", as a trainer_state.json has.')
    by_step: dict[Any, dict[str, Any]] = {}
    for row in rows:
        # The closing summary's "train_loss" is the mean over the whole run, not a step's.
        if "total_flos" not in row:
            by_step.setdefault(row.get("step"), {}).update(row)
    return iter(by_step.values())


def _read_tensorboard(source: Path, files: list[Path]) -> Cells:
    if not files:
        below = sorted({str(file.parent) for file in source.rglob("*tfevents*")})
        raise ValueError(
            f"The folder has no TensorBoard event file. Pass a log file, or a folder with "
            f"events (below this one: {checks.listing(below)})."
        )
    with checks.needs_extra("tensorboard"):
        from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
        from tensorboard.util.tensor_util import make_ndarray
    scalars: dict[str, list[tuple[int, float]]] = {}
    for file in files:
        for event in EventFileLoader(str(file)).Load():
            for value in event.summary.value:
                if not value.tensor.tensor_shape.dim and value.tensor.dtype in (1, 2):  # floats
                    number = make_ndarray(value.tensor).item()
                    scalars.setdefault(value.tag, []).append((event.step, number))
    if not scalars:
        raise ValueError("It holds no TensorBoard scalars.")
    cells = Cells()
    for tag, pairs in scalars.items():
        steps, values = np.array(pairs).T
        cells.steps.append(as_steps(steps))
        cells.add(tag, cells.steps[-1], values)
    return cells
