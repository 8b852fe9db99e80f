"""The curves of a trace, as the figure and the report both draw them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from grokmetrics.history import Floats
from grokmetrics.tracing._record import Trace

SHADES = {"memorization": 0.0, "circuit formation": 0.07, "cleanup": 0.16}  # as opacities

_MOST_NAMED = 14


class Line(NamedTuple):
    """A value for each checkpoint. Without a `style`, an index into the palette, it is gray."""

    label: str
    values: Floats
    style: int | None
    is_dotted: bool = False
    onset: int | None = None


class Panel(NamedTuple):
    title: str
    lines: list[Line]
    is_logarithmic: bool = False


def panels(found: Trace) -> list[Panel]:
    history, basis = found.history, found.basis
    kind = "accuracy" if "test_accuracy" in history else "loss"
    scores = [Line(n, history[f"{n}_{kind}"], i) for i, n in enumerate(("train", "test"))]
    drawn = [Panel(kind, scores, kind == "loss")]
    for column, title, onsets in (
        ("table_share", "share of the table's power", found.table_onsets),
        ("similarity", "held-out logit similarity", found.answer_onsets),
    ):
        if basis is not None and column in history:
            names = {each: f"{basis.noun()} {each}" for each in basis.components}
            largest = sorted(names, key=lambda each: -history[column][-1, each])
            named = [*found.key_components, *found.died] or largest[:5]
            lines = _lines(history[column], names, named, onsets, dotted=[*found.died])
            drawn.append(Panel(title, lines))
    if "restricted_loss" in history:
        lines = [
            Line(name + label, history[f"{name}{part}_loss"], style, is_dotted=bool(part))
            for style, name in enumerate(("restricted", "excluded"))
            for part, label in (("", ""), ("_control", ", control"))
        ]
        drawn.append(Panel("loss", lines, is_logarithmic=True))
    if found.layers:
        names = {index: f"layer {name}" for index, name in enumerate(found.layers)}
        onsets = {found.layers.index(name): step for name, step in found.layer_onsets.items()}
        evenly = np.linspace(0, len(names) - 1, min(len(names), 7)).round().astype(int).tolist()
        lines = _lines(history["probe_score"], names, evenly, onsets, dotted=[])
        control = Line("the inputs", history["probe_control"], None, is_dotted=True)
        drawn.append(Panel("a linear probe's test score", [*lines, control]))
    return drawn


def _lines(
    values: Floats,
    names: Mapping[int, str],
    named: Sequence[int],
    onsets: Mapping[int, int],
    dotted: Sequence[int],
) -> list[Line]:
    """The gray ones come first, to lie underneath."""
    named = named[:_MOST_NAMED]
    gray = [Line(name, values[:, each], None) for each, name in names.items() if each not in named]
    return gray + [
        Line(names[each], values[:, each], style, each in dotted, onsets.get(each))
        for style, each in enumerate(named)
    ]
