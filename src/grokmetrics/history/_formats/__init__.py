"""One reader for each file format. Each takes a path and renames, and returns `Cells`."""

from collections.abc import Mapping
from pathlib import Path

from grokmetrics._support import files
from grokmetrics.history._cells import Cells
from grokmetrics.history._formats import delimited, events, json_text, npz

_READERS = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), delimited.read),
    **dict.fromkeys((".jsonl", ".ndjson"), json_text.read_lines),
    ".json": json_text.read,
    ".npz": npz.read,
}


def read(path: Path, renames: Mapping[str, str]) -> Cells:
    if path.is_dir():
        return events.read(path, renames)
    files.check_size(path.stat().st_size)
    files.refuse_pointer(path)
    if "tfevents" in path.name:
        return events.read(path, renames)
    if path.suffix.lower() not in _READERS:
        raise ValueError("Pass a .csv, .jsonl, .json, .npz or TensorBoard event file.")
    return _READERS[path.suffix.lower()](path, renames)
