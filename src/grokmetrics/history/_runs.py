"""A run with its settings, and the one function that takes runs in every form."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from grokmetrics.history._history import History
from grokmetrics.history._names import RUN_MARK, STANDARD, meaning

_SEED_IN_A_NAME = re.compile(r"[\W_]*((?<![a-z])seed[\W_]?\d+|\brun \d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Run:
    """One finished run.

    Attributes:
        settings: Its keyword arguments. One whose name ends in "seed" tells seeds apart.
        history: Its rows.
        versions: Those of the software that it ran on.
        source: Which of several sweeps, logs or labeled groups it came from. Runs of different
            sources are never pooled. It is filled in wherever runs are passed.
    """

    settings: Mapping[str, Any]
    history: History
    versions: Mapping[str, str] = field(default_factory=dict, repr=False)
    source: str | None = field(default=None, repr=False, compare=False)


Runs = History | Run | Iterable["Runs"] | Mapping[Any, "Runs"]


def named_runs(runs: Runs) -> dict[str, Run]:
    """Each run by name, from a history, a run, a sweep's results, or lists and dicts of those.

    Runs without a name are named by the settings in which they differ. A history whose curves
    hold a value for each seed, as from an .npz file, is one run for each.
    """
    named: dict[str, Run] = {}
    for index, (name, run) in enumerate(_labeled(runs), 1):
        name = name or "run"
        named[f"{name} ({index})" if name in named else name] = replace(
            run, source=run.source or ""
        )
    if not named:
        raise ValueError("runs is empty. Pass at least one history, or a sweep's results.")
    return named


def is_seed(setting: str) -> bool:
    return bool(
        re.search(r"((^|[\W_])seeds?\d*|^repeat|^trial|^replicate)$", setting, re.IGNORECASE)
    )


def _labeled(runs: Any) -> Iterator[tuple[str, Run]]:
    if isinstance(runs, History):
        yield from _each_run(Run({}, runs))
    elif _is_one(runs):
        yield from _each_run(runs if isinstance(runs, Run) else _as_run(runs))
    elif isinstance(runs, Mapping):
        for key, member in runs.items():
            is_placed = isinstance(member, Run) and member.source is not None
            for label, run in _labeled(member):
                source = _SEED_IN_A_NAME.sub("", str(key)).strip(" ,_-")
                yield _joined(str(key), label), run if is_placed else _from(source, run)
    elif isinstance(runs, Iterable) and not isinstance(runs, str | bytes):
        listed = _in_a_list(list(runs))
        settings = [run.settings for _, run in listed]
        names = dict.fromkeys(name for each in settings for name in each)
        varied = [name for name in names if len({repr(each.get(name)) for each in settings}) > 1]
        for label, run in listed:
            own = [f"{n}={run.settings[n]}" for n in varied if n in run.settings]
            yield (
                label if any(each in label for each in own) else _joined(label, ", ".join(own)),
                run,
            )
    else:
        raise ValueError(
            f"runs holds {runs!r:.60}. Pass a History, a sweep's results, or a list or dict of "
            "them. To read a file, use History.load."
        )


def _is_one(member: Any) -> bool:
    return isinstance(member, History) or isinstance(getattr(member, "history", None), History)


def _in_a_list(members: list[Any]) -> list[tuple[str, Run]]:
    """Each collection in a list is a sweep of its own, and so is a seed that comes again."""
    is_nested = [not _is_one(each) and not isinstance(each, Mapping) for each in members]
    listed, seen, sweeps = [], Counter[str](), 0
    for member, is_a_sweep in zip(members, is_nested, strict=True):
        sweeps += is_a_sweep
        for label, run in _labeled(member):
            number = sweeps if is_a_sweep and sum(is_nested) > 1 else 0
            if _is_one(member) and run.source is None and any(map(is_seed, run.settings)):
                seen[key := repr(sorted(run.settings.items()))] += 1
                number = seen[key] if seen[key] > 1 else 0
            source = f"sweep {number}" if number else ""
            listed.append((_joined(source, label), _from(source, run) if number else run))
    return listed


def _from(source: str, run: Run) -> Run:
    return replace(run, source=_joined(source, run.source or ""))


def _joined(outer: str, inner: str) -> str:
    return ": ".join(filter(None, [outer, inner]))


def _as_run(holder: Any) -> Run:
    return Run(getattr(holder, "settings", {}), holder.history)


def _each_run(run: Run) -> Iterator[tuple[str, Run]]:
    """A history whose columns are named "run - name", as W&B's exports are, holds several runs."""
    history, by_run = run.history, dict[str, dict[str, str]]()
    for column in history.columns:
        owner, _, name = column.rpartition(RUN_MARK)
        by_run.setdefault(owner, {})[column] = name
    if (
        "" in by_run
        or len(by_run) < 2
        or not all(any(map(meaning, n.values())) for n in by_run.values())
    ):
        yield from _each_seed(run)
        return
    for owner, names in by_run.items():
        rows = (
            {"step": row["step"]} | {names[n]: row[n] for n in names if n in row} for row in history
        )
        own = History(row for row in rows if len(row) > 1)
        yield owner, _from(_SEED_IN_A_NAME.sub("", owner), replace(run, history=own))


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
        has_values = ~np.isnan(np.stack([own[name] for name in stacked])).all(0)
        rows = [
            {"step": history.steps[row], **{name: values[row] for name, values in own.items()}}
            for row in np.flatnonzero(has_values)
        ]
        yield f"run {seed}", replace(run, history=History(rows))
