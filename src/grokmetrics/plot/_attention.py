"""Attention patterns."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from grokmetrics._support.tensors import Array, as_tensor
from grokmetrics.plot._style import as_text

_MOST_NUMBERED = 8


def attention(patterns: Sequence[Array] | Array, *, tokens: Sequence[str] | None = None) -> Figure:
    """Each head's mean pattern, with a row of panels for each attention.

    Args:
        patterns: What `measures.attention` returns, or one of its (examples, heads, queries, keys).
        tokens: A name for each position, such as `["a", "/", "b", "="]`.

    Returns:
        The figure.

    Examples:
        >>> from grokmetrics import Transformer, measures, modular_addition
        >>> patterns = measures.attention(Transformer(7), modular_addition(7).test.inputs)
        >>> attention(patterns, tokens="a+b=").axes[0].get_title()
        'head 0.0'
    """
    given = [
        as_tensor(each) for each in (patterns if isinstance(patterns, Sequence) else [patterns])
    ]
    if not given or any(each.ndim != 4 for each in given):
        raise ValueError(
            f"patterns have the shapes {[tuple(each.shape) for each in given]}. Pass (examples, "
            "heads, queries, keys) for each attention, as measures.attention returns."
        )
    means = [each.float().mean(0).cpu().numpy() for each in given]
    if tokens is not None and {len(tokens)} != (keys := {each.shape[2] for each in means}):
        raise ValueError(f"tokens has {len(tokens)} names. Pass one for each of {max(keys)} keys.")
    columns = max(map(len, means))
    size = 1.9 * columns + 1.2, 1.9 * len(means) + 0.4
    figure, grid = plt.subplots(
        len(means), columns, figsize=size, layout="constrained", squeeze=False
    )
    for layer, (heads, row) in enumerate(zip(means, grid, strict=True)):
        for ax in row[len(heads) :]:
            ax.remove()
        for head, (pattern, ax) in enumerate(zip(heads, row, strict=False)):
            names = list(map(str, range(pattern.shape[1]))) if tokens is None else list(tokens)
            image = shares(pattern, names[-len(pattern) :], names, ax)
            ax.set_title(f"head {layer}.{head}", fontsize="medium")
    figure.supxlabel("looks at", fontsize="medium")
    figure.supylabel("position", fontsize="medium")
    figure.colorbar(image, ax=figure.axes, label="mean attention", shrink=0.8)
    return figure


def shares(matrix: np.ndarray, rows: list[str], columns: list[str], ax: Axes) -> AxesImage:
    """Shares from 0 to 1 as shades, and as percentages too where there is room."""
    image = ax.imshow(matrix, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for set_ticks, names in ((ax.set_yticks, rows), (ax.set_xticks, columns)):
        shown = range(0, len(names), -(-len(names) // (2 * _MOST_NUMBERED)))
        set_ticks(shown, [as_text(names[index]) for index in shown], fontsize="small")
    ax.tick_params(length=0)
    for (row, column), share in (
        np.ndenumerate(matrix) if max(matrix.shape) <= _MOST_NUMBERED else ()
    ):
        if share >= 0.005:
            color = "white" if share > 0.55 else "black"
            ax.text(column, row, f"{share:.0%}", ha="center", va="center", size="x-small", c=color)
    return image
