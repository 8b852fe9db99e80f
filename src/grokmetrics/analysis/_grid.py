"""A sweep's runs gathered by their settings, so that only seeds are ever pooled."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from grokmetrics._support import checks
from grokmetrics.analysis._criterion import Criterion
from grokmetrics.analysis._seeds import summarize_times
from grokmetrics.analysis._times import GrokkingTimes, grokking_times, latest
from grokmetrics.history import Run

Key = tuple[Any, ...]


class Cell(NamedTuple):
    """Seeds of one setting: their `times`, the `median` if it was reached, and a short `label`."""

    times: list[GrokkingTimes]
    median: int | None
    label: str


def cells(
    runs: Iterable[Run], names: Sequence[str], criterion: Criterion
) -> dict[str, dict[Key, Cell]]:
    """By whatever else differs within a cell, in words, and then by the values of `names`."""
    by_key: dict[Key, list[Run]] = {}
    for run in runs:
        for name in names:
            checks.one_of("The setting", name, run.settings)
        values = (run.settings[name] for name in names)
        key = tuple(tuple(each) if isinstance(each, list) else each for each in values)
        by_key.setdefault(key, []).append(run)
    others = dict.fromkeys(
        name for group in by_key.values() for name in varied(group) if name != "steps"
    )
    slices: dict[str, dict[Key, list[Run]]] = {}
    for key in sorted(by_key, key=lambda key: list(map(sort_key, key))):
        for run in by_key[key]:
            label = ", ".join(f"{name}={run.settings.get(name)}" for name in others)
            slices.setdefault(label, {}).setdefault(key, []).append(run)
    return {
        label: {key: _cell(g, criterion) for key, g in groups.items()}
        for label, groups in slices.items()
    }


def varied(runs: Sequence[Run]) -> list[str]:
    """The settings in which the runs differ, seeds aside."""
    names = dict.fromkeys(name for run in runs for name in run.settings if not is_seed(name))
    return [n for n in names if any(run.settings.get(n) != runs[0].settings.get(n) for run in runs)]


def is_seed(name: str) -> bool:
    return "seed" in name.lower() or name.lower() in ("repeat", "trial", "replicate")


def sort_key(value: Any) -> tuple[float, str]:
    return (
        (float(value), "") if isinstance(value, int | float | np.number) else (np.inf, str(value))
    )


def _cell(runs: list[Run], criterion: Criterion) -> Cell:
    times = [grokking_times(run.history, criterion=criterion) for run in runs]
    if (median := summarize_times(times).median) is not None:
        return Cell(times, median, f"{median:,}")
    tests = (criterion.curves(run.history)[1] for run in runs)
    if np.mean([test is not None and latest(test.is_halfway) for test in tests]) >= 0.5:
        return Cell(times, None, "partial")
    if not all(each.has_training_score for each in times):
        return Cell(times, None, "not yet")
    is_fitted = np.mean([each.memorized is not None for each in times]) >= 0.5
    return Cell(times, None, "memo." if is_fitted else "no fit")
