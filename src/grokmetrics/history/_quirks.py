"""What W&B, Lightning and the Trainer put in a log that is not the run, in any file format."""

import logging
from collections.abc import Mapping

import numpy as np

from grokmetrics._support import checks
from grokmetrics.history import _names
from grokmetrics.history._columns import Floats, Series, Steps

SUMMARY_MARKS = ("total_flos", "train/total_flos", "train/train_runtime")

Columns = dict[str, Series]  # by row number


def is_wandb(columns: Columns) -> bool:
    return "_timestamp" in columns or "_runtime" in columns


def counts_up(columns: Columns) -> bool:
    """Whether W&B's own counter never repeats, as it would in two runs that were joined."""
    counter = columns["_step"][1] if "_step" in columns else np.empty(0)
    return len(np.unique(counter)) == len(counter)


def one_wandb_run(columns: Columns, renames: Mapping[str, str]) -> Columns:
    """A chart's export has "run - metric" beside its __MIN and __MAX, for each run shown."""
    metrics = [name for name in columns if f"{name}__MIN" in columns and " - " in name]
    runs = {name.rpartition(" - ")[0] for name in metrics}
    if len(runs) > 1:
        runs = {name.rpartition(" - ")[0] for name in metrics if name in renames}
        if len(runs) != 1:
            raise ValueError(
                f"This export holds several runs: {checks.listing(metrics)}. Choose one by "
                f"renaming its columns, as in columns={{{metrics[0]!r}: 'test_accuracy'}}."
            )
    exported = {f"{name}{end}" for name in metrics for end in ("", "__MIN", "__MAX")}
    kept = {name: column for name, column in columns.items() if name not in exported}
    for name in metrics:
        run, _, metric = name.rpartition(" - ")
        if run in runs and metric != "_step":
            kept[name if name in renames else metric] = columns[name]
    return kept


def wandb_steps(columns: Columns, rows: Steps, steps: Floats) -> Series:
    """Each source that logs to a W&B run names the step in its own way. This takes them all."""
    for name in _names.GLOBAL_STEPS:
        if name in columns:
            rows, first = np.unique(np.concatenate([rows, columns[name][0]]), return_index=True)
            steps = np.concatenate([steps, columns[name][1]])[first]
    return rows, steps


def summary_rows(columns: Columns, rows: Steps, steps: Steps) -> Steps:
    """The Trainer's closing summary, and what follows it at that step.

    The summary's loss is the mean over the run, and a later evaluation may be of the best model.
    """
    stretch = np.cumsum(np.diff(steps, prepend=-1) != 0)  # rows in a row that share a step
    closing = np.zeros(len(rows), bool)
    for name in columns.keys() & set(SUMMARY_MARKS):
        for mark in np.flatnonzero(np.isin(rows, columns[name][0])):
            closing[mark : np.searchsorted(stretch, stretch[mark], side="right")] = True
    return rows[closing]


def batch_counted(columns: Columns, rows: Steps, steps: Steps) -> list[str]:
    """Lightning's validation metrics with on_step=True, whose "step" counts validation batches.

    Those are the rows that it leaves without an epoch, and numbers from 0.
    """
    if "epoch" not in columns:
        return []
    stamped = np.isin(rows, columns["epoch"][0])
    if stamped.all():
        return []
    last_update, found = steps[stamped].max(initial=0) + 1, []
    for name, (at, _) in columns.items():
        own = np.isin(rows, at)
        counts = np.array_equal(steps[own], np.arange(own.sum())) and not stamped[own].all()
        is_validation = _names.is_held_out(name) or own.sum() > last_update + 1
        if is_validation and (counts or (name.endswith("_step") and _names.is_held_out(name))):
            found.append(name)
    return found


def report_left_out(names: list[str], reason: str) -> None:
    if names:
        logging.getLogger("grokmetrics").warning("Left out %s: %s", checks.listing(names), reason)
