"""A run with its settings, and the one function that takes runs in every form."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from grokmetrics.history._history import History
from grokmetrics.history._names import STANDARD


@dataclass(frozen=True)
class Run:
    """One finished run: its `settings`, its `history`, and the `versions` that it ran on."""

    settings: Mapping[str, Any]
    history: History
    versions: Mapping[str, str] = field(default_factory=dict, repr=False)


Runs = History | Run | Iterable["Runs"] | Mapping[Any, "Runs"]


def named_runs(runs: Runs) -> dict[str, Run]:
    """Each run by name, from a history, a run, a sweep's results, or lists and dicts of those.

    Runs without a name are named by the settings in which they differ. A history whose curves
    hold a value for each seed, as from an .npz file, is one run for each.
    """
    named: dict[str, Run] = {}
    for index, (name, run) in enumerate(_labeled(runs), 1):
        name = name or "run"
        named[f"{name} ({index})" if name in named else name] = run
    if not named:
        raise ValueError("runs is empty. Pass at least one history, or a sweep's results.")
    return named


def _labeled(runs: Any) -> Iterator[tuple[str, Run]]:
    if isinstance(runs, History):
        yield from _each_seed(Run({}, runs))
    elif isinstance(getattr(runs, "history", None), History):
        yield from _each_seed(runs if isinstance(runs, Run) else _as_run(runs))
    elif isinstance(runs, Mapping):
        for key, member in runs.items():
            for label, run in _labeled(member):
                yield f"{key}: {label}" if label else str(key), run
    elif isinstance(runs, Iterable) and not isinstance(runs, str | bytes):
        listed = [pair for member in runs for pair in _labeled(member)]
        settings = [run.settings for _, run in listed]
        names = dict.fromkeys(name for each in settings for name in each)
        varied = [name for name in names if len({repr(each.get(name)) for each in settings}) > 1]
        for label, run in listed:
            differences = [
                f"{name}={run.settings[name]}" for name in varied if name in run.settings
            ]
            yield ", ".join([*differences, label] if label else differences), run
    else:
        raise ValueError(
            f"runs holds {runs!r:.60}. Pass a History, a sweep's results, or a list or dict of "
            "them. To read a file, use History.load."
        )


def _as_run(holder: Any) -> Run:
    return Run(getattr(holder, "settings", {}), holder.history)


def _each_seed(run: Run) -> Iterator[tuple[str, Run]]:
    history = run.history
    shapes = [history.shape(name) for name in STANDARD if name in history]
    seeds = next((shape[0] for shape in shapes if len(shape) == 1), None)
    if seeds is None:
        yield "", run
        return
    names = [*history.columns, *(name for name in history.aliases if name in STANDARD)]
    columns = {name: history[name] for name in names if name not in history.aliases.values()}
    stacked = {name for name in columns if history.shape(name) == (seeds,)}
    for seed in range(seeds):
        own = {name: v[:, seed] if name in stacked else v for name, v in columns.items()}
        # A seed that ended early is padded with NaN, or with nothing at all.
        has_values = ~np.isnan([own[name] for name in stacked]).all(0)
        rows = [
            {"step": history.steps[row], **{name: values[row] for name, values in own.items()}}
            for row in np.flatnonzero(has_values)
        ]
        yield f"run {seed}", replace(run, history=History(rows))
