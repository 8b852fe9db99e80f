"""Logs that hold each column whole."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from grokmetrics.history import _names
from grokmetrics.history._table import Table


def from_curves(curves: Mapping[str, Any], renames: Mapping[str, str]) -> Table:
    """Curves are (steps,), or (seeds, steps), which gives a value (seeds,) at each step."""
    arrays = {name: _numbers(curve) for name, curve in curves.items() if _is_list(curve)}
    step_name = _names.step_column(arrays, renames) or _names.epoch_column(arrays)
    table = Table()
    if step_name is not None:
        steps = arrays.pop(step_name)
        if steps is None or steps.ndim > 2 or (steps != np.atleast_2d(steps)[:1]).any():
            raise ValueError(f'"{step_name}" is not one list of numbers. Save each run apart.')
        length, measure = steps.shape[-1], f'steps in "{step_name}"'
        if length:
            table.numbers[step_name] = np.arange(length) + 1, np.atleast_2d(steps)[0]
    elif lengths := {
        n: v.shape[-1] for n, v in arrays.items() if _names.meaning(n) and v is not None
    }:
        longest = max(lengths, key=lengths.__getitem__)
        length, measure = lengths[longest], f'values of "{longest}"'
    else:
        raise _names.no_step_column(curves)

    rows = np.arange(length) + 1
    for name, values in arrays.items():
        if values is not None and values.ndim == 2 and values.shape[1] == length:
            values = values.T
        if values is not None and len(values) == length:
            has_gaps = isinstance(curves[name], list) and None in curves[name]
            filled = [value is not None for value in curves[name]] if has_gaps else slice(None)
            values = values[:, 0] if values.shape[1:] == (1,) else values
            if len(rows[filled]):
                table.numbers[name] = rows[filled], values[filled]
        elif len(curves[name]) and _names.meaning(name):  # any other is a setting
            raise ValueError(
                f'"{name}" does not hold one number for each of the {length} {measure}. '
                "Save it with steps of its own, or leave it out."
            )
    return table


def _is_list(value: Any) -> bool:
    return isinstance(value, list) or getattr(value, "ndim", 0) > 0


def _numbers(curve: Any) -> np.ndarray | None:
    try:
        return np.asarray(curve, np.float64)
    except ValueError, TypeError:
        return None
