"""Sending a value to a worker, under any executor."""

import importlib
import io
import operator
import pickle
import pkgutil
import sys
from types import LazyImportType, ModuleType
from typing import Any

import numpy as np
lazy import cloudpickle

from grokmetrics.identity import InstalledNames, is_users


class Parcel:
    """A value that is pickled our way, and only if it leaves this process."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __getstate__(self) -> dict[str, Any]:
        if not hasattr(self, "_packed"):
            try:
                self._packed: bytes | str = _pickled(self._value)
            except Exception as error:  # the executor would hide the cause
                self._packed = f"{type(error).__name__}: {error}"
        return {"_packed": self._packed}

    def open(self) -> Any:
        if hasattr(self, "_value"):
            return self._value
        if isinstance(self._packed, str):
            raise pickle.PicklingError(
                f"The run uses something that cannot be sent to a worker ({self._packed}). Make "
                "it inside the run."
            )
        return pickle.loads(self._packed)


def _pickled(value: Any) -> bytes:
    installed = InstalledNames()

    class Sender(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, LazyImportType):
                return operator.getitem, ([value.resolve()], 0)
            if isinstance(value, ModuleType) and not is_users(value):
                if sys.modules.get(value.__name__) is value:
                    return importlib.import_module, (value.__name__,)
            elif not isinstance(value, type) and (name := installed.of(value)):
                return pkgutil.resolve_name, (name,)
            return _reduced_by_hand(value) or super().reducer_override(value)

    Sender(stream := io.BytesIO()).dump(value)
    return stream.getvalue()


def _reduced_by_hand(value: Any) -> Any:
    """For two things in ordinary scripts that pickle cannot rebuild."""
    if isinstance(value, np.lib.npyio.NpzFile):
        arrays: dict[str, Any] = dict(value)
        np.savez(archive := io.BytesIO(), **arrays)
        return np.load, (io.BytesIO(archive.getvalue()),)
    kind = type(value)
    if hasattr(kind, "__getattr__") and not hasattr(kind, "__setstate__") and is_users(kind):
        # Pickle would ask a config's __getattr__ for __setstate__, before it has anything to say.
        make, arguments, state, *items = (*value.__reduce_ex__(4), None, None, None)[:5]
        if isinstance(state, dict):
            return make, arguments, state, *items, _set_attributes
    return None


def _set_attributes(value: Any, attributes: dict[str, Any]) -> None:
    vars(value).update(attributes)
