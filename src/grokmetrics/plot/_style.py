"""What every figure shares."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes


def styled_axes(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    if ax is None:
        _, ax = plt.subplots(figsize=(4.8, 3.2), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(xlabel=as_text(xlabel), ylabel=as_text(ylabel))
    return ax


def add_legend(ax: Axes, **placement: Any) -> None:
    # Named outright: left to itself, matplotlib hides a label that starts with an underscore.
    labels = [str(line.get_label()) for line in ax.lines]
    ax.legend(ax.lines, labels, edgecolor="none", framealpha=0.85, fontsize="small", **placement)


def in_words(name: str) -> str:
    return name.replace("_", " ")


def as_text(value: Any) -> str:
    return (f"{value:g}" if isinstance(value, float) else str(value)).replace("$", r"\$")
