"""From a log in any format to columns by step, with the standard names and units."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from grokmetrics._support import checks
from grokmetrics.history import _formats, _names, _percent, _quirks
from grokmetrics.history._cells import Cells, by_step
from grokmetrics.history._columns import Series, Steps, as_steps

Percent = bool | Collection[str] | None

_TRAINERS_OWN = ("loss", "eval_loss", "eval_accuracy")


class Alias(NamedTuple):
    """Another name's `column`, to be divided by `divisor`, unless its units are in `doubt`."""

    column: str
    divisor: float = 1
    doubt: str | None = None


def read(
    path: Path, renames: Mapping[str, str], percent: Percent
) -> tuple[Steps, dict[str, Series], dict[str, Alias]]:
    try:
        cells = _formats.read(path, renames)
        steps, found = _placed(cells, renames)
        names = _new_names(found, renames, cells)
        columns = {names[old]: series for old, series in found.items()}
        aliases = {old: Alias(new) for old, new in names.items() if old not in columns}
        aliases |= {standard: Alias(own) for own, standard in _standard(columns, cells).items()}
        labeled = {new for old, new in names.items() if "%" in old}
        done = {new for old, new in names.items() if old in cells.percent}
        _to_fractions(columns, aliases, percent, labeled, done)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from None
    return steps, columns, aliases


def _placed(cells: Cells, renames: Mapping[str, str]) -> tuple[Steps, dict[str, Series]]:
    """Gives each row its step, and leaves out the rows that are no step of the run."""
    columns = _quirks.one_wandb_run(cells.columns(), renames)
    step_name = _names.step_column([*columns, *cells.text], renames)
    for name, complaint in cells.text.items():
        # A column of text alone, such as a run's name or a date, is no measurement.
        if name in columns or name == step_name or _names.folded(name) in _names.STANDARD:
            raise ValueError(complaint)
    if step_name is None:
        if columns:
            raise _names.no_step_column(columns)
        return np.empty(0, np.int64), {}
    rows, numbers = columns.pop(step_name)
    if is_wandb := _quirks.is_wandb(columns):
        rows, numbers = _quirks.wandb_steps(columns, rows, numbers)
    steps = as_steps(numbers)
    _check_rows_without_a_step(columns, rows, cells, is_wandb)

    per_batch = _quirks.batch_counted(columns, rows, steps)
    _quirks.report_left_out(per_batch, "their steps count validation batches, not updates.")
    unwanted = [_quirks.summary_rows(columns, rows, steps)]
    unwanted += [columns.pop(name)[0] for name in per_batch]
    kept = ~np.isin(rows, np.concatenate(unwanted))
    is_one_run = cells.repeats_steps or (
        is_wandb and step_name != "_step" and _quirks.counts_up(columns)
    )
    return by_step(columns, rows[kept], steps[kept], last_wins=is_one_run)


def _check_rows_without_a_step(
    columns: Mapping[str, Series], rows: Steps, cells: Cells, is_wandb: bool
) -> None:
    """Settings and summaries have no step. Any other value without one would be lost."""
    stray = {name: at[~np.isin(at, rows)] for name, (at, _) in columns.items()}
    stray = {name: at for name, at in stray.items() if len(at)}
    if is_wandb:
        _quirks.report_left_out(
            [name for name in stray if not name.startswith("_")],
            "some were logged with no step but W&B's own. To use that one, pass "
            "columns={'_step': 'step'}.",
        )
        return
    for name, at in stray.items():
        if len(at) < len(columns[name][0]) or _names.meaning(name):
            raise ValueError(
                f'{cells.row_word} {at[0]} has a value of "{name}" but no step. Give it a whole '
                "number, or delete it."
            )


def _standard(columns: Mapping[str, Series], cells: Cells) -> dict[str, str]:
    """Own name to standard name. A curve is preferred to a score that was logged once."""
    curves = [name for name, (steps, _) in columns.items() if len(steps) > 1]
    chosen = {
        standard: own
        for names in (columns, curves)
        for own, standard in _names.standard_names(names, bare_is_train=cells.from_trainer).items()
    }
    return {own: standard for standard, own in chosen.items() if standard not in columns}


def _new_names(
    columns: Mapping[str, Series], renames: Mapping[str, str], cells: Cells
) -> dict[str, str]:
    """Each column's name: the user's choice, else its own with the standard spelling."""
    names = {name: name for name in columns}
    for own, standard in _standard(columns, cells).items():
        is_spelling = _names.folded(own) == standard
        if is_spelling or (cells.from_trainer and own in _TRAINERS_OWN):
            names[own] = own if standard in renames.values() else standard
    absent = {}
    for old, new in renames.items():
        matches = [name for name in columns if _names.folded(name) == _names.folded(old)]
        if old in columns or len(matches) == 1:
            names[old if old in columns else matches[0]] = new
        elif new != "step":
            absent[old] = new
    for old, new in absent.items():
        # One set of renames may serve the logs of several tools.
        if new not in names.values():
            raise ValueError(f"columns renames {old!r}, but the log has {checks.listing(columns)}.")
    taken: dict[str, str] = {}
    for old, new in names.items():
        if taken.setdefault(new, old) != old:
            raise ValueError(f"{taken[new]!r} and {old!r} would both be {new!r}. Rename one.")
    return names


def _to_fractions(
    columns: dict[str, Series],
    aliases: dict[str, Alias],
    percent: Percent,
    labeled: set[str],
    done: set[str],
) -> None:
    """Divides the columns that are in percent. Under its own name, an aliased one stays so."""
    source = {name: aliases.get(name, Alias(name)).column for name in _names.ACCURACIES}
    accuracies = {own: columns[own][1] for own in source.values() if own in columns}
    if percent is not None and not isinstance(percent, bool):
        for name in [percent] if isinstance(percent, str) else dict.fromkeys(percent):
            checks.one_of("Each of percent", name, [*columns, *aliases])
            if (own := aliases.get(name, Alias(name)).column) not in done:
                columns[own] = columns[own][0], columns[own][1] / 100
        return
    for name, own in source.items():
        if own not in accuracies or percent is False or (percent and own in done):
            continue
        try:
            divisor = 100 if percent else _percent.divisor(own, accuracies, labeled, done)
        except ValueError as error:
            if own == name:
                raise
            aliases[name] = Alias(own, doubt=str(error))  # the file is still good by its own names
            continue
        if own == name or percent:  # what only the argument says must survive saving
            columns[own] = columns[own][0], columns[own][1] / divisor
        else:
            aliases[name] = Alias(own, divisor)
