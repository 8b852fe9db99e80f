"""Times to generalize, against a sweep's settings."""

import itertools
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from grokmetrics._support import checks
from grokmetrics._support.labels import legible
from grokmetrics._support.palette import COLORS
from grokmetrics.analysis.internal import cells, sort_key
from grokmetrics.criterion import Criterion, criterion_of
from grokmetrics.history import Runs, named_runs
from grokmetrics.plot._style import add_legend, as_text, in_words, styled_axes

_LABEL = "step of generalization"


def time_to_grok(
    runs: Runs,
    setting: str,
    *,
    criterion: Criterion | None = None,
    threshold: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The step of generalization against a setting, with the Kaplan-Meier median over seeds.

    A run that ended first is an open triangle at its last step, or at its budget if it was given
    up: its time lies somewhere above. Runs that differ in any other setting get a line of their
    own. `threshold` is short for a criterion.

    Returns:
        The axes.

    Examples:
        >>> from grokmetrics import History, Run
        >>> run = History([{"step": 900, "train_accuracy": 1, "test_accuracy": 1}])
        >>> time_to_grok([Run({"decay": 1}, run)], "decay").get_xlabel()
        'decay'
    """
    slices = cells(named_runs(runs).values(), [setting], criterion_of(criterion, threshold))
    ax = styled_axes(ax, in_words(setting), _LABEL)
    is_numeric = all(isinstance(v, int | float) for each in slices.values() for (v,) in each)
    censored = []
    for (label, groups), color in zip(slices.items(), itertools.cycle(COLORS)):
        places = [value if is_numeric else as_text(value) for (value,) in groups]
        medians = np.array([cell.median for cell in groups.values()], float)
        # Nothing lies between two categories, so no line joins them.
        style: dict[str, Any] = {"lw": 1} if is_numeric else {"ls": "none", "marker": "_", "ms": 18}
        ax.plot(places, medians, color=color, label=as_text(label or "median"), **style)
        marks = [
            (x, t) for x, cell in zip(places, groups.values(), strict=True) for t in cell.times
        ]
        censored += [(x, t.censored_at, color) for x, t in marks if t.generalized is None]
        if finished := [(x, t.generalized) for x, t in marks if t.generalized is not None]:
            ax.scatter([x for x, _ in finished], [y for _, y in finished], s=16, color=color)
    if censored:
        xs, ys, colors = zip(*censored, strict=True)
        ax.plot(xs, ys, "^", color="gray", mfc="none", label="not by then")
        ax.scatter(xs, ys, marker="^", facecolors="none", edgecolors=colors, zorder=3)
    ax.set_yscale("log")
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5), numticks=12))
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.yaxis.set_minor_formatter(NullFormatter())
    add_legend(ax)
    return ax


def phase_diagram(
    runs: Runs,
    x: str,
    y: str,
    *,
    criterion: Criterion | None = None,
    threshold: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A cell for each pair of settings, colored and labeled by the median time to generalize.

    Where the median was not reached, a cell says "partial" if most runs are over halfway there,
    "memo." if most only memorized, and else "no fit". If a run was given up, the cell
    adds the step at which that held. `threshold` is short for a criterion.

    Returns:
        The axes.

    Raises:
        ValueError: If runs of one cell differ in more than their seed.

    Examples:
        >>> from grokmetrics import History, Run
        >>> run = History([{"step": 900, "train_accuracy": 1, "test_accuracy": 0}])
        >>> phase_diagram([Run({"a": 1, "b": 2}, run)], "a", "b").texts[0].get_text()
        'memo.'
    """
    slices = cells(named_runs(runs).values(), [x, y], criterion_of(criterion, threshold))
    if len(slices) > 1:
        raise ValueError(
            f"runs also differ in other settings, {checks.listing(slices, 4)}, which one diagram "
            "would pool. Choose one with results.where(...)."
        )
    (groups,) = slices.values()
    xs, ys = (sorted({key[axis] for key in groups}, key=sort_key) for axis in (0, 1))
    ax = styled_axes(ax, in_words(x), in_words(y))
    medians = {key: cell.median for key, cell in groups.items()}
    grid = np.array([[medians.get((a, b)) for a in xs] for b in ys], float).clip(1)
    known = grid[~np.isnan(grid)]
    norm = LogNorm(known.min(), known.max() * 1.001) if known.size else LogNorm(1, 10)
    colors = plt.get_cmap("viridis_r").with_extremes(bad="#ececec")
    mesh = ax.pcolormesh(grid, cmap=colors, norm=norm, edgecolors="white", lw=1)
    for (a, b), (_, median, label) in groups.items():
        color = "white" if median and norm(median) > 0.5 else "black"
        place = xs.index(a) + 0.5, ys.index(b) + 0.5
        ax.text(*place, label, color=color, ha="center", va="center", fontsize="x-small")
    ax.set_xticks(np.arange(len(xs)) + 0.5, map(as_text, legible(xs)))
    ax.set_yticks(np.arange(len(ys)) + 0.5, map(as_text, legible(ys)))
    if known.size:
        bar, ends = ax.figure.colorbar(mesh, ax=ax, label=_LABEL), [known.min(), known.max()]
        bar.set_ticks(ends, labels=[f"{end:,.0f}" for end in ends])
        bar.ax.yaxis.set_minor_formatter(NullFormatter())
    return ax
