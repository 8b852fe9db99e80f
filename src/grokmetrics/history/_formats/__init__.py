"""One reader for each file format. Each takes a path and renames, and returns a `Table`."""

from collections.abc import Mapping
from pathlib import Path

from grokmetrics._support import checks, files
from grokmetrics.history._formats import delimited, events, json_text, npz, printed
from grokmetrics.history._table import Table


def _read_text(path: Path, renames: Mapping[str, str]) -> Table:
    """A table if it has a header, and otherwise what a loop printed."""
    text = files.text(path)
    is_table = delimited.find_header(text, renames) is not None
    return delimited.parse(text, renames) if is_table else printed.parse(text, renames)


_READERS = {
    **dict.fromkeys((".csv", ".tsv"), delimited.read),
    **dict.fromkeys((".txt", ".log", ".out"), _read_text),
    **dict.fromkeys((".jsonl", ".ndjson"), json_text.read_lines),
    ".json": json_text.read,
    ".npz": npz.read,
}


def read(path: Path, renames: Mapping[str, str]) -> Table:
    if path.is_dir():
        table = events.read(path, renames)
        return table if table.numbers else read(_log_in(path), renames)
    files.check_size(path.stat().st_size)
    files.refuse_pointer(path)
    if "tfevents" in path.name:
        if not (table := events.read(path, renames)).numbers:
            raise ValueError("It holds no TensorBoard scalars.")
        return table
    if path.suffix.lower() not in _READERS:
        raise ValueError("Pass a .csv, .jsonl, .json, .npz, .log or TensorBoard event file.")
    return _READERS[path.suffix.lower()](path, renames)


def _log_in(folder: Path) -> Path:
    """The Trainer's state or Lightning's metrics, or else the state in the last checkpoint."""
    saved = folder.glob("checkpoint-*/trainer_state.json")
    last_first = sorted(saved, key=lambda file: (len(file.parent.name), file), reverse=True)
    for file in (folder / "trainer_state.json", folder / "metrics.csv", *last_first):
        if file.is_file():
            return file
    below = sorted({str(file.parent) for file in folder.rglob("*tfevents*")})
    raise ValueError(
        "The folder has no TensorBoard scalars, trainer_state.json or metrics.csv. Pass a log "
        f"file, or a folder with events (below this one: {checks.listing(below)})."
    )
