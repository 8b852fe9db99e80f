"""The numbers that the page's charts draw, cut down to what a screen can show."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from grokmetrics.analysis import Criterion
from grokmetrics.analysis.internal import cells
from grokmetrics.bases import stored_axis
from grokmetrics.diagnosis import Diagnosis
from grokmetrics.history import Floats, History, Run, Steps, varied
from grokmetrics.report._findings import Outcome, ablations
from grokmetrics.tracing import Trace
from grokmetrics.tracing.internal import SHADES, Line, panels

_BUCKETS = 300
_FRAMES = 101
_MAX_SETTINGS = 5
_MAX_SPIKES = 50


def _thinned(steps: Steps, values: Floats) -> tuple[Steps, Floats]:
    """The ends, and each stretch's lowest and highest value, so that no spike is lost."""
    size = math.ceil(len(values) / _BUCKETS)
    if size <= 2:
        return steps, values
    padded = np.pad(values, (0, -len(values) % size), mode="edge").reshape(-1, size)
    starts, gaps = np.arange(len(padded)) * size, np.isnan(padded)
    lows = np.where(gaps, np.inf, padded).argmin(1)
    highs = np.where(gaps, -np.inf, padded).argmax(1)
    kept = np.unique(np.concatenate([[0, len(values) - 1], starts + lows, starts + highs]))
    return steps[kept], values[kept]


def run_data(run: Run, outcome: Outcome, criterion: Criterion) -> dict[str, Any]:
    history, curves, prefix = run.history, {}, None
    for name in history.standard_columns:
        steps, values = history.series(name)
        if values.ndim == 1 and (len(steps) > 1 or len(history) == 1):
            steps, values = _thinned(steps, values)
            curves[name] = {"x": steps.tolist(), "y": _listed(values)}
        elif name.endswith("_spectrum") and values.ndim == 2:
            prefix = prefix or name.removesuffix("spectrum")
    times, test = outcome.times, criterion.curves(history)[1]
    marks = {"fitted": times.memorized, "generalized": times.generalized} if times else {}
    events = [(kind, step) for kind, step in marks.items() if step is not None]
    events += [
        (e.kind, e.start)
        for e in outcome.events.events
        if e.kind in ("decline", "ungrokking", "collapse")
    ]
    events += [(e.kind, e.start) for e in outcome.events.of("slingshot")[:_MAX_SPIKES]]
    is_ahead = outcome.forecast.step is not None and marks.get("generalized") is None
    return {
        "curves": curves,
        "frames": _frames(history, prefix),
        "ablations": [
            {"name": name, "step": step}
            | dict(zip(curve._fields, map(_listed, curve[:4]), strict=False))
            for name, (step, curve) in ablations(history).items()
        ],
        "events": events,
        "goal": test and {"column": test.name, "value": test.goal},
        "forecast": outcome.forecast[:3] if is_ahead else None,
    }


def sweep_data(runs: Sequence[Run], criterion: Criterion) -> dict[str, Any]:
    """The cells along each varied setting, and for each pair of them."""
    shared = [n for n in varied(runs) if all(n in run.settings for run in runs)]
    names = shared[:_MAX_SETTINGS]

    def slices(axes: Sequence[str]) -> list[dict[str, Any]]:
        return [
            {"label": label, "cells": [_cell_data(*each) for each in own.items()]}
            for label, own in cells(runs, axes, criterion).items()
        ]

    return {
        "lines": [{"axes": [name], "slices": slices([name])} for name in names],
        "grids": [
            {"axes": pair, "slices": slices(pair)} for pair in itertools.combinations(names, 2)
        ],
    }


def _cell_data(key: Sequence[Any], cell: Any) -> dict[str, Any]:
    return {
        "at": [v if isinstance(v, int | float) and math.isfinite(v) else str(v) for v in key],
        "median": cell.median,
        "label": cell.label,
        "times": [(each.generalized, each.censored_at) for each in cell.times],
    }


def diagnosis_data(found: Diagnosis) -> dict[str, Any]:
    basis, neurons = found.basis, found.neurons
    use = found.similarity if found.margin_lost is None else found.margin_lost
    return {
        "sentences": found.sentences,
        "keys": found.key_components,
        "axis": basis and basis.axis._asdict(),
        "power": None if found.power is None else _listed(found.power),
        "use": use is not None
        and {
            "values": _listed(use),
            "title": "held-out logit similarity"
            if found.margin_lost is None
            else "margin lost without it",
        },
        "neurons": neurons
        and {
            "component": neurons.component.tolist(),
            "explained": _listed(neurons.explained),
            "chance": neurons.chance,
        },
        "answer": bool(found.probes)
        and {
            "scores": [(site, max(each.accuracy, 0)) for site, each in found.probes.items()],
            "control": max(max(found.probes.values()).control, 0),
            "first": found.answer_site,
        },
    }


def trace_data(found: Trace) -> dict[str, Any]:
    def line_data(line: Line) -> dict[str, Any]:
        look = {"style": line.style, "isDotted": line.is_dotted, "onset": line.onset}
        return {"label": line.label, "values": _listed(line.values)} | look

    return {
        "sentences": found.sentences,
        "steps": found.history.steps.tolist(),
        "phases": [phase._asdict() | {"shade": SHADES[phase.name]} for phase in found.phases],
        "panels": [
            {"title": title, "isLogarithmic": is_logarithmic, "lines": [*map(line_data, lines)]}
            for title, lines, is_logarithmic in panels(found)
        ],
    }


def _frames(history: History, prefix: str | None) -> dict[str, Any]:
    """The slider's stops: the values at each, and the spectrum and circles if recorded."""
    anchor = "weight_norm" if prefix is None else f"{prefix}spectrum"
    steps = history.series(anchor)[0] if anchor in history else history.steps
    steps = steps[np.unique(np.linspace(0, len(steps) - 1, _FRAMES).round().astype(int))]

    def at_stops(name: str) -> dict[str, Any]:
        """The latest value at or before each stop, and the step that it is from."""
        known, values = history.series(name)
        latest = np.searchsorted(known, steps, side="right") - 1
        picked = values[latest]
        picked[latest < 0] = np.nan
        return {"value": _listed(picked), "from": known[latest].tolist()}

    shown = (
        "train_accuracy",
        "test_accuracy",
        "test_loss",
        "weight_norm",
        "wave_share",
        "concentration",
    )
    numbers = [
        name for name in shown if name in history.standard_columns and not history.shape(name)
    ]
    arrays = ("spectrum", "frequencies", "circles") if prefix is not None else ()
    axis = None
    if prefix is not None:
        name = f"{prefix}dimensions"
        dimensions = history.series(name)[1][0].astype(int).tolist() if name in history else None
        axis = stored_axis(history.shape(anchor)[0], dimensions)._asdict()
    return {
        "steps": steps.tolist(),
        "axis": axis,
        "values": {name: at_stops(name) for name in numbers},
        **{
            part: at_stops(f"{prefix}{part}")["value"]
            for part in arrays
            if f"{prefix}{part}" in history
        },
    }


def _listed(values: Floats) -> Any:
    """Five significant digits, and null for what is not finite."""
    cells = [float(f"{v:.5g}") if math.isfinite(v) else None for v in values.ravel().tolist()]
    return np.array(cells, object).reshape(values.shape).tolist()
