"""Arrays as the page takes them: short, rounded, and as lists."""

import math
from typing import Any

import numpy as np

from grokmetrics.history import Floats, Steps

_STRETCHES = 300


def listed(values: Floats) -> Any:
    """Five significant digits, and null for what is not finite."""
    cells = [float(f"{v:.5g}") if math.isfinite(v) else None for v in values.ravel().tolist()]
    return np.array(cells, object).reshape(values.shape).tolist()


def thinned(steps: Steps, **curves: Floats) -> dict[str, Any]:
    """The steps as "x", and each curve at those of them that `_extremes` keeps of any."""
    kept = np.unique(np.concatenate([_extremes(values) for values in curves.values()]))
    return {"x": steps[kept].tolist()} | {name: listed(v[kept]) for name, v in curves.items()}


def _extremes(values: Floats) -> Steps:
    """The ends, and each stretch's lowest and highest value, so that no spike is lost."""
    size = math.ceil(len(values) / _STRETCHES)
    if size <= 2:
        return np.arange(len(values))
    padded = np.pad(values, (0, -len(values) % size), mode="edge").reshape(-1, size)
    starts, gaps = np.arange(len(padded)) * size, np.isnan(padded)
    lows = np.where(gaps, np.inf, padded).argmin(1)
    highs = np.where(gaps, -np.inf, padded).argmax(1)
    return np.concatenate([[0, len(values) - 1], starts + lows, starts + highs])
