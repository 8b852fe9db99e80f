"""Lightning, in its CSV files and through any other logger."""

import numpy as np

from grokmetrics.history import _names
from grokmetrics.history._table import Table


def drop_validation_batches(table: Table, step_name: str) -> None:
    """Validation metrics with on_step=True have a "step" that counts validation batches.

    Those are the rows that Lightning leaves without an epoch, and numbers from 0.
    """
    rows, steps = table.numbers[step_name]
    if "epoch" not in table.numbers or len(table.numbers["epoch"][0]) >= len(rows):
        return
    stamped = np.isin(rows, table.numbers["epoch"][0])
    last_update, found = steps[stamped].max(initial=0) + 1, []
    for name, (at, _) in table.numbers.items():
        own, is_held_out = np.isin(rows, at), _names.split_of(name) == "test"
        counts = np.array_equal(steps[own], np.arange(own.sum())) and not stamped[own].all()
        is_validation = is_held_out or own.sum() > last_update + 1
        is_named_so = name.endswith("_step") and is_held_out
        if name != step_name and is_validation and (counts or is_named_so):
            found.append(name)
    table.note_left_out(found, "their steps count validation batches, not updates.")
    if found:
        table.drop_rows(np.concatenate([table.numbers[name][0] for name in found]))


def drop_lone_validation(table: Table, step_name: str) -> None:
    """A new Trainer that only validates or tests stamps the trained model's scores with step 0."""
    rows, steps = table.numbers[step_name]
    end = len(np.trim_zeros(steps, "b"))
    if not (
        0 < end < len(steps) and steps[end - 1] > steps[0] and steps[end - 1] >= steps.max() - 1
    ):
        return
    names = [
        name
        for name, (own, _) in table.numbers.items()
        if own[-1] >= rows[end] and name not in (step_name, "epoch", "hp_metric")
    ]
    if names and all(_names.split_of(name) == "test" for name in names):
        table.note_left_out(names, "after the run's end, they are logged once more at step 0.")
        table.drop_rows(rows[end:])


def keep_last_of_a_step(table: Table, step_name: str) -> None:
    """Lightning may validate twice at one step, and stamps the last of an epoch with two epochs.

    Its training and validation metrics are in separate rows, unlike those of several seeds.
    """
    step_column = table.numbers[step_name]
    if "epoch" not in table.numbers or step_name == "epoch":
        return
    for name, (rows, _) in list(table.numbers.items()):
        if name == "epoch" or len(rows) < len(step_column[0]):
            table.keep_last_of_each_step(name, step_name)
