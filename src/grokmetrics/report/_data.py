"""The numbers that the page's charts draw, cut down to what a screen can show."""

import math
from typing import Any

import numpy as np

from grokmetrics.history import Floats, History, Steps
from grokmetrics.report._findings import ablations

_BUCKETS = 300
_FRAMES = 101


def thinned(steps: Steps, values: Floats) -> tuple[Steps, Floats]:
    """The ends, and each stretch's lowest and highest value, so that no spike is lost."""
    size = math.ceil(len(values) / _BUCKETS)
    if size <= 2:
        return steps, values
    padded = np.pad(values, (0, -len(values) % size), mode="edge").reshape(-1, size)
    starts = np.arange(len(padded)) * size
    gaps = np.isnan(padded)
    lows, highs = (
        np.where(gaps, np.inf, padded).argmin(1),
        np.where(gaps, -np.inf, padded).argmax(1),
    )
    kept = np.unique(np.concatenate([[0, len(values) - 1], starts + lows, starts + highs]))
    return steps[kept], values[kept]


def run_data(history: History) -> dict[str, Any]:
    curves: dict[str, Any] = {}
    frames: dict[str, Any] = {}
    for name in history.standard_columns:
        steps, values = history.series(name)
        if values.ndim == 1 and (len(steps) > 1 or len(history) == 1):
            steps, values = thinned(steps, values)
            curves[name] = {"x": steps.tolist(), "y": _listed(values)}
        elif name.endswith("_spectrum") and values.ndim == 2 and not frames:
            frames = _frames(history, name.removesuffix("spectrum"))
    if not frames:
        frames = _frames(history, None)
    recorded = [
        {
            "name": name,
            "step": step,
            **{k: _listed(v) for k, v in zip(curve._fields, curve, strict=True)},
        }
        for name, (step, curve) in ablations(history).items()
    ]
    return {"curves": curves, "frames": frames, "ablations": recorded}


def _frames(history: History, prefix: str | None) -> dict[str, Any]:
    """The slider's stops: the values at each, and the spectrum and circles if recorded."""
    anchor = "weight_norm" if prefix is None else f"{prefix}spectrum"
    steps = history.series(anchor)[0] if anchor in history else history.steps
    steps = steps[np.unique(np.linspace(0, len(steps) - 1, _FRAMES).round().astype(int))]

    def at_stops(name: str) -> Any:
        """The latest value at or before each stop."""
        known, values = history.series(name)
        latest = np.searchsorted(known, steps, side="right") - 1
        picked = values[latest]
        picked[latest < 0] = np.nan
        return _listed(picked)

    shown = ("train_accuracy", "test_accuracy", "weight_norm", "wave_share")
    arrays = ("spectrum", "frequencies", "circles") if prefix is not None else ()
    return {
        "steps": steps.tolist(),
        "values": {name: at_stops(name) for name in shown if name in history},
        **{part: at_stops(f"{prefix}{part}") for part in arrays if f"{prefix}{part}" in history},
    }


def _listed(values: Floats) -> Any:
    """Five significant digits, and null for what is not finite."""
    cells = [float(f"{v:.5g}") if math.isfinite(v) else None for v in values.ravel().tolist()]
    return np.array(cells, object).reshape(values.shape).tolist()
