"""TensorBoard's event files."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from grokmetrics._support import checks, files
from grokmetrics.history._table import Table, TableBuilder
from grokmetrics.history._tools.trainer import SUMMARY_MARKS

_SPLIT_FOLDERS = ("train", "validation", "val", "eval", "test")  # one writer each, as in Keras


def read(path: Path, renames: Mapping[str, str]) -> Table:
    found = sorted(path.rglob("*tfevents*"), key=_order_written) if path.is_dir() else [path]
    home = path if path.is_dir() else path.parent
    # A run's own files, and those one folder down, where add_scalars puts each of its curves.
    near = [file for file in found if home in (file.parent, file.parent.parent)]
    files.check_size(sum(file.stat().st_size for file in near))
    rows = [
        row
        for folder in dict.fromkeys(file.parent for file in near)
        for row in _rows([file for file in near if file.parent == folder], folder != home)
    ]
    builder = TableBuilder()
    builder.add_rows(rows)
    return builder.table()


def _order_written(file: Path) -> list[int]:
    """A name holds the second at which its file was made, and ends with a counter."""
    numbers = [int(digits) for digits in re.findall(r"\.(\d+)(?=\.|$)", file.name)]
    return numbers[:1] + numbers[-2:]


def _rows(event_files: list[Path], is_subfolder: bool) -> list[dict[str, float]]:
    """One folder's scalars in the order written, less those that a writer has purged."""
    rows: list[dict[str, float]] = []
    for file in event_files:
        row: dict[str, float] = {}
        for step, tag, value in _scalars(file):
            if tag is None:
                rows, row = [each for each in rows if each["step"] < step], {}
            elif name := _name(tag, file.parent.name) if is_subfolder else tag:
                if row.get("step") != step or name in (*row, *SUMMARY_MARKS):
                    row = {"step": step}
                    rows.append(row)
                row[name] = value
    return rows


def _name(tag: str, folder: str) -> str | None:
    """What a subfolder's scalar is called, or None if the subfolder is another run."""
    if folder.startswith(f"{tag.replace('/', '_')}_"):
        return folder
    return f"{folder}/{tag}" if folder in _SPLIT_FOLDERS else None


def _scalars(file: Path) -> Iterator[tuple[int, str | None, Any]]:
    """Step, tag and value. The tag is None where a writer discards what came from that step on."""
    with checks.needs_extra("tensorboard"):
        from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
        from tensorboard.util.tensor_util import make_ndarray
    for event in EventFileLoader(str(file)).Load():
        if event.HasField("session_log") and event.session_log.status == event.session_log.START:
            yield event.step, None, None
        for value in event.summary.value:
            is_float = value.tensor.dtype in (1, 2)
            if is_float and not value.tensor.tensor_shape.dim and value.tag != "step":
                yield event.step, value.tag, make_ndarray(value.tensor).item()
