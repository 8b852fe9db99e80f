"""Whether the key components are sufficient, and necessary."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from grokmetrics._support import randomness
from grokmetrics._support.arithmetic import own_arithmetic
from grokmetrics.bases import Basis
from grokmetrics.diagnosis._findings import Ablation
from grokmetrics.diagnosis._tables import Found
from grokmetrics.measures.internal import DRAWS, SAMPLE, ablated_accuracy
from grokmetrics.tasks import Examples, Task
from grokmetrics.tasks.internal import Readout


def ablations(
    readout: Readout, task: Task, tables: list[Found], keys: list[int]
) -> tuple[Ablation, Ablation]:
    """The test accuracy with the key components kept in every table at once, and dropped."""
    sample = randomness.sample(len(task.test.labels), SAMPLE)
    examples = Examples(*(each[sample] for each in task.test))
    spans = [_span(each.bases, keys) for each in tables]

    def accuracy(draw: int | None, is_kept: bool) -> float:
        parts = [
            (each.table, partial(_part, span, draw))
            for each, span in zip(tables, spans, strict=True)
        ]
        return ablated_accuracy(readout, parts, examples, is_kept=is_kept)

    def against_controls(is_kept: bool) -> Ablation:
        controls = [accuracy(draw, is_kept) for draw in range(DRAWS)]
        return Ablation(accuracy(None, is_kept), float(np.mean(controls)), float(np.std(controls)))

    return against_controls(is_kept=True), against_controls(is_kept=False)


@own_arithmetic
def _part(span: Tensor, draw: int | None, matrix: Tensor, basis: Basis) -> Tensor:
    """The part of a table in this span, or a random control of its dimension that avoids it."""
    rows, span = matrix.float(), span.to(matrix.device)
    if draw is None:
        return span @ (span.T @ rows)
    used = np.flatnonzero(basis.power(span).cpu().numpy() > 0.5).tolist()
    return basis.control(rows, span.shape[1], draw, avoid=used)


@own_arithmetic
def _span(bases: list[Basis], components: list[int]) -> Tensor:
    """Orthonormal columns for the components in every role that one table plays."""
    identity = torch.eye(bases[0].size, dtype=torch.float32)
    values, vectors = torch.linalg.eigh(sum(basis.project(identity, components) for basis in bases))
    span: Tensor = vectors[:, values > 1e-3]
    return span
