"""Logs with one row for each split, as in step,split,acc."""

import numpy as np

from grokmetrics.history import _names
from grokmetrics.history._table import Table


def into_columns(table: Table, step_name: str) -> None:
    """The "acc" of the rows whose split is "val" becomes "val_acc"."""
    for rows, cells in table.texts.values():
        splits = dict.fromkeys(cell.strip() for cell in dict.fromkeys(cells))
        known = [each for each in splits if _names.split_of(each) and len(each.split()) == 1]
        if len(known) < 2 or len(known) < len(splits) / 2:
            continue
        labels = np.array([cell.strip() for cell in cells])
        for name, (own, values) in list(table.numbers.items()):
            if name in (step_name, _names.epoch_column([name])) or _names.split_of(name):
                continue
            for split in splits:
                if (is_of_split := np.isin(own, rows[labels == split])).any():
                    table.numbers[f"{split}_{name}"] = own[is_of_split], values[is_of_split]
                    table.percent |= {f"{split}_{name}"} if name in table.percent else set()
            table.keep(name, ~np.isin(own, rows))
        return
