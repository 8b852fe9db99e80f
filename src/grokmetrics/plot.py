"""Figures for papers. Each function draws on `ax`, or on a new figure, and returns the axes.

Colours are those of Okabe and Ito, which colour-blind readers can tell apart, and each has a
line style of its own for print.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from grokmetrics import measures
from grokmetrics._support import checks
from grokmetrics._support.palette import COLORS
from grokmetrics._support.tensors import Array
from grokmetrics.analysis import GrokkingTimes, grokking_times, summarize_times
from grokmetrics.history import Runs, named_runs

with checks.needs_extra("plot"):
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.colors import LogNorm
    from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

__all__ = ["ablation", "circle", "compare", "history", "phase_diagram", "spectrum", "time_to_grok"]

_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)), (0, (2, 3)))


def history(
    runs: Runs,
    columns: Sequence[str] = ("train_accuracy", "test_accuracy"),
    *,
    log_steps: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Columns against the step. Several seeds give their median, in a band over their range.

    Examples:
        >>> from grokmetrics import History, Run
        >>> run = History([{"step": 0, "weight_norm": 88}, {"step": 100, "weight_norm": 80}])
        >>> history(run, ["weight_norm"]).get_ylabel()
        'weight norm'
    """
    names = [columns] if isinstance(columns, str) else columns
    runs = named_runs(runs)
    return _curves([(_words(name), runs, name) for name in names], log_steps, ax)


def compare(
    runs: Runs,
    column: str = "test_accuracy",
    *,
    log_steps: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """One column for several labelled runs. A label's seeds give their median and range.

    Examples:
        >>> from grokmetrics import History, Run
        >>> run = History([{"step": 0, "test_accuracy": 0}, {"step": 100, "test_accuracy": 1}])
        >>> len(compare({"one seed": run, "a band": [run, run]}).lines)
        2
    """
    if not isinstance(runs, Mapping):
        runs = named_runs(runs)
    return _curves([(str(label), each, column) for label, each in runs.items()], log_steps, ax)


def spectrum(matrix: Array, *, k: int = 5, ax: Axes | None = None) -> Axes:
    """Each frequency's share of the power in a matrix (modulus, width), beside chance.

    Examples:
        >>> len(spectrum(np.random.default_rng(0).normal(size=(59, 8))).patches)
        29
    """
    power = measures.fourier_power(matrix)[1:].cpu().numpy()
    share, top = power / power.sum(), measures.top_frequencies(matrix, k)
    chance = measures.chance_wave_share(*matrix.shape, k)
    ax = _axes(ax, "frequency", "share of power")
    rest = [frequency for frequency in range(1, len(share) + 1) if frequency not in top]
    label = f"top {k}: {measures.wave_share(matrix, k):.2f}"
    ax.bar(top, share[np.array(top) - 1], color=COLORS[0], label=label)
    ax.bar(rest, share[np.array(rest, int) - 1], color="#c4c4c4")
    ax.axhline(chance / k, color="black", ls="--", lw=1, label=f"top {k} by chance: {chance:.2f}")
    ax.set_ylim(0, 1.3 * max(share.max(), chance / k))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False, fontsize="small", ncols=2, loc="upper center", columnspacing=1)
    return ax


