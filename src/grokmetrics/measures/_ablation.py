"""Running a model on some of its embedding's waves."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from grokmetrics._support.modules import evaluating, private_copy
from grokmetrics._support.tensors import Array, at_least_float32
from grokmetrics.measures._evaluation import BATCH_SIZE, count_correct, scored_batches
from grokmetrics.measures._fourier import (
    drop_frequencies,
    keep_frequencies,
    shuffled_frequencies,
    top_frequencies,
)
from grokmetrics.measures._table import EmbeddingTable, overwrite


def ablate(
    model: nn.Module,
    table: EmbeddingTable,
    *,
    keep: Iterable[int] | None = None,
    drop: Iterable[int] | None = None,
) -> nn.Module:
    """A copy of the model whose table has only the frequencies `keep`, or all but `drop`.

    The constant stays, and so do rows that are not residues. Tied weights stay tied, so a
    readout that shares the table is ablated with it. Source: Nanda et al. (2023).

    Examples:
        >>> from grokmetrics import wave_share
        >>> model, table = nn.Embedding(59, 8), EmbeddingTable("weight", 59)
        >>> round(wave_share(table(ablate(model, table, keep=[3, 7])), k=2), 6)
        1.0
    """
    if keep is not None and drop is None:
        matrix = keep_frequencies(table(model), keep)
    elif drop is not None and keep is None:
        matrix = drop_frequencies(table(model), drop)
    else:
        raise ValueError(f"keep is {keep} and drop is {drop}. Pass exactly one of them.")
    twin = private_copy(model)
    overwrite(table.blocks(twin), matrix)
    return twin


class AblationCurve(NamedTuple):
    """Accuracies (waves + 1,), indexed by k. The controls take k frequencies at random.

    Attributes:
        keep: With only the k strongest frequencies.
        drop: Without them.
        keep_control: With only k random frequencies.
        drop_control: Without those.
    """

    keep: NDArray[np.float64]
    drop: NDArray[np.float64]
    keep_control: NDArray[np.float64]
    drop_control: NDArray[np.float64]


def ablation_curve(
    model: nn.Module,
    table: EmbeddingTable,
    inputs: Array,
    labels: Array,
    *,
    seed: int = 0,
    batch_size: int = BATCH_SIZE,
    position: int | None = None,
) -> AblationCurve:
    """The accuracy with the top k frequencies kept, and dropped, for every k.

    The control takes the frequencies in an order that `seed` shuffles, in place of strongest
    first. A rule needs few waves and beats its control; a lookup table does neither. The other
    arguments are those of `evaluate`.

    Examples:
        >>> from grokmetrics import EmbeddingMLP, modular_addition
        >>> table = EmbeddingTable("embed.weight", 11)
        >>> curve = ablation_curve(EmbeddingMLP(11), table, *modular_addition(11).test)
        >>> len(curve.keep), bool(curve.keep[-1] == curve.drop[0])
        (6, True)
    """
    twin = private_copy(model)
    blocks, matrix = table.blocks(twin), at_least_float32(table(twin))
    waves = len(matrix) // 2
    shuffled = shuffled_frequencies(len(matrix), seed)
    mean = matrix.mean(0).expand_as(matrix)

    def accuracy(rows: Tensor) -> float:
        overwrite(blocks, rows)
        scored = scored_batches(twin, inputs, labels, batch_size, position)
        hits, counts = zip(*((count_correct(*b), len(b[1])) for b in scored), strict=True)
        return float(sum(hits)) / int(sum(counts))

    curves = []
    with evaluating(twin):
        nothing, everything = accuracy(mean), accuracy(matrix)
        for order in (top_frequencies(matrix, waves), shuffled):
            keep, drop = [nothing], [everything]
            for k in range(1, waves):
                kept = keep_frequencies(matrix, order[:k])
                keep.append(accuracy(kept))
                drop.append(accuracy(matrix - kept + mean))
            curves += [np.array([*keep, everything]), np.array([*drop, nothing])]
    return AblationCurve(*curves)
