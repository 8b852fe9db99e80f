"""One adapter for each thing that a tool does oddly. Each knows its logs by what is in them."""

import numpy as np

from grokmetrics.history._table import Table
from grokmetrics.history._tools import lightning, splits, trainer, wandb

__all__ = ["adapt", "trainer", "wandb"]

_ADAPTERS = (
    splits.into_columns,
    wandb.join_steps,
    trainer.drop_summary,
    wandb.keep_last_of_a_step,
    lightning.drop_validation_batches,
    lightning.drop_lone_validation,
    lightning.keep_last_of_a_step,
)


def adapt(table: Table, step_name: str) -> None:
    """Edits the table until it holds the run, and nothing else."""
    if not (step_name == "step" and _has_one_row_for_each_step(table)):
        for adapter in _ADAPTERS:
            adapter(table, step_name)


def _has_one_row_for_each_step(table: Table) -> bool:
    """Our own logs do, and whatever their columns are called, they are taken as they are."""
    rows, steps = table.numbers["step"]
    is_whole = rows[-1] - rows[0] == len(rows) - 1 and all(
        rows[0] <= own[0] and own[-1] <= rows[-1] for own, _ in table.numbers.values()
    )
    return is_whole and not table.texts and bool((np.diff(steps) > 0).all())
