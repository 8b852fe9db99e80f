"""How a history stores its values."""

import math
from array import array
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Steps = NDArray[np.int64]
Series = tuple[Steps, Floats]

CHUNK_ROWS = 4096


class Column:
    """One name's values at rising steps, in flat buffers that grow in place."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape, self.width = shape, math.prod(shape)
        self.steps, self.values = array("q"), array("d")

    def extend(self, steps: Steps, values: Floats) -> None:
        self.steps.frombytes(steps.astype(np.int64, copy=False).tobytes())
        self.values.frombytes(values.tobytes())

    def truncate(self, step: int) -> None:
        """Forgets `step` and everything after it."""
        count = bisect_left(self.steps, step)
        del self.steps[count:], self.values[count * self.width :]

    def at(self, step: int) -> Any:
        index = bisect_left(self.steps, step)
        if index == len(self.steps) or self.steps[index] != step:
            return None
        if not self.shape:
            return self.values[index]
        flat = self.values[index * self.width : (index + 1) * self.width]
        return np.reshape(flat, self.shape).tolist()

    def arrays(self) -> Series:
        # Copies: a view would pin the buffer, and the next row could not be added.
        values = np.array(self.values).reshape(len(self.steps), *self.shape)
        return np.frombuffer(self.steps, np.int64).copy(), values


def flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each entry of a nested mapping or named tuple, as `name_key`."""
    for name, value in values.items():
        entries = value
        if isinstance(value, tuple) and hasattr(value, "_asdict"):
            entries = getattr(value, "columns", value._asdict)()
        if isinstance(entries, Mapping):
            yield from flattened(entries, f"{prefix}{name}_")
        else:
            yield f"{prefix}{name}", value


def as_floats(name: str, values: Sequence[Any]) -> Floats:
    """Numbers, or arrays or tensors of one shape, as (len(values), ...)."""
    if not isinstance(name, str) or not name.strip():
        raise TypeError(f"A column is named {name!r}. Name it with some text.")
    if set(map(type, values)) != {float}:
        values = [value.tolist() if hasattr(value, "tolist") else value for value in values]
    try:
        stacked = np.array(values)
    except ValueError:
        raise ValueError(f'"{name}" changes shape from row to row. Keep one shape.') from None
    if stacked.dtype.kind not in "fiub":
        found = next((v for v in values if not isinstance(v, int | float)), values[0])
        raise TypeError(f'"{name}" is {found!r:.80}. Pass a real number, or an array of them.')
    floats = stacked.astype(np.float64)
    return floats[:, 0] if floats.shape[1:] == (1,) else floats


def as_steps(values: Floats) -> Steps:
    invalid = ~((values >= 0) & (values < 2**53) & (values == np.floor(values)))
    if invalid.any():
        raise ValueError(f"step is {values[invalid][0]}. Steps are whole numbers from 0 up.")
    return values.astype(np.int64)
