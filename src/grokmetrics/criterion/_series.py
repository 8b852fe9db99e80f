"""Reading the standard columns for analysis."""

import numpy as np

from grokmetrics.history import History, Series, Steps


def observed(history: History, name: str) -> Series:
    """A column's steps and values, NaN left out. Accuracies must be fractions."""
    if not isinstance(history, History):
        raise TypeError(f"history is a {type(history).__name__}. Pass a History.")
    steps, values = history.series(name)
    if values.ndim != 1:
        raise ValueError(f'"{name}" holds arrays {values.shape[1:]}. Record one number for a step.')
    known = ~np.isnan(values)
    if not known.all():
        steps, values = steps[known], values[known]
    if name.endswith("accuracy") and values.max(initial=0) > 1 + 1e-6:
        raise ValueError(
            f'"{name}" reaches {values.max():g}, but accuracies are fractions. Divide it by 100.'
        )
    return steps, values


def if_present(history: History, name: str) -> Series:
    if isinstance(history, History) and name not in history:
        return np.empty(0, np.int64), np.empty(0)
    return observed(history, name)


def first_step(steps: Steps, condition: np.ndarray) -> int | None:
    return int(steps[condition.argmax()]) if condition.any() else None


def is_current(steps: Steps, now: int) -> bool:
    """Whether a column is still being logged: it has not missed several of its turns by `now`."""
    return len(steps) > 0 and bool(now - steps[-1] <= 3 * np.diff(steps, prepend=0).max())