def circle(matrix: Array, frequency: int | None = None, *, ax: Axes | None = None) -> Axes:
    """The rows of a matrix (modulus, width) in a frequency's plane, by default the strongest's.

    Examples:
        >>> circle(np.random.default_rng(0).normal(size=(59, 8)), 3).get_title()
        'frequency 3'
    """
    frequency = measures.top_frequencies(matrix, 1)[0] if frequency is None else frequency
    points = measures.circle(matrix, frequency).cpu().numpy()
    ax = _axes(ax, "cosine direction", "sine direction")
    ax.scatter(points[:, 0], points[:, 1], s=12, color=COLORS[0], linewidths=0)
    # Labels go to rows that are evenly spread round the circle, so that they do not collide.
    phases = np.arange(len(points)) * frequency % len(points)
    rows = np.unique(phases, return_index=True)[1]
    for row in rows[:: -(-len(rows) // 20)]:
        outward = 9 * points[row] / (np.linalg.norm(points[row]) or 1)
        style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": "x-small"}
        ax.annotate(str(row), points[row], outward, textcoords="offset points", **style)
    ax.margins(0.12)
    ax.set(aspect="equal", title=f"frequency {frequency}")
    return ax


def ablation(curve: measures.AblationCurve, *, ax: Axes | None = None) -> Axes:
    """Accuracy with the top k frequencies kept and dropped, each beside its random control.

    Examples:
        >>> len(ablation(measures.AblationCurve(*np.eye(4))).lines)
        4
    """
    ax = _axes(ax, "frequencies, k", "accuracy")
    for color, marker, verb in ((COLORS[0], "o", "keep"), (COLORS[1], "s", "drop")):
        ax.plot(getattr(curve, verb), color=color, marker=marker, ms=3, label=f"{verb} top k")
        control = getattr(curve, f"{verb}_control")
        dashes = "--" if verb == "keep" else ":"
        ax.plot(control, color=color, ls=dashes, lw=1.2, label=f"{verb} random k")
    ax.set(ylim=(-0.03, 1.3), yticks=np.linspace(0, 1, 6))  # the curves leave no corner free
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    _legend(ax, ncols=2, loc="upper center", borderaxespad=0)
    return ax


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
    ax = _axes(ax, _words(setting), f"step of {threshold:.0%} test accuracy")
    numeric = all(isinstance(value, int | float) for (value,) in groups)
    places = [value if numeric else _text(value) for (value,) in groups]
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
    _legend(ax)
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
    xs, ys = (sorted({key[axis] for key in groups}, key=_order) for axis in (0, 1))
    ax = _axes(ax, _words(x), _words(y))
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
    ax.set_xticks(np.arange(len(xs)) + 0.5, map(_text, xs))
    ax.set_yticks(np.arange(len(ys)) + 0.5, map(_text, ys))
    if known.size:
        bar = ax.figure.colorbar(mesh, ax=ax, label=f"step of {threshold:.0%} test accuracy")
        bar.set_ticks(
            [known.min(), known.max()], labels=[f"{v:,.0f}" for v in (known.min(), known.max())]
        )
        bar.ax.yaxis.set_minor_formatter(NullFormatter())
    return ax


def _curves(curves: list[tuple[str, Runs, str]], log_steps: bool, ax: Axes | None) -> Axes:
    columns = {column for *_, column in curves}
    kinds = {column.rpartition("_")[2] for column in columns}
    label = next(iter(columns if len(columns) == 1 else kinds if len(kinds) == 1 else [""]))
    ax = _axes(ax, "step", _words(label))
    styles = zip(itertools.cycle(COLORS), itertools.cycle(_DASHES))
    for (label, runs, column), (color, dashes) in zip(curves, styles, strict=False):
        series = [run.history.series(column) for run in named_runs(runs).values()]
        if any(values.ndim != 1 for _, values in series):
            raise ValueError(f"{column!r} holds arrays. Plot a column of numbers.")
        steps = np.unique(np.concatenate([at for at, _ in series]))
        # Only where every seed has data, so that an early end cannot bend the median.
        steps = steps[
            (steps >= max(at[0] for at, _ in series)) & (steps <= min(at[-1] for at, _ in series))
        ]
        seeds = np.array([np.interp(steps, *each) for each in series])
        ax.plot(steps, np.median(seeds, 0), color=color, ls=dashes, lw=1.5, label=_text(label))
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
        _legend(ax)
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
    return {key: groups[key] for key in sorted(groups, key=lambda key: _order(key[0]))}


def _axes(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    if ax is None:
        _, ax = plt.subplots(figsize=(4.8, 3.2), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(xlabel=_text(xlabel), ylabel=_text(ylabel))
    return ax


def _legend(ax: Axes, **placement: Any) -> None:
    # Named outright: left to itself, matplotlib hides a label that starts with an underscore.
    labels = [str(line.get_label()) for line in ax.lines]
    ax.legend(ax.lines, labels, edgecolor="none", framealpha=0.85, fontsize="small", **placement)


def _order(value: Any) -> tuple[float, str]:
    return (
        (float(value), "") if isinstance(value, int | float | np.number) else (np.inf, str(value))
    )


def _words(name: str) -> str:
    return name.replace("_", " ")


def _text(value: Any) -> str:
    return (f"{value:g}" if isinstance(value, float) else str(value)).replace("$", r"\$")
