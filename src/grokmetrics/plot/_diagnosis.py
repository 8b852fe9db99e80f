"""A diagnosis as one figure."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from grokmetrics._support.palette import COLORS
from grokmetrics.bases import Basis
from grokmetrics.diagnosis import Diagnosis
from grokmetrics.diagnosis.internal import looks_of, use_of
from grokmetrics.measures import Neurons, Probe
from grokmetrics.measures.internal import CLUSTERED
from grokmetrics.plot._attention import shares
from grokmetrics.plot._structure import component_bars, label_components
from grokmetrics.plot._style import as_text, styled_axes

_MAX_SITES = 14


def diagnosis(found: Diagnosis) -> Figure:
    """A panel for each finding: the tables, what is used, attention, the neurons and the probes.

    Key components are in color.

    Returns:
        The figure.

    Examples:
        >>> from grokmetrics import EmbeddingMLP, diagnose, modular_addition
        >>> len(diagnosis(diagnose(EmbeddingMLP(11), modular_addition(11))).axes)
        4
    """
    basis, keys = found.basis, found.key_components
    use, looks = use_of(found), looks_of(found)
    panels = (found.power, use, found.neurons, looks, found.probes or None)
    count = sum(each is not None for each in panels)
    if not count:
        raise ValueError(f"found has nothing to draw. {found}")
    rows, columns = (2, -(-count // 2)) if count > 3 else (1, count)
    figure, grid = plt.subplots(
        rows, columns, figsize=(4.6 * columns, 3.1 * rows), layout="constrained"
    )
    axes = iter(np.ravel(grid))
    if basis is not None and found.power is not None:
        ax = component_bars(found.power[basis.components], basis, keys, next(axes))
        ax.set_title("What the tables hold")
    if basis is not None and use is not None:
        ax = styled_axes(next(axes), basis.axis.title, use.title)
        colors = np.where(np.isin(basis.components, keys), COLORS[0], "#c4c4c4")
        ax.bar(basis.components, use.values, color=colors)
        ax.axhline(0, color="black", lw=1)
        ax.set_title("What the answers use")
        label_components(ax, basis)
    if basis is not None and found.neurons is not None:
        _neurons(found.neurons, basis, keys, next(axes)).set_title(
            as_text(f"Neurons at {found.neuron_site}")
        )
    if looks is not None:
        shares(looks.shares, looks.heads, looks.positions, ax := next(axes))
        ax.set(title=looks.title, xlabel="position")
    if found.probes:
        _sites(found.probes, found.answer_site, next(axes)).set_title(
            "Where the answer can be read"
        )
    for spare in axes:
        spare.remove()
    colored = ["the key components"] * bool(keys)
    colored += ["the first layer in which the answer can be read"] * bool(found.answer_site)
    if colored:
        figure.supxlabel(f"In color: {', and '.join(colored)}.", fontsize="medium")
    return figure


def _neurons(neurons: Neurons, basis: Basis, keys: list[int], ax: Axes) -> Axes:
    ax = styled_axes(ax, basis.axis.title, "variance explained")
    is_alive = neurons.component >= 0
    component, explained = neurons.component[is_alive], neurons.explained[is_alive]
    spread = np.random.default_rng(0).uniform(-0.35, 0.35, len(component))
    colors = np.where(np.isin(component, keys), COLORS[0], "#9a9a9a")
    ax.scatter(component + spread, explained, s=7, c=colors, linewidths=0, alpha=0.7)
    ax.axhline(CLUSTERED, color="black", ls="--", lw=1)
    ax.axhline(neurons.chance, color="black", lw=1)
    beside: dict[str, Any] = {
        "transform": ax.get_yaxis_transform(),
        "size": "small",
        "va": "center",
    }
    ax.set_ylim(-0.03, 1.03)
    ax.text(1.01, CLUSTERED, "clustered", **beside)
    ax.text(1.01, neurons.chance, "chance", **beside)
    label_components(ax, basis)
    return ax


def _sites(probes: dict[str, Probe], first: str | None, ax: Axes) -> Axes:
    names = list(probes)
    evenly = np.linspace(0, len(names) - 1, min(len(names), _MAX_SITES)).round()
    shown = [name for index, name in enumerate(names) if index in evenly or name == first]
    ax = styled_axes(ax, "a linear probe's test score", "")
    colors = [COLORS[0] if name == first else "#c4c4c4" for name in shown]
    ax.barh(range(len(shown)), [probes[name].accuracy for name in shown], color=colors)
    ax.set_yticks(range(len(shown)), [as_text(name[-32:]) for name in shown], fontsize="small")
    ax.axvline(probes[names[0]].control, color="black", lw=1, label="from the inputs")
    ax.set(xlim=(0, 1), ylim=(len(shown) - 0.4, -0.6))
    ax.legend(frameon=False, fontsize="small", loc="upper right")
    return ax
