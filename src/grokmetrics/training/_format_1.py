"""Checking a checkpoint of format 1, which lists settings and describes no code."""

import math
from collections.abc import Mapping
from typing import Any

from grokmetrics.identity import Description, differences, without_text
from grokmetrics.measures import weight_norm
from grokmetrics.training._experiment import WEIGHTS, Experiment


def changes(
    saved: dict[str, Any], now: Mapping[str, str], experiment: Experiment
) -> dict[str, str]:
    """What differs among its settings, and in its first row, which shows the weights and data."""
    settings = dict(saved["settings"])
    del settings["data"]  # hashed in a way that the first row makes needless
    if not isinstance(experiment.arguments["loss"], str):
        del settings["loss"]
    for name in [name for name in settings if name.startswith("lr of group")]:
        if f"initial_{name}" in settings:
            del settings[name]  # it holds the initial rate, and not the scheduler's first
    stored = without_text(Description(settings).parts, experiment.own_words())
    shared = [name for name in stored if name in now]
    found = differences({n: stored[n] for n in shared}, {n: now[n] for n in shared})

    rows = saved["tracker"]["rows"]
    first_row = experiment.scores() | {"weight_norm": weight_norm(experiment.tracker.model)}
    moved = [
        name
        for name, value in first_row.items()
        if not math.isclose(rows[0].get(name, value), value, rel_tol=1e-5)
    ]
    if moved:
        part = WEIGHTS if "weight_norm" in moved else "first row"
        found[part] = (
            f"{moved[-1]} at step 0 was {rows[0][moved[-1]]:.6g} and is {first_row[moved[-1]]:.6g}"
        )
    steps = {row["step"] for row in rows if "weight_norm" in row}
    if any(experiment.tracker.is_due(step) for step in range(saved["step"]) if step not in steps):
        found["every"] = "it was measured at other steps"
    return found
