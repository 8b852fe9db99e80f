"""From rows to one value for each step, with the one rule for a run that was resumed."""

from collections.abc import Mapping

import numpy as np

from grokmetrics._support import checks
from grokmetrics.history._columns import Floats, Series, Steps, as_steps
from grokmetrics.history._table import Table, steps_at

Columns = dict[str, Series]


def by_step(table: Table, step_name: str, *, may_have_resumed: bool) -> tuple[Steps, Columns]:
    """Every step, and each column with one value for a step. Rows without a step are left out.

    Where a log goes back and repeats steps, its later rows replace those that the run abandoned.
    One that goes back to its very beginning holds another run, and is refused.
    """
    step_column, columns = table.numbers[step_name], {}
    steps = as_steps(step_column[1])
    for name, (rows, values) in table.numbers.items():
        at = steps_at(rows, step_column).astype(np.int64)
        if name != step_name and (at >= 0).any():
            columns[name] = (at, values) if at.min() >= 0 else (at[at >= 0], values[at >= 0])
    unordered = {name: each for name, each in columns.items() if not _rises(each[0])}
    conflicts = {
        name: conflict for name, each in unordered.items() if (conflict := _conflict(name, *each))
    }
    if conflicts:
        repeating = {name: at for name, (at, _) in unordered.items() if not _rises(np.sort(at))}
        if not may_have_resumed or _starts_over(repeating, int(steps.min())):
            by = f", or call each split in {checks.listing(table.texts)} train, val or test"
            raise ValueError(
                f"{next(iter(conflicts.values()))} A history is one run, so keep each run's rows "
                f"apart{by if table.texts else ''}."
            )
        resumed_at = min(int(_returns(at).min()) for at in repeating.values())
        table.notes.append(
            f"The log goes back to step {resumed_at:,}, as a resumed run's does. Its later rows "
            "replace the earlier ones."
        )
        abandoned = []
        for name, at in repeating.items():
            is_kept = at < _lowest_after(at)
            unordered[name] = at[is_kept], unordered[name][1][is_kept]
            abandoned.append(at[~is_kept])
        in_use = np.concatenate([at for at, _ in (columns | unordered).values()])
        steps = steps[np.isin(steps, in_use) | ~np.isin(steps, np.concatenate(abandoned))]
    for name, (at, values) in unordered.items():
        distinct, first = np.unique(at, return_index=True)
        columns[name] = distinct, values[first]
    ordered = np.sort(steps, kind="stable")
    return ordered[np.diff(ordered, prepend=-1) > 0], columns


def _rises(steps: Steps) -> bool:
    return bool((steps[1:] > steps[:-1]).all())


def _returns(steps: Steps) -> Steps:
    """The steps to which a column goes back."""
    return np.extract(steps[1:] <= steps[:-1], steps[1:])


def _lowest_after(steps: Steps) -> Steps:
    return np.append(np.minimum.accumulate(steps[::-1])[::-1][1:], steps[-1] + 1)


def _conflict(name: str, steps: Steps, values: Floats) -> str | None:
    """A sentence on the first step that has two different values, if there is one."""
    order = np.argsort(steps, kind="stable")
    steps, values = steps[order], values[order]
    repeats = np.flatnonzero(steps[1:] == steps[:-1])
    same = np.isclose(values[repeats], values[repeats + 1], rtol=0, atol=0, equal_nan=True)
    if same.all():
        return None
    index = repeats[np.argwhere(~same)[0, 0]]
    return (
        f'Step {steps[index]} has two values of "{name}": {values[index]} and {values[index + 1]}.'
    )


def _starts_over(repeating: Mapping[str, Steps], first_step: int) -> bool:
    """Whether every column goes back to its own beginning, as in a second run or another seed.

    One late score that is logged twice is no second run.
    """
    repeats_its_first = all((at == at.min()).sum() > 1 for at in repeating.values())
    return repeats_its_first and any(
        at.min() == first_step or at.max() > at.min() for at in repeating.values()
    )
