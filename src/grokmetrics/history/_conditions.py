"""The one piece that says which runs are seeds of one condition. Nothing else is ever pooled."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from grokmetrics._support import checks
from grokmetrics.history._columns import Floats, Steps
from grokmetrics.history._runs import Run, Runs, is_seed, named_runs


def conditions(runs: Runs, *, apart_from: Collection[str] = ()) -> dict[str, list[Run]]:
    """The runs that differ only in their seed, and in the settings `apart_from`, by a label.

    Runs differ by their settings, and by their `source`. A single condition has the label "".
    """
    members = list(named_runs(runs).values())
    differing = varied(members)
    names = [name for name in differing if name not in apart_from]
    # A name that only repeats what the settings say does not keep a control from its match.
    sourced = {(run.source, _key(run, differing)) for run in members}
    has_sources = len({source for source, _ in sourced}) > 1
    if apart_from and len(sourced) == len({key for _, key in sourced}):
        has_sources = False
    groups: dict[tuple[str, str], list[Run]] = {}
    for run in members:
        groups.setdefault((run.source or "" if has_sources else "", _key(run, names)), []).append(
            run
        )
    labeled: dict[str, list[Run]] = {}
    for (source, _), group in groups.items():
        own = (f"{name}={group[0].settings[name]}" for name in names if name in group[0].settings)
        label = ", ".join(filter(None, [source, *own]))
        labeled[f"{label} ({len(labeled) + 1})" if label in labeled else label] = group
    return labeled


def one_condition(runs: Runs) -> list[Run]:
    """The runs, which must be seeds of one condition."""
    found = conditions(runs)
    if len(found) > 1:
        raise ValueError(
            f"runs holds {len(found)} conditions, {checks.listing(found, 4)}, which are never "
            "pooled. Choose one with results.where(...), or pass seeds as one list of histories."
        )
    return next(iter(found.values()))


def varied(runs: Collection[Run]) -> list[str]:
    """The settings in which the runs differ, seeds aside."""
    names = dict.fromkeys(name for run in runs for name in run.settings if not is_seed(name))
    return [name for name in names if len({_key(run, [name]) for run in runs}) > 1]


def band(seeds: Collection[Run], column: str) -> tuple[Steps, Floats, Floats, Floats]:
    """The steps, and the seeds' least, median and greatest value at each.

    It covers only what every seed does, so that an early end cannot bend the median.
    """
    series = [run.history.series(column) for run in seeds]
    steps = np.unique(np.concatenate([at for at, _ in series]))
    first, last = max(at[0] for at, _ in series), min(at[-1] for at, _ in series)
    steps = steps[(first <= steps) & (steps <= last)]
    values = np.array([np.interp(steps, *each) for each in series])
    return steps, values.min(0), np.median(values, 0), values.max(0)


def seed_of(run: Run) -> str:
    """Its seed settings as text, which is empty if it has none."""
    seeds = sorted(filter(is_seed, run.settings))
    return ", ".join(f"{name}={_comparable(run.settings[name])}" for name in seeds)


def _key(run: Run, names: Collection[str]) -> str:
    return repr([_comparable(run.settings.get(name)) for name in names])


def _comparable(value: Any) -> Any:
    """A setting as it would come back from a sweep's folder, where 1 is 1.0 and a tuple a list."""
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    if isinstance(value, list | tuple):
        return list(map(_comparable, value))
    if isinstance(value, Mapping):
        return sorted((str(name), repr(_comparable(each))) for name, each in value.items())
    return int(value) if isinstance(value, float) and value.is_integer() else value
