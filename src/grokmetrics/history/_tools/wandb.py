"""Weights & Biases: a chart's export, and a run's history."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from grokmetrics.history import _names
from grokmetrics.history._table import Table


def runs_in(table: Table, renames: Mapping[str, str]) -> dict[str, Table]:
    """A chart's export has "run - metric" for each run shown. Renaming a column chooses one."""
    names = [*table.numbers]
    runs = dict.fromkeys(
        name.rpartition(_names.RUN_MARK)[0]
        for name in names
        if _names.RUN_MARK in name and name.endswith((f"{_names.RUN_MARK}_step", "__MIN"))
    )
    owners = {name: name.rpartition(_names.RUN_MARK)[0] for name in names}
    shared = {name: table.numbers[name] for name in names if owners[name] not in runs}
    has_steps, tables = _names.step_column(shared, renames) is not None, {}
    chosen = [run for run in runs if any(owners.get(name) == run for name in renames)]
    for run in chosen if len(chosen) == 1 else runs:
        own = {
            name if name in renames else name.removeprefix(run + _names.RUN_MARK): column
            for name, column in table.numbers.items()
            if owners[name] == run and not name.endswith(("__MIN", "__MAX"))
        }
        if has_steps:
            own.pop("_step", None)
        tables[run] = replace(table, numbers=shared | own, notes=[*table.notes])
    return tables or {"": table}


def join_steps(table: Table, step_name: str) -> None:
    """Each source that logs to a run names the step in its own way, and some name none."""
    numbers = table.numbers
    if not _is_a_history(table):
        return
    rows, steps = numbers[step_name]
    for name in _names.GLOBAL_STEPS:
        if name in numbers:
            rows, first = np.unique(np.concatenate([rows, numbers[name][0]]), return_index=True)
            steps = np.concatenate([steps, numbers[name][1]])[first]
    numbers[step_name] = rows, steps
    stray = []
    for name, (own, _) in list(numbers.items()):
        if not (has_a_step := np.isin(own, rows)).all():
            stray += [] if name.startswith("_") else [name]
            table.keep(name, has_a_step)
    table.note_left_out(
        stray,
        "some were logged with no step but W&B's own. To use that one, pass "
        "columns={'_step': 'step'}.",
    )


def keep_last_of_a_step(table: Table, step_name: str) -> None:
    """A run may log several times in a step. W&B's own counter repeats only in two joined runs."""
    counter = table.numbers["_step"][1] if "_step" in table.numbers else np.empty(0)
    if _is_a_history(table) and len(np.unique(counter)) == len(counter):
        for name in table.numbers.keys() - {step_name}:
            table.keep_last_of_each_step(name, step_name)


def _is_a_history(table: Table) -> bool:
    return "_timestamp" in table.numbers or "_runtime" in table.numbers
