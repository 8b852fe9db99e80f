"""From a log in any format to columns by step, with the standard names and units."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from grokmetrics._support import checks
from grokmetrics.history import _formats, _names, _tools
from grokmetrics.history._aliases import Alias, standard_sources, with_units
from grokmetrics.history._by_step import Columns, by_step
from grokmetrics.history._columns import Steps
from grokmetrics.history._table import Table

Percent = bool | Collection[str] | None


class Contents(NamedTuple):
    steps: Steps
    columns: Columns
    aliases: dict[str, Alias]
    notes: list[str]


def read(path: Path, renames: Mapping[str, str], percent: Percent) -> Contents:
    try:
        runs = _tools.wandb.runs_in(_formats.read(path, renames), renames)
        if len(runs) == 1:
            return _contents(runs.popitem()[1], renames, percent)
        return _side_by_side({name: _contents(each, {}, percent) for name, each in runs.items()})
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from None
    except RecursionError:
        raise ValueError(f"{path}: Its JSON is nested too deeply to be a log.") from None


def _contents(table: Table, renames: Mapping[str, str], percent: Percent) -> Contents:
    step_name = _step_column(table, renames)
    if step_name is None:
        return Contents(np.empty(0, np.int64), {}, {}, [])
    _tools.adapt(table, step_name)
    _check_rows_without_a_step(table, step_name)
    steps, found = by_step(table, step_name, may_have_resumed=True)

    # A header that writes "STEP" or "Step" has the standard names in that case too.
    is_respelled = step_name != "step" and _names.folded(step_name) == "step"
    renames = {table.aliases.get(old, old): new for old, new in renames.items()}
    names = _new_names(found, renames, is_respelled=is_respelled)
    columns = {names[old]: series for old, series in found.items()}
    aliases = {old: Alias(new) for old, new in names.items() if old not in columns}
    aliases |= {old: Alias(names.get(new, new)) for old, new in table.aliases.items()}
    labeled = {new for old, new in names.items() if "%" in old}
    divided = {new for old, new in names.items() if old in table.percent}
    aliases |= _in_fractions(columns, aliases, percent, labeled, divided)
    return Contents(steps, columns, aliases, table.notes)


def _step_column(table: Table, renames: Mapping[str, str]) -> str | None:
    """Its name. Without one, the epochs or the rows are counted, and a note says so."""
    step_name = _names.step_column([*table.numbers, *table.texts], renames)
    for name, (rows, cells) in table.texts.items():
        # A column of text alone, such as a run's name or a date, is no measurement.
        if name in table.numbers or name == step_name or _names.folded(name) in _names.STANDARD:
            place = "for its step" if name == step_name else f'under "{name}"'
            raise ValueError(
                f"{table.row_word} {rows[0]} has {cells[0]!r:.80} {place}, which is not a number "
                "as the rest of the file writes them. Correct it, or delete it."
            )
    if step_name is not None or not table.numbers:
        return step_name
    if "step" not in renames.values():
        if (epoch := _names.epoch_column(table.numbers)) is not None:
            table.notes.append(f'The log has no step, so its "{epoch}" stands for that.')
            return epoch
        if any(map(_names.meaning, table.numbers)) and not _has_a_counter(table):
            rows = np.unique(np.concatenate([rows for rows, _ in table.numbers.values()]))
            table.numbers["row"] = rows, np.arange(len(rows), dtype=np.float64)
            table.notes.append("The log has no step, so each row's index, from 0, stands for that.")
            return "row"
    raise _names.no_step_column(table.numbers)


def _has_a_counter(table: Table) -> bool:
    """Whether a column could be the step under a name that is not known."""
    return any(
        values.ndim == 1 and (values % 1 == 0).all() and values[-1] > values[0]
        for name, (_, values) in table.numbers.items()
        if _names.meaning(name) is None and np.isfinite(values).all()
    )


def _check_rows_without_a_step(table: Table, step_name: str) -> None:
    """Settings and summaries have no step. Any other value without one would be lost."""
    with_a_step = table.numbers[step_name][0]
    for name, (rows, _) in table.numbers.items():
        stray = rows[:0] if np.array_equal(rows, with_a_step) else rows[~np.isin(rows, with_a_step)]
        if len(stray) and (len(stray) < len(rows) or _names.meaning(name)):
            raise ValueError(
                f'{table.row_word} {stray[0]} has a value of "{name}" but no step. Give it a whole '
                "number, or delete it."
            )


def _new_names(
    columns: Columns, renames: Mapping[str, str], *, is_respelled: bool
) -> dict[str, str]:
    """Each column's name: the user's choice, or else its own."""
    names = {name: name for name in columns}
    for standard, own in _sources(columns).items() if is_respelled else ():
        if _names.folded(own) == standard and standard not in renames.values():
            names[own] = standard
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


def _sources(columns: Columns) -> dict[str, str]:
    return standard_sources({name: len(steps) for name, (steps, _) in columns.items()})


def _in_fractions(
    columns: Columns,
    aliases: Mapping[str, Alias],
    percent: Percent,
    labeled: set[str],
    divided: set[str],
) -> dict[str, Alias]:
    """The standard names' aliases. Percent stays under a name of the file's own, unless stated."""
    sources = _sources(columns)
    found = {standard: Alias(own) for standard, own in sources.items()}
    if percent is None:
        found = with_units(sources, lambda name: columns[name][1], labeled, divided)
        for alias in (alias for name, alias in found.items() if name in columns and alias.doubt):
            raise ValueError(alias.doubt)
        to_divide = [name for name, alias in found.items() if name in columns and alias.divisor > 1]
    elif isinstance(percent, bool):
        to_divide = [sources[name] for name in _names.ACCURACIES if percent and name in sources]
    else:
        known = {name: Alias(name) for name in columns} | {**aliases, **found}
        for name in (stated := [percent] if isinstance(percent, str) else percent):
            checks.one_of("Each of percent", name, known)
        to_divide = [known[name].column for name in stated]
    for name in set(to_divide) - divided:
        columns[name] = columns[name][0], columns[name][1] / 100
    return {name: alias for name, alias in found.items() if name not in columns}


def _side_by_side(runs: Mapping[str, Contents]) -> Contents:
    """Several runs as the columns "run - name" of one history."""
    columns = {
        f"{run}{_names.RUN_MARK}{name}": series
        for run, each in runs.items()
        for name, series in each.columns.items()
    }
    steps = np.unique(np.concatenate([each.steps for each in runs.values()]))
    notes = dict.fromkeys(note for each in runs.values() for note in each.notes)
    return Contents(steps, columns, {}, [*notes, f"It holds the runs {checks.listing(runs)}."])
