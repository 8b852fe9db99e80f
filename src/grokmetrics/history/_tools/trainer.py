"""The Hugging Face Trainer."""

import numpy as np

from grokmetrics.history._table import Table

SUMMARY_MARKS = ("total_flos", "train/total_flos", "train/train_runtime")

_NAMES = {"loss": "train_loss", "eval_loss": "test_loss", "eval_accuracy": "test_accuracy"}


def tidy_state(table: Table) -> None:
    """For the log in trainer_state.json, whose bare "loss" is the training loss."""
    if "step" in table.numbers:
        drop_summary(table, "step")
    names = {old: new for old, new in _NAMES.items() if new not in table.numbers}
    table.aliases = {old: new for old, new in names.items() if old in table.numbers}
    table.rename(names)


def drop_summary(table: Table, step_name: str) -> None:
    """Its loss is the mean over the run, and a later evaluation may be of the best model."""
    rows, steps = table.numbers[step_name]
    stretch = np.cumsum(np.diff(steps, prepend=-1) != 0)  # rows in a row that share a step
    is_closing = np.zeros(len(rows), bool)
    for name in table.numbers.keys() & set(SUMMARY_MARKS):
        for mark in np.flatnonzero(np.isin(rows, table.numbers[name][0])):
            is_closing[mark : np.searchsorted(stretch, stretch[mark], side="right")] = True
    if not is_closing.all():
        table.drop_rows(rows[is_closing])
