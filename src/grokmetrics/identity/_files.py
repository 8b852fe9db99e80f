"""The data files whose paths an experiment spells out."""

import hashlib
import os
from collections.abc import Collection, Iterator
from pathlib import Path

_DEPTH = 4  # of pieces joined, as in ROOT / "data" / "x.npy"


def file_hashes(words: Collection[str]) -> dict[str, str]:
    """A hash of each file that a word names, by itself or under a folder that others name."""
    hashes = {}
    for path in sorted(set(_paths(words))):
        is_data = ("." in path or os.sep in path) and not path.endswith(".py")
        if is_data and os.path.isfile(path) and os.access(path, os.R_OK):  # noqa: PTH113
            with Path(path).open("rb") as file:
                hashes[path] = f"#{hashlib.file_digest(file, 'sha256').hexdigest()[:16]}"
    return hashes


def _paths(words: Collection[str]) -> Iterator[str]:
    yield from words
    # A script's own path stands for its folder, as in Path(__file__).parent.
    paths = {str(Path(word).parent) if word.endswith(".py") else word for word in words}
    pieces = {piece for word in words if (piece := word.strip("/\\")) not in ("", ".", "..")}
    for _ in range(_DEPTH - 1):
        folders = [path for path in paths if path.strip("/\\") and os.path.isdir(path)]  # noqa: PTH112
        paths = {str(Path(folder, piece)) for folder in folders for piece in pieces}
        yield from paths
