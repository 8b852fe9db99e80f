"""NumPy's archives of arrays."""

import contextlib
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from grokmetrics._support import files
from grokmetrics.history._formats.curves import from_curves
from grokmetrics.history._table import Table


def read(path: Path, renames: Mapping[str, str]) -> Table:
    arrays = {}
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            files.check_size(sum(entry.file_size for entry in zipfile.ZipFile(file).infolist()))
            for name in archive:
                arrays[name] = np.array([object()], object)  # what only pickle could read
                with contextlib.suppress(ValueError):
                    arrays[name] = archive[name]
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(f"It is not a whole .npz file: {error}.") from None
    return from_curves(arrays, renames)
