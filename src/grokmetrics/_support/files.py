"""Reading and writing files."""

import io
import math
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]

MAX_LOG_BYTES = 2**30


def check_size(size: int) -> None:
    if size > MAX_LOG_BYTES:
        raise ValueError(f"It has {size:,} bytes, over the limit of 1 GiB. Thin its rows.")


def refuse_pointer(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(23) == b"version https://git-lfs":
            raise ValueError("It is a Git LFS pointer, not the file itself. Run git lfs pull.")


def text(path: Path) -> str:
    """A file's text, in any encoding that Excel saves."""
    from charset_normalizer import from_path

    encodings = ["utf_8", "utf_16", "cp1252"]
    return str(from_path(path, cp_isolation=encodings, threshold=math.inf).best() or "")


def text_lines(path: Path) -> list[str]:
    return io.StringIO(text(path), newline="").readlines()


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Writes so that a kill leaves the old file or the new one, never half."""
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
