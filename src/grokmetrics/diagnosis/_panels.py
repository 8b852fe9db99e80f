"""Parts of a diagnosis, as its sentences, its figure and the report all show them."""

from typing import NamedTuple

import numpy as np

from grokmetrics.diagnosis._findings import Diagnosis
from grokmetrics.diagnosis._verdict import NO_RULE
from grokmetrics.history import Floats
from grokmetrics.measures import Evaluation


class Use(NamedTuple):
    """The best sign that there is of how much the answers rest on each of the `components`."""

    title: str
    values: Floats


class Looks(NamedTuple):
    """Attention as one table of `shares`, (heads, positions)."""

    title: str
    shares: Floats
    heads: list[str]
    positions: list[str]


def use_of(found: Diagnosis) -> Use | None:
    signs = {
        "margin lost without it": found.margin_lost,
        "held-out logit similarity": found.similarity,
    }
    for title, values in signs.items():
        if values is not None and found.basis is not None:
            return Use(title, values[found.basis.components])
    return None


def looks_of(found: Diagnosis) -> Looks | None:
    """Of the attentions that see the same positions as the first."""
    if not found.attention:
        return None
    first = found.attention[0]
    heads = {
        f"head {layer}.{head}": own
        for layer, each in enumerate(found.attention)
        for head, own in enumerate(each.shares)
        if each.positions == first.positions
    }
    who = "the answer's position looks" if first.is_from_the_answer else "positions look"
    positions = [name.removeprefix("position ") for name in first.positions]
    return Looks(f"Where {who}", np.array(list(heads.values())), list(heads), positions)


def silenced_on(found: Diagnosis) -> tuple[str, Evaluation]:
    """The split on which parts are silenced. Without a rule, only the training set can lose."""
    return ("training", found.train) if found.verdict in NO_RULE else ("test", found.test)
