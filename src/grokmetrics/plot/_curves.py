"""Columns against the step."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from grokmetrics import analysis
from grokmetrics._support.palette import COLORS
from grokmetrics.criterion import criterion_of, margin_goal
from grokmetrics.history import Floats, History, Run, Runs, Steps, band, conditions, named_runs
from grokmetrics.plot._style import (
    GRAY,
    UNLISTED,
    add_legend,
    as_text,
    in_words,
    label_steps,
    line_style,
    styled_axes,
)

_NAMED_ENTRIES = 6


def history(
    runs: Runs,
    columns: Sequence[str] = ("train_accuracy", "test_accuracy"),
    *,
    log_steps: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Columns against the step. Several seeds give their median, in a band over their range.

    Runs that differ in more than their seed get curves of their own. A column of arrays, such as
    a spectrum, gets a line for each entry, and the six that end largest are named.

    Returns:
        The axes.

    Examples:
        >>> from grokmetrics import History, Run
        >>> run = History([{"step": 0, "weight_norm": 88}, {"step": 100, "weight_norm": 80}])
        >>> history(run, ["weight_norm"]).get_ylabel()
        'weight norm'
    """
    names = [columns] if isinstance(columns, str) else columns
    curves = [
        (": ".join(filter(None, [label, in_words(name)])), seeds, name)
        for label, seeds in conditions(runs).items()
        for name in names
    ]
    return _curves(curves, log_steps, ax)


def compare(
    runs: Runs,
    column: str = "test_accuracy",
    *,
    log_steps: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """One column for several labeled runs. A label's seeds give their median and range.

    Returns:
        The axes.

    Examples:
        >>> from grokmetrics import History, Run
        >>> run = History([{"step": 0, "test_accuracy": 0}, {"step": 100, "test_accuracy": 1}])
        >>> len(compare({"one seed": run, "a band": [run, run]}).lines)
        2
    """
    if not isinstance(runs, Mapping):
        runs = named_runs(runs)
    curves = [
        (f"{name}: {label}" if label else str(name), seeds, column)
        for name, each in runs.items()
        for label, seeds in conditions(each).items()
    ]
    return _curves(curves, log_steps, ax)


def forecast(
    history: History,
    *,
    at: int | None = None,
    like: Runs | None = None,
    criterion: analysis.Criterion | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The margin score's climb, or else the test score, with the forecast and its 80% interval.

    Args:
        history: The run.
        at: Forecast from this step, and draw in gray what came after. By default, from the last.
        like: As for `grokmetrics.forecast`, like `criterion`.
        criterion: What generalized means.
        ax: The axes to draw on.

    Returns:
        The axes.

    Examples:
        >>> run = History({"step": s, "test_accuracy": s / 20} for s in range(10))
        >>> forecast(run).get_ylabel()
        'test accuracy'
    """
    seen, rule = history if at is None else history.until(at), criterion_of(criterion)
    times = analysis.grokking_times(history, criterion=rule)
    test, found = rule.curves(history)[1], analysis.forecast(seen, like=like, criterion=rule)
    column = "test_margin_score" if "test_margin_score" in history or test is None else test.name
    ax = _curves([("so far", [Run({}, seen)], column)], False, ax)
    if len(seen) < len(history):
        ax.plot(*history.series(column), color="#b0b0b0", lw=1.2, zorder=1, label="what followed")
    if test is not None and (test.name == column or test.is_accuracy):
        goal = test.goal if test.name == column else margin_goal(test.goal)
        ax.axhline(goal, color="black", ls=":", lw=0.8, zorder=0, label="goal")
    if found.step is not None and found.low is not None and found.high is not None:
        ax.axvspan(found.low, found.high, color=COLORS[1], alpha=0.12, lw=0)
        label = f"forecast: {found.step:,} ({found.low:,} to {found.high:,})"
        if found.low < found.high:
            ax.axvline(found.step, color=COLORS[1], ls="--", lw=1.2, label=label)
    if times.generalized is not None:
        height = np.interp(times.generalized, *history.series(column))
        ax.plot(
            times.generalized,
            height,
            "*",
            color="black",
            ms=9,
            label=f"generalized: {times.generalized:,}",
        )
    add_legend(ax)
    return ax


def _curves(curves: list[tuple[str, list[Run], str]], log_steps: bool, ax: Axes | None) -> Axes:
    columns = {column for *_, column in curves}
    kinds = {column.rpartition("_")[2] for column in columns}
    label = next(iter(columns if len(columns) == 1 else kinds if len(kinds) == 1 else [""]))
    ax = styled_axes(ax, "step", in_words(label))
    styles = map(line_style, itertools.count())
    for label, runs, column in curves:
        series = [run.history.series(column) for run in runs]
        if any(values.ndim != 1 for _, values in series):
            _entries(label, series, styles, ax)
            continue
        (steps, low, median, high), style = band(runs, column), next(styles)
        ax.plot(steps, median, label=as_text(label), **style)
        if len(runs) > 1:
            ax.fill_between(steps, low, high, color=style["color"], alpha=0.2, lw=0)
    if kinds == {"loss"}:
        ax.set_yscale("log", nonpositive="mask")
    if kinds == {"accuracy"} and ax.dataLim.y1 <= 1:
        ax.set_ylim(-0.03, 1.03)
    label_steps(ax, log_steps)
    if len(curves) > 1 or any(run.history.shape(name) for _, runs, name in curves for run in runs):
        add_legend(ax)
    return ax


def _entries(
    label: str, series: list[tuple[Steps, Floats]], styles: Iterator[dict[str, Any]], ax: Axes
) -> None:
    """A line for each entry of an array. Those that end largest are named, and the rest gray."""
    (steps, values), *others = series
    if values.ndim != 2 or others:
        raise ValueError(
            f"{label!r} holds arrays of shape {values.shape[1:]}, in {len(series)} runs. Pass one "
            "run, since entries differ between seeds, and a column with one axis."
        )
    order = np.argsort(-np.nan_to_num(values[-1], nan=-np.inf), kind="stable")
    ax.plot(steps, values[:, order[_NAMED_ENTRIES:]], color=GRAY, lw=0.7, label=UNLISTED)
    for entry in order[:_NAMED_ENTRIES]:
        ax.plot(steps, values[:, entry], label=as_text(f"{label} {entry}"), **next(styles))
