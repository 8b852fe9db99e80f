"""Logs with one row for each split, as in step,split,acc."""

import numpy as np

from grokmetrics._support import checks
from grokmetrics.history import _names
from grokmetrics.history._table import Table


def into_columns(table: Table, step_name: str) -> None:
    """The "acc" of the rows whose split is "val" becomes "val_acc"."""
    for column, (rows, cells) in table.texts.items():
        spelled = {cell: "_".join(_names.words(cell)) for cell in dict.fromkeys(cells)}
        splits = dict.fromkeys(spelled.values())
        unknown = [each for each in splits if "_" in each or not _names.split_of(each)]
        if len(splits) - len(unknown) < max(2, len(unknown)):
            continue
        if unknown:
            names = checks.listing(unknown)
            table.notes.append(f'The rows whose "{column}" is {names} have columns of their own.')
        labels = np.array([spelled[cell] for cell in cells])
        for name, (own, values) in list(table.numbers.items()):
            if name in (step_name, _names.epoch_column([name])) or _names.split_of(name):
                continue
            for split in splits:
                if (is_of_split := np.isin(own, rows[labels == split])).any():
                    table.numbers[f"{split}_{name}"] = own[is_of_split], values[is_of_split]
                    table.percent |= {f"{split}_{name}"} if name in table.percent else set()
            table.keep(name, ~np.isin(own, rows))
        return
