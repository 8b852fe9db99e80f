"""How a history stores its values, and how loose cells become columns."""

import math
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grokmetrics._support import checks

Floats = NDArray[np.float64]
Steps = NDArray[np.int64]

CHUNK_ROWS = 4096


class Column:
    """One name's values at rising steps, in flat buffers that grow in place."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape, self.width = shape, math.prod(shape)
        self.steps, self.values = array("q"), array("d")

    def extend(self, steps: Steps, values: Floats) -> None:
        self.steps.frombytes(steps.tobytes())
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

    def arrays(self) -> tuple[Steps, Floats]:
        # Copies: a view would pin the buffer, and the next row could not be added.
        values = np.array(self.values).reshape(len(self.steps), *self.shape)
        return np.frombuffer(self.steps, np.int64).copy(), values


def flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each entry of a nested mapping or named tuple, as `name_key`."""
    for name, value in values.items():
        entries = value._asdict() if hasattr(value, "_asdict") else value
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


class Cells:
    """Values that arrive in any order and with repeats, as a file gives them."""

    def __init__(self) -> None:
        self.steps: list[Steps] = []
        self.pieces: dict[str, list[tuple[Steps, Floats]]] = {}

    def add(self, name: str, steps: Steps, values: Floats) -> None:
        if len(steps):
            self.pieces.setdefault(name, []).append((steps, values))

    def add_rows(self, rows: Iterable[Mapping[str, Any]], step_name: str = "step") -> None:
        remaining = iter(rows)
        while chunk := list(islice(remaining, CHUNK_ROWS)):
            try:
                steps = as_steps(as_floats("step", [row[step_name] for row in chunk]))
            except (KeyError, IndexError):
                found = next(row for row in chunk if step_name not in row)
                raise ValueError(
                    f'A row has no "{step_name}", only {checks.listing(found)}. Give every row one.'
                ) from None
            self.steps.append(steps)
            layouts = dict.fromkeys(map(tuple, chunk))
            for name in dict.fromkeys(chain.from_iterable(layouts)):
                values, at = [row.get(name) for row in chunk], steps
                if type(None) in set(map(type, values)):
                    where = [i for i, value in enumerate(values) if value is not None]
                    values, at = [values[i] for i in where], steps[where]
                if values and name != step_name:
                    self.add(name, at, as_floats(name, values))

    def sorted(self, *, last_wins: bool = False) -> tuple[Steps, dict[str, tuple[Steps, Floats]]]:
        """Every step, and each column with one value for a step."""
        columns = {}
        for name, pieces in self.pieces.items():
            if len({values.shape[1:] for _, values in pieces}) > 1:
                raise ValueError(f'"{name}" changes shape from row to row. Keep one shape.')
            steps, values = (np.concatenate(part) for part in zip(*pieces, strict=True))
            if (steps[1:] <= steps[:-1]).any():
                # Lightning stamps a step with two epochs when it is the last of one.
                steps, values = _merged(name, steps, values, last_wins or name == "epoch")
            columns[name] = steps, values
        every = np.sort(np.concatenate([np.empty(0, np.int64), *self.steps]), kind="stable")
        return every[np.diff(every, prepend=-1) > 0], columns


def _merged(name: str, steps: Steps, values: Floats, last_wins: bool) -> tuple[Steps, Floats]:
    order = np.argsort(steps, kind="stable")
    steps, values = steps[order], values[order]
    repeats = np.flatnonzero(steps[1:] == steps[:-1])
    same = np.isclose(values[repeats], values[repeats + 1], rtol=0, atol=0, equal_nan=True)
    if not last_wins and not same.all():
        index = repeats[np.argwhere(~same)[0, 0]]
        raise ValueError(
            f'Step {steps[index]} has two values of "{name}": {values[index]} and '
            f"{values[index + 1]}. A history is one run, so keep each run's rows apart."
        )
    return np.delete(steps, repeats), np.delete(values, repeats, axis=0)
