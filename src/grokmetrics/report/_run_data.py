"""What the page draws of each run: its curves, and its state at the slider's stops."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from grokmetrics.bases import stored_axis
from grokmetrics.criterion import Criterion
from grokmetrics.history import History, Run, Steps, band
from grokmetrics.report._findings import Outcome, ablations
from grokmetrics.report._numbers import listed, thinned

_STOPS = 101
_MAX_SPIKES = 50
_FRACTIONS = ("train_accuracy", "test_accuracy", "wave_share", "concentration")
_READ_OUT = (*_FRACTIONS, "test_loss", "weight_norm")


def run_data(history: History, outcome: Outcome, criterion: Criterion) -> dict[str, Any]:
    events, curves = _events(outcome), {}
    for name in _drawable(history, criterion):
        steps, values = history.series(name)
        at_events = np.interp([step for _, step in events], steps, values, np.nan, np.nan)
        curves[name] = thinned(steps, y=values) | {"atEvents": listed(at_events)}
    train, test = criterion.curves(history)
    followed = [each.name for each in (train, test) if each and not each.is_accuracy]
    if test is None or test.is_accuracy:
        followed = [*_FRACTIONS, *([test.name] if test else [])]
    followed = [name for name in curves if name in followed]
    is_ahead = outcome.times and outcome.times.generalized is None and outcome.forecast.step
    return {
        "curves": curves,
        "events": events,
        "judgedBy": test and test.name,
        "followed": followed or list(curves)[:1],
        "forecast": outcome.forecast[:3] if is_ahead else None,
        "frames": _frames(history, followed),
        "ablations": [
            {"name": name, "step": step}
            | dict(zip(curve._fields, map(listed, curve[:4]), strict=False))
            for name, (step, curve) in ablations(history).items()
        ],
    }


def band_data(seeds: Sequence[Run], criterion: Criterion) -> dict[str, Any]:
    """The median and the range of each column that all of these seeds have."""
    first, *others = (_drawable(run.history, criterion) for run in seeds)
    bands = {name: band(seeds, name) for name in first if all(name in each for each in others)}
    curves = {
        name: thinned(steps, low=low, y=median, high=high)
        for name, (steps, low, median, high) in bands.items()
    }
    return {"seeds": len(seeds), "curves": curves}


def _drawable(history: History, criterion: Criterion) -> list[str]:
    """The columns of numbers, by their standard names unless the criterion uses another."""
    judged = [each.name for each in criterion.curves(history) if each]
    renamed = {name for name, column in history.aliases.items() if column in judged}
    names = dict.fromkeys([*(n for n in history.standard_columns if n not in renamed), *judged])
    return [
        name
        for name in names
        if not history.shape(name) and (len(history.series(name)[0]) > 1 or len(history) == 1)
    ]


def _events(outcome: Outcome) -> list[tuple[str, int]]:
    times, found = outcome.times, outcome.events
    marks = {"fitted": times.memorized, "generalized": times.generalized} if times else {}
    falls = [each for each in found.events if each.kind in ("decline", "ungrokking", "collapse")]
    return [(kind, step) for kind, step in marks.items() if step is not None] + [
        (each.kind, each.start) for each in (*falls, *found.of("slingshot")[:_MAX_SPIKES])
    ]


def _frames(history: History, followed: list[str]) -> dict[str, Any]:
    """The slider's stops. At each, a column has its latest value and the step that it is from."""
    snapshot = _snapshot(history)
    stops = np.union1d(_evenly(history.steps), snapshot["steps"] if snapshot else []).astype(int)

    def at_stops(name: str) -> dict[str, Any]:
        steps, values = history.series(name)
        latest = np.searchsorted(steps, stops, side="right") - 1
        shown = np.where(latest < 0, np.nan, values[latest])
        return {"value": listed(shown), "from": steps[latest].tolist()}

    usual = [name for name in _READ_OUT if name in history.standard_columns]
    numbers = [name for name in dict.fromkeys([*followed, *usual]) if not history.shape(name)]
    return {
        "steps": stops.tolist(),
        "values": {name: at_stops(name) for name in numbers},
        "snapshot": snapshot,
    }


def _snapshot(history: History) -> dict[str, Any] | None:
    """The first recorded `snapshot`: its spectrum as shares and their ranks, and its circles."""
    prefixes = (n.removesuffix("spectrum") for n in history.columns if n.endswith("_spectrum"))
    if (prefix := next((p for p in prefixes if f"{p}frequencies" in history), None)) is None:
        return None
    steps = _evenly(history.series(f"{prefix}spectrum")[0])
    rows = np.searchsorted(history.steps, steps)
    parts = ("spectrum", "dimensions", "frequencies", "circles")
    found = {part: history[prefix + part][rows] for part in parts if prefix + part in history}
    power, dimensions = found.pop("spectrum"), found.pop("dimensions", None)
    axis = stored_axis(
        power.shape[1], None if dimensions is None else dimensions[0].astype(int).tolist()
    )
    power = power[:, axis.components]
    shares = power / power.sum(1, keepdims=True).clip(1e-300)
    return {
        "steps": steps.tolist(),
        "axis": axis._asdict(),
        "shares": listed(shares),
        "ranks": (-shares).argsort(1).argsort(1).tolist(),
        "highest": float(np.nan_to_num(shares).max(initial=0)),
    } | {part: listed(values) for part, values in found.items()}


def _evenly(steps: Steps) -> Steps:
    return np.unique(steps[np.linspace(0, len(steps) - 1, _STOPS).round().astype(int)])
