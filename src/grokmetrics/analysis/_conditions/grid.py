"""A sweep's runs gathered by their settings, so that only seeds are ever pooled."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from grokmetrics._support import checks
from grokmetrics.analysis._conditions.seeds import summarize_times
from grokmetrics.analysis._past.times import GrokkingTimes, grokking_times, latest
from grokmetrics.criterion import Criterion
from grokmetrics.history import History, Run, conditions, varied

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
    members = list(runs)
    for run in members:
        for name in names:
            checks.one_of("The setting", name, run.settings)
    # A setting that follows from `names` tells no runs of one cell apart.
    within = {name for group in _by_key(members, names).values() for name in varied(group)}
    tied = [*names, *(name for name in varied(members) if name not in within)]
    return {
        label: {key: _cell(seeds, criterion) for key, seeds in _by_key(group, names).items()}
        for label, group in conditions(members, apart_from=tied).items()
    }


def _by_key(runs: list[Run], names: Sequence[str]) -> dict[Key, list[Run]]:
    groups: dict[Key, list[Run]] = {}
    for run in runs:
        groups.setdefault(tuple(_hashable(run.settings[name]) for name in names), []).append(run)
    return dict(sorted(groups.items(), key=lambda item: list(map(sort_key, item[0]))))


def _hashable(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(map(_hashable, value))
    return value if isinstance(value, Hashable) else str(value)


def sort_key(value: Any) -> tuple[float, str]:
    return (
        (float(value), "") if isinstance(value, int | float | np.number) else (np.inf, str(value))
    )


def _cell(runs: list[Run], criterion: Criterion) -> Cell:
    times = [grokking_times(run.history, criterion=criterion) for run in runs]
    if (median := summarize_times(times).median) is not None:
        return Cell(times, median, f"{median:,}")
    phase = _phase(runs, times, criterion)
    # A run that was given up might have gone on to another phase, so its label says when.
    stops = [run.history.last_step for run in runs if _was_given_up(run.history)]
    return Cell(times, None, f"{phase}\nat {min(stops):,}" if stops else phase)


def _phase(runs: list[Run], times: list[GrokkingTimes], criterion: Criterion) -> str:
    tests = (criterion.curves(run.history)[1] for run in runs)
    if np.mean([test is not None and latest(test.is_halfway) for test in tests]) >= 0.5:
        return "partial"
    if not all(each.has_training_score for each in times):
        return "not yet"
    return "memo." if np.mean([each.memorized is not None for each in times]) >= 0.5 else "no fit"


def _was_given_up(history: History) -> bool:
    return history.ending is not None and history.ending.is_given_up
