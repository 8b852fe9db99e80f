"""What is inside a network."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from grokmetrics import measures
from grokmetrics._support.palette import COLORS
from grokmetrics._support.tensors import Array
from grokmetrics.bases import Basis, BasisLike, basis_of_rows
from grokmetrics.plot._style import add_legend, styled_axes


def spectrum(
    matrix: Array, *, k: int = 5, basis: BasisLike = "plain", ax: Axes | None = None
) -> Axes:
    """Each component's share of the power in a matrix (modulus, width), beside chance.

    The `k` strongest are marked. Where components differ in dimension, those above chance are.

    Returns:
        The axes.

    Examples:
        >>> len(spectrum(np.random.default_rng(0).normal(size=(59, 8))).patches)
        29
    """
    basis = basis_of_rows(basis, len(matrix))
    power, components = basis.varying_power(matrix).cpu().numpy(), np.array(basis.components)
    share = power / power.sum()
    if basis.axis.labels is not None:
        marked = components[share > 1.5 * np.array(basis.axis.chance)]
        return component_bars(power, basis, marked.tolist(), ax)
    k = min(k, len(components))
    is_top = np.isin(components, measures.top_frequencies(matrix, k, basis=basis))
    chance = measures.chance_wave_share(len(matrix), matrix.shape[1], k, basis=basis)
    ax = styled_axes(ax, basis.axis.title, "share of power")
    label = f"top {k}: {share[is_top].sum():.2f}"
    ax.bar(components[is_top], share[is_top], color=COLORS[0], label=label)
    ax.bar(components[~is_top], share[~is_top], color="#c4c4c4")
    ax.axhline(chance / k, color="black", ls="--", lw=1, label=f"top {k} by chance: {chance:.2f}")
    ax.set_ylim(0, 1.3 * max(share.max(), chance / k))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False, fontsize="small", ncols=2, loc="upper center", columnspacing=1)
    return ax


def circle(
    matrix: Array,
    frequency: int | None = None,
    *,
    basis: BasisLike = "plain",
    ax: Axes | None = None,
) -> Axes:
    """The rows of a matrix (modulus, width) in a frequency's plane, by default the strongest's.

    Points are labeled with their tokens. Pass the task's `basis` unless the operation is addition.

    Returns:
        The axes.

    Examples:
        >>> circle(np.random.default_rng(0).normal(size=(59, 8)), 3).get_title()
        'frequency 3'
    """
    own = basis_of_rows(basis, len(matrix))
    frequency = (
        measures.top_frequencies(matrix, 1, basis=own)[0] if frequency is None else frequency
    )
    points = measures.circle(matrix, frequency, basis=own).cpu().numpy()
    tokens = (basis if isinstance(basis, Basis) else own).tokens_of_rows(len(matrix))
    ax = styled_axes(ax, "cosine direction", "sine direction")
    ax.scatter(points[:, 0], points[:, 1], s=12, color=COLORS[0], linewidths=0)
    # Labels go to rows that are evenly spread round the circle, so that they do not collide.
    phases = np.arange(len(own.tokens)) * frequency % len(own.tokens)
    rows = own.tokens.numpy()[np.unique(phases, return_index=True)[1]]
    for row in rows[:: -(-len(rows) // 20)]:
        outward = 9 * points[row] / (np.linalg.norm(points[row]) or 1)
        style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": "x-small"}
        ax.annotate(str(tokens[row]), points[row], outward, textcoords="offset points", **style)
    ax.margins(0.12)
    ax.set(aspect="equal", title=f"{own.noun()} {frequency}")
    return ax


def ablation(curve: measures.AblationCurve, *, ax: Axes | None = None) -> Axes:
    """Accuracy with the top k components kept and dropped, beside the controls' mean and spread.

    Returns:
        The axes.

    Examples:
        >>> len(ablation(measures.AblationCurve(*np.eye(4))).lines)
        4
    """
    ax = styled_axes(ax, "components, k", "accuracy")
    for color, marker, verb in ((COLORS[0], "o", "keep"), (COLORS[1], "s", "drop")):
        ax.plot(getattr(curve, verb), color=color, marker=marker, ms=3, label=f"{verb} top k")
        control = getattr(curve, f"{verb}_control")
        if (spread := getattr(curve, f"{verb}_spread")) is not None:
            low, high = np.clip([control - spread, control + spread], 0, 1)
            ax.fill_between(range(len(control)), low, high, color=color, alpha=0.12, lw=0)
        dashes = "--" if verb == "keep" else ":"
        ax.plot(control, color=color, ls=dashes, lw=1.2, label=f"{verb} random k")
    ax.set(ylim=(-0.03, 1.3), yticks=np.linspace(0, 1, 6))  # the curves leave no corner free
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    add_legend(ax, ncols=2, loc="upper center", borderaxespad=0)
    return ax


def component_bars(power: np.ndarray, basis: Basis, marked: list[int], ax: Axes | None) -> Axes:
    """The shares of the varying components, each beside its share of the dimensions."""
    components, chance = np.array(basis.axis.components), np.array(basis.axis.chance)
    share = power / power.sum()
    is_marked = np.isin(components, marked)
    ax = styled_axes(ax, basis.axis.title, "share of power")
    ax.bar(components, share, color=np.where(is_marked, COLORS[0], "#c4c4c4"))
    ax.hlines(chance, components - 0.5, components + 0.5, "black", lw=1, label="chance")
    label_components(ax, basis)
    ax.legend(frameon=False, fontsize="small")
    return ax


def label_components(ax: Axes, basis: Basis) -> None:
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_xlim(basis.components[0] - 0.7, basis.components[-1] + 0.7)
    if (labels := basis.axis.labels) is not None:
        ax.set_xticks(basis.components, labels)
