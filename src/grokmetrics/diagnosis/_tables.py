"""Finding a model's token tables by experiment.

Swapping two rows of a true table is the same as swapping those two tokens in the input.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from grokmetrics._support.arithmetic import own_arithmetic
from grokmetrics._support.modules import evaluating
from grokmetrics.bases import Basis, Role
from grokmetrics.sites import EmbeddingTable
from grokmetrics.tasks import Task
from grokmetrics.tasks.internal import Readout

_SWAPS = 3


class Found(NamedTuple):
    """A `table`, and the basis of each role that its rows play."""

    table: EmbeddingTable
    bases: list[Basis]


class _Swap(NamedTuple):
    rows: list[int]
    inputs: Tensor
    swapped: Tensor


def find_tables(readout: Readout, task: Task) -> list[Found]:
    """A table for each operand, or one for both, or one for the input's coordinates."""
    layout, basis = task.layout, task.basis
    if layout is None and basis is None:
        return []
    operands = (
        [torch.arange(task.test.inputs.shape[1], device="cpu")]
        if layout is None
        else list(layout.tokens)
    )
    found: dict[tuple[str, int, tuple[int, ...]], Found] = {}
    for operand, tokens in enumerate(operands):
        role: Role = "second" if operand else "first"
        own = Basis.coordinates(len(tokens)) if basis is None else basis.of(role)
        swaps = _swaps(task, operand, len(tokens))
        for name, axis, rows in _candidates(readout.model, tokens, operand):
            table = EmbeddingTable(name, len(rows), axis=axis, rows=rows.tolist(), basis=own)
            if all(_is_same(readout, table, swap, rows) for swap in swaps):
                place = name, axis, tuple(rows.tolist())
                found.setdefault(place, Found(table, [])).bases.append(own)
                break
        else:
            return []
    return list(found.values())


def _candidates(
    model: nn.Module, tokens: Tensor, operand: int
) -> Iterator[tuple[str, int, Tensor]]:
    """Each axis of a weight that has room for the tokens, or for both operands' in turn."""
    for name, weight in (*model.named_parameters(), *model.named_buffers()):
        is_matrix = weight.is_floating_point() and weight.ndim > 1
        for axis, length in enumerate(weight.shape if is_matrix else ()):
            shifts = {0, length // 2, len(tokens)} if operand else {0}
            for shift in sorted(shifts):
                if tokens.max() + shift < length:
                    yield name, axis, tokens + shift


@own_arithmetic
def _swaps(task: Task, operand: int, size: int) -> list[_Swap]:
    swaps = []
    for first in range(min(_SWAPS, size - 1)):
        rows = [first * size // _SWAPS % (size - 1), size - 1]
        if (layout := task.layout) is None:
            inputs = task.test.inputs[:32]
            swapped = inputs.clone()
            swapped[:, rows] = inputs[:, rows[::-1]]
        else:
            # The other operand avoids these two, in case it reads the same table.
            others = torch.tensor([each for each in range(size) if each not in rows][:8] or [0])
            pairs = [
                torch.cartesian_prod(torch.tensor(each), others) for each in (rows, rows[::-1])
            ]
            inputs, swapped = (layout.inputs(each.flip(1) if operand else each) for each in pairs)
        swaps.append(_Swap(rows, inputs, swapped))
    return swaps


def _is_same(readout: Readout, table: EmbeddingTable, swap: _Swap, ids: Tensor) -> bool:
    def outputs(inputs: Tensor) -> Tensor:
        logits = next(readout.stream(inputs)).float().cpu().reshape(len(inputs), -1)
        # A readout that is tied to the table swaps those two classes as well.
        is_tied_class = torch.isin(torch.arange(logits.shape[1], device="cpu"), ids[swap.rows])
        return logits[:, ~is_tied_class] if logits.shape[1] > max(2, int(ids.max())) else logits

    def swap_rows(matrix: Tensor) -> Tensor:
        matrix[swap.rows] = matrix[swap.rows[::-1]]
        return matrix

    with evaluating(readout.model):
        before, wanted = outputs(swap.inputs), outputs(swap.swapped)
        with table.patched(readout.model, swap_rows):
            after = outputs(swap.inputs)
    return bool(
        (after - wanted).norm() < 0.05 * (before - wanted).norm() + 1e-6 * wanted.norm()
        and (before != wanted).any()
    )
