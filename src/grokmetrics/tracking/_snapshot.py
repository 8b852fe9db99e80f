"""The arrays that the report draws."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from grokmetrics._support import checks
from grokmetrics.measures import EmbeddingTable, circle


def snapshot(table: EmbeddingTable, *, circles: int = 3) -> Callable[[nn.Module], dict[str, Any]]:
    """A measure of the table's spectrum and circles, for the report's training slider.

    Under the name "embedding" it records `embedding_spectrum` (frequencies,),
    `embedding_frequencies` (circles,), strongest first, and `embedding_circles`
    (circles, modulus, 2). In a basis without waves it adds `embedding_dimensions`.

    Returns:
        A function of the model, for `Tracker(measures=)`.

    Examples:
        >>> from grokmetrics import Tracker
        >>> model, table = nn.Embedding(59, 8), EmbeddingTable("weight", 59)
        >>> tracker = Tracker(model, measures={"embedding": snapshot(table)})
        >>> tracker.record(0)
        >>> tracker.history["embedding_circles"].shape
        (1, 3, 59, 2)
    """
    checks.integer("circles", circles, 1)

    def measure(model: nn.Module) -> dict[str, Any]:
        matrix, basis = table.read(model), table.basis
        order = basis.varying_power(matrix).argsort(descending=True, stable=True)
        strongest = (order[:circles] + basis.components.start).tolist()
        points = torch.stack([circle(matrix, each, basis=basis) for each in strongest])
        # Four decimals are plenty to draw, and keep logs small.
        points = basis.short_form(points).round(decimals=4)
        return basis.stored(matrix) | {"frequencies": strongest, "circles": points}

    return measure
