"""Times to generalize, against a sweep's settings."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.ticker import NullFormatter

from grokmetrics._support import checks
from grokmetrics._support.palette import COLORS
from grokmetrics.analysis import GrokkingTimes, grokking_times, summarize_times
from grokmetrics.history import Runs, named_runs
from grokmetrics.plot._style import add_legend, as_text, in_words, sort_key, styled_axes


def time_to_grok(
    runs: Runs, setting: str, *, threshold: float = 0.95, ax: Axes | None = None
) -> Axes:
    """The step of generalisation against a setting, with the Kaplan-Meier median over seeds.

    A run that ended first is an open triangle at its last step: its time lies somewhere above.

    Examples:
        >>> from grokmetrics import History, Run
        >>> run = History([{"step": 900, "train_accuracy": 1, "test_accuracy": 1}])
        >>> time_to_grok([Run({"decay": 1}, run)], "decay").get_xlabel()
        'decay'
    """
    groups = _times_by(runs, [setting], threshold)
    ax = styled_axes(ax, in_words(setting), f"step of {threshold:.0%} test accuracy")
    numeric = all(isinstance(value, int | float) for (value,) in groups)
    places = [value if numeric else as_text(value) for (value,) in groups]
    medians = [summarize_times(times).median for times in groups.values()]
    ax.plot(places, np.array(medians, float), color=COLORS[0], lw=1, label="median")
    marks = [(x, t) for x, times in zip(places, groups.values(), strict=True) for t in times]
    finished = [(x, t.generalized) for x, t in marks if t.generalized is not None]
    censored = [(x, t.last_step) for x, t in marks if t.generalized is None]
    if finished:
        ax.plot(*zip(*finished, strict=True), "o", color=COLORS[0], ms=4, label="generalised")
    if censored:
        ax.plot(*zip(*censored, strict=True), "^", color=COLORS[1], mfc="none", label="not by then")
    ax.set_yscale("log")
    add_legend(ax)
    return ax


def phase_diagram(
    runs: Runs, x: str, y: str, *, threshold: float = 0.95, ax: Axes | None = None
) -> Axes:
    """A cell for each pair of settings, coloured and labelled by the median time to generalise.

    Where the median was not reached, the cell says "memo." if most runs memorised, else "no fit".

    Examples:
        >>> from grokmetrics import History, Run
        >>> run = History([{"step": 900, "train_accuracy": 1, "test_accuracy": 0}])
        >>> phase_diagram([Run({"a": 1, "b": 2}, run)], "a", "b").texts[0].get_text()
        'memo.'
    """
    groups = _times_by(runs, [x, y], threshold)
    xs, ys = (sorted({key[axis] for key in groups}, key=sort_key) for axis in (0, 1))
    ax = styled_axes(ax, in_words(x), in_words(y))
    medians = {key: summarize_times(times).median for key, times in groups.items()}
    cells = np.array([[medians.get((a, b)) for a in xs] for b in ys], float).clip(1)
    known = cells[~np.isnan(cells)]
    norm = LogNorm(known.min(), known.max() * 1.001) if known.size else LogNorm(1, 10)
    colors = plt.get_cmap("viridis_r").with_extremes(bad="#ececec")
    mesh = ax.pcolormesh(cells, cmap=colors, norm=norm, edgecolors="white", lw=1)
    for (a, b), median in medians.items():
        memorized = np.mean([times.memorized is not None for times in groups[a, b]]) >= 0.5
        text = f"{median:,}" if median is not None else "memo." if memorized else "no fit"
        color = "white" if median and norm(median) > 0.5 else "black"
        place = xs.index(a) + 0.5, ys.index(b) + 0.5
        ax.text(*place, text, color=color, ha="center", va="center", fontsize="x-small")
    ax.set_xticks(np.arange(len(xs)) + 0.5, map(as_text, xs))
    ax.set_yticks(np.arange(len(ys)) + 0.5, map(as_text, ys))
    if known.size:
        bar = ax.figure.colorbar(mesh, ax=ax, label=f"step of {threshold:.0%} test accuracy")
        bar.set_ticks(
            [known.min(), known.max()], labels=[f"{v:,.0f}" for v in (known.min(), known.max())]
        )
        bar.ax.yaxis.set_minor_formatter(NullFormatter())
    return ax


def _times_by(
    runs: Runs, names: list[str], threshold: float
) -> dict[tuple[Any, ...], list[GrokkingTimes]]:
    groups: dict[tuple[Any, ...], list[GrokkingTimes]] = {}
    for run in named_runs(runs).values():
        for name in names:
            checks.one_of("The setting", name, run.settings)
        values = (run.settings[name] for name in names)
        key = tuple(tuple(value) if isinstance(value, list) else value for value in values)
        groups.setdefault(key, []).append(grokking_times(run.history, threshold=threshold))
    return {key: groups[key] for key in sorted(groups, key=lambda key: sort_key(key[0]))}
