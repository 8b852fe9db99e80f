"""Reading and writing files."""

import os
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

lazy from bs4.dammit import UnicodeDammit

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
    """A file's text: by its byte-order mark, or else UTF-8 if it is valid, or else Windows-1252."""
    return UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Writes so that a kill leaves the old file or the new one, never half."""
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    stem = f".{zlib.crc32(os.fsencode(target.name)):08x}"
    partial = target.with_name(f"{stem}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _move(partial, target)
    finally:
        partial.unlink(missing_ok=True)
    for left_by_a_kill in target.parent.glob(f"{stem}.*.partial"):
        with suppress(OSError):
            left_by_a_kill.unlink()


def _move(partial: Path, target: Path) -> None:
    for pause in (0.01, 0.05, 0.2, None):
        try:
            partial.replace(target)
            return
        except FileNotFoundError:
            if not target.exists():
                raise
            return  # another process saved the same file meanwhile, and cleared ours away
        except PermissionError:  # on Windows, while a virus scanner or a viewer has it open
            if pause is None:
                raise
            time.sleep(pause)
