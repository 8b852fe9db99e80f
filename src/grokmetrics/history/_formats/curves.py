"""Logs that hold each column whole, beside a list of steps."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from grokmetrics.history import _names
from grokmetrics.history._cells import Cells


def from_curves(curves: Mapping[str, Any], renames: Mapping[str, str]) -> Cells:
    """Curves are (steps,), or (seeds, steps), which gives a value (seeds,) at each step."""
    arrays = {name: _numbers(curve) for name, curve in curves.items() if _is_list(curve)}
    step_name = _names.step_column(arrays, renames)
    if step_name is None:
        raise _names.no_step_column(curves)
    steps = arrays.pop(step_name)
    if steps is None or steps.ndim > 2 or (steps != np.atleast_2d(steps)[:1]).any():
        raise ValueError(f'"{step_name}" is not one list of numbers. Save each run apart.')
    steps = np.atleast_2d(steps)[0]

    cells, rows = Cells(), np.arange(1, len(steps) + 1)
    cells.add(step_name, rows, steps)
    for name, values in arrays.items():
        if values is not None and values.ndim == 2 and values.shape[1] == len(steps):
            values = values.T
        if values is not None and len(values) == len(steps):
            has_gaps = isinstance(curves[name], list) and None in curves[name]
            filled = [value is not None for value in curves[name]] if has_gaps else slice(None)
            values = values[:, 0] if values.shape[1:] == (1,) else values
            cells.add(name, rows[filled], values[filled])
        elif len(curves[name]) and _names.meaning(name):  # any other is a setting
            raise ValueError(
                f'"{name}" does not hold one number for each of the {len(steps)} steps in '
                f'"{step_name}". Save it with steps of its own, or leave it out.'
            )
    return cells


def _is_list(value: Any) -> bool:
    return isinstance(value, list) or getattr(value, "ndim", 0) > 0


def _numbers(curve: Any) -> np.ndarray | None:
    try:
        return np.asarray(curve, np.float64)
    except (ValueError, TypeError):
        return None
