"""What every figure shares."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from grokmetrics._support.palette import COLORS

GRAY, UNLISTED = "#c4c4c4", "_nolegend_"

_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)), (0, (2, 3)))


def styled_axes(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    if ax is None:
        _, ax = plt.subplots(figsize=(4.8, 3.2), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(xlabel=as_text(xlabel), ylabel=as_text(ylabel))
    return ax


def line_style(index: int) -> dict[str, Any]:
    """Dashes differ too, for print. They shift once the colors repeat."""
    dashes = _DASHES[(index + index // len(COLORS)) % len(_DASHES)]
    return {"color": COLORS[index % len(COLORS)], "ls": dashes, "lw": 1.5}


def label_steps(ax: Axes, is_logarithmic: bool) -> None:
    if is_logarithmic:
        ax.set_xscale("log", nonpositive="mask")
    else:
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))


def add_legend(ax: Axes, **placement: Any) -> None:
    # Named outright: left to itself, matplotlib hides a label that starts with an underscore.
    lines = [line for line in ax.lines if line.get_label() != UNLISTED]
    labels = [str(line.get_label()) for line in lines]
    ax.legend(lines, labels, edgecolor="none", framealpha=0.85, fontsize="small", **placement)


def in_words(name: str) -> str:
    return name.replace("_", " ")


def as_text(value: Any) -> str:
    return (f"{value:g}" if isinstance(value, float) else str(value)).replace("$", r"\$")
