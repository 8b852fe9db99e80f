"""Columns against the step."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from grokmetrics import analysis
from grokmetrics._support.palette import COLORS
from grokmetrics.criterion import criterion_of, margin_goal
from grokmetrics.history import History, Run, Runs, conditions, named_runs
from grokmetrics.plot._style import add_legend, as_text, in_words, styled_axes

_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)), (0, (2, 3)))


def history(
    runs: Runs,
    columns: Sequence[str] = ("train_accuracy", "test_accuracy"),
    *,
    log_steps: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Columns against the step. Several seeds give their median, in a band over their range.

    Runs that differ in more than their seed get curves of their own.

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
    styles = zip(itertools.cycle(COLORS), itertools.cycle(_DASHES))
    for (label, runs, column), (color, dashes) in zip(curves, styles, strict=False):
        series = [run.history.series(column) for run in runs]
        if any(values.ndim != 1 for _, values in series):
            raise ValueError(f"{column!r} holds arrays. Plot a column of numbers.")
        steps = np.unique(np.concatenate([at for at, _ in series]))
        # Only where every seed has data, so that an early end cannot bend the median.
        steps = steps[
            (steps >= max(at[0] for at, _ in series)) & (steps <= min(at[-1] for at, _ in series))
        ]
        seeds = np.array([np.interp(steps, *each) for each in series])
        ax.plot(steps, np.median(seeds, 0), color=color, ls=dashes, lw=1.5, label=as_text(label))
        if len(seeds) > 1:
            ax.fill_between(steps, seeds.min(0), seeds.max(0), color=color, alpha=0.2, lw=0)
    if kinds == {"loss"}:
        ax.set_yscale("log", nonpositive="mask")
    if kinds == {"accuracy"} and ax.dataLim.y1 <= 1:
        ax.set_ylim(-0.03, 1.03)
    if log_steps:
        ax.set_xscale("log", nonpositive="mask")
    else:
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    if len(curves) > 1:
        add_legend(ax)
    return ax
