"""A trace as one figure."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from grokmetrics._support.palette import COLORS
from grokmetrics.history import Steps
from grokmetrics.plot._style import GRAY, as_text, label_steps, line_style, styled_axes
from grokmetrics.tracing import Trace
from grokmetrics.tracing.internal import SHADES, Panel, panels


def trace(found: Trace, *, log_steps: bool = False) -> Figure:
    """The components against the step, under the accuracy and the phases.

    Key components are in color, with a dot at each onset, and those that died are dotted. Without
    any, the five largest are named. For a task that is no group's, it shows the probes of the
    layers.

    Returns:
        The figure.

    Examples:
        >>> from grokmetrics import Criterion, History, Trace
        >>> rows = [{"step": s, "train_accuracy": 1, "test_accuracy": 0} for s in (0, 9)]
        >>> trace(Trace(History(rows), None, Criterion(), None, None)).axes[0].get_ylabel()
        'accuracy'
    """
    drawn, steps = panels(found), found.history.steps
    size = (7.5, 0.6 + 1.9 * len(drawn))
    figure, grid = plt.subplots(len(drawn), sharex=True, figsize=size, layout="constrained")
    axes = np.ravel(grid)
    for ax, panel in zip(axes, drawn, strict=True):
        _draw(panel, steps, styled_axes(ax, "step" if ax is axes[-1] else "", panel.title))
        for phase in found.phases:
            shade = SHADES[phase.name]
            ax.axvspan(phase.start, phase.end, color="black", alpha=shade, lw=0, zorder=0)
    label_steps(axes[-1], log_steps)
    # In the title, since a short phase has no room for its name.
    spans = [f"{name} {start:,} to {end:,}" for name, start, end in found.phases]
    axes[0].set_title(",  ".join(spans).capitalize(), loc="left", fontsize="small")
    return figure


def _draw(panel: Panel, steps: Steps, ax: Axes) -> None:
    named = []
    for label, values, index, is_dotted, onset in panel.lines:
        style: dict[str, Any] = {"color": GRAY, "lw": 0.7} if index is None else line_style(index)
        style["ls"] = ":" if is_dotted else "-" if (index or 0) < len(COLORS) else "--"
        (line,) = ax.plot(steps, values, **style)
        if index is not None or is_dotted:
            named.append((line, as_text(label[-28:])))
        if onset is not None:
            ax.plot(onset, values[steps == onset], "o", color=style["color"], ms=5, mec="white")
    if panel.is_logarithmic:
        ax.set_yscale("log", nonpositive="mask")
    ax.yaxis.label.set_fontsize("small")
    if named:
        beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        ax.legend(
            *zip(*named, strict=True), fontsize="x-small", ncols=1 + (len(named) > 8), **beside
        )
