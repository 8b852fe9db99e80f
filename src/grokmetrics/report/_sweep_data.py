"""What the page draws of a sweep: its cells along each varied setting, and each pair of them."""

import itertools
from collections.abc import Sequence
from typing import Any

from grokmetrics._support.labels import legible
from grokmetrics.analysis.internal import cells, sort_key
from grokmetrics.criterion import Criterion
from grokmetrics.history import Run, varied

_MAX_SETTINGS = 5


def sweep_data(runs: Sequence[Run], criterion: Criterion) -> dict[str, Any]:
    """Each view is of the runs that have its settings, so that plain logs can stand beside them."""

    def having(*names: str) -> list[Run]:
        return [run for run in runs if run.settings.keys() >= set(names)]

    names = [name for name in varied(runs) if name in varied(having(name))][:_MAX_SETTINGS]
    pairs = [pair for pair in itertools.combinations(names, 2) if having(*pair)]
    return {
        "lines": [_view(having(name), [name], criterion) for name in names],
        "grids": [_view(having(*pair), pair, criterion) for pair in pairs],
    }


def _view(runs: Sequence[Run], names: Sequence[str], criterion: Criterion) -> dict[str, Any]:
    """A cell is `at` a place among the `ticks` of each axis."""
    slices = cells(runs, names, criterion)
    keys = [key for own in slices.values() for key in own]
    axes = [sorted(dict.fromkeys(values), key=sort_key) for values in zip(*keys, strict=True)]

    def cell_data(key: Sequence[Any], cell: Any) -> dict[str, Any]:
        return {
            "at": [values.index(value) for values, value in zip(axes, key, strict=True)],
            "median": cell.median,
            "label": cell.label,
            "times": [(each.generalized, each.censored_at) for each in cell.times],
        }

    return {
        "axes": [{"name": n, "ticks": legible(v)} for n, v in zip(names, axes, strict=True)],
        "slices": [
            {"label": label, "cells": list(itertools.starmap(cell_data, own.items()))}
            for label, own in zip(legible(slices), slices.values(), strict=True)
        ],
    }
