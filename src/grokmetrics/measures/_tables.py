"""Finding a model's token tables by experiment.

Swapping two rows of a true table is the same as swapping those two tokens in the input.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from grokmetrics._support.arithmetic import own_arithmetic
from grokmetrics._support.modules import bare_name, evaluating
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
    """Rows to reverse, inputs that use them, the same with them reversed, and some that do not."""

    rows: list[int]
    inputs: Tensor
    swapped: Tensor
    bystanders: Tensor | None


def find_tables(readout: Readout, task: Task) -> tuple[list[Found], str]:
    """A table for each operand, or one for both, or one for the inputs. Or none, and why."""
    layout, basis = task.layout, task.basis
    if layout is None and basis is None:
        return [], "the inputs are not pairs of tokens"
    coordinates = torch.arange(task.test.inputs.shape[1], device="cpu")
    found: dict[tuple[str, int, tuple[int, ...]], Found] = {}
    for operand, tokens in enumerate([coordinates] if layout is None else layout.tokens):
        role: Role = "second" if operand else "first"
        own = Basis.coordinates(len(tokens)) if basis is None else basis.of(role)
        with evaluating(readout.model):
            trial = _Trial(readout, task, _swaps(task, operand, len(tokens)))
            tables = {
                (name, axis, tuple(rows)): EmbeddingTable(
                    name, len(rows), axis=axis, rows=rows, basis=own
                )
                for name, axis, rows in _candidates(readout.model, tokens, operand)
            }
            place = next((p for p, table in tables.items() if trial.is_table(table, p[2])), None)
            if place is None:
                return [], trial.why_none(tables)
        found.setdefault(place, Found(tables[place], [])).bases.append(own)
    return list(found.values()), ""


def _candidates(
    model: nn.Module, tokens: Tensor, operand: int
) -> Iterator[tuple[str, int, list[int]]]:
    """Each axis of a weight that has room for the tokens, or for both operands' in turn."""
    for name, weight in (*model.named_parameters(), *model.named_buffers()):
        is_matrix = weight.is_floating_point() and weight.ndim > 1
        for axis, length in enumerate(weight.shape if is_matrix else ()):
            shifts = {0, length // 2, len(tokens)} if operand else {0}
            for shift in sorted(shifts):
                if tokens.max() + shift < length:
                    yield name, axis, (tokens + shift).tolist()


@own_arithmetic
def _swaps(task: Task, operand: int, size: int) -> list[_Swap]:
    swaps = []
    for first in range(min(_SWAPS, size - 1)):
        rows = [first * size // _SWAPS % (size - 1), size - 1]
        if (layout := task.layout) is None:
            # Nearly all of them, since two inputs that it ignores would change nothing.
            rows, inputs = list(range(first, size)), task.test.inputs[:32]
            swapped = inputs.clone()
            swapped[:, rows] = inputs[:, rows[::-1]]
            swaps.append(_Swap(rows, inputs, swapped, None))
            continue
        # The other operand avoids these two, in case it reads the same table.
        others = [each for each in range(size) if each not in rows][:8] or [0]
        pairs = (
            torch.cartesian_prod(torch.tensor(each), torch.tensor(others))
            for each in (rows, rows[::-1], others[:2])
        )
        swaps.append(
            _Swap(rows, *(layout.inputs(each.flip(1) if operand else each) for each in pairs))
        )
    return swaps


class _Trial:
    def __init__(self, readout: Readout, task: Task, swaps: list[_Swap]) -> None:
        self._readout, self._swaps = readout, swaps
        self._classes = None if task.layout is None else task.layout.classes
        self._intact = [(self._outputs(each.inputs), self._outputs(each.swapped)) for each in swaps]

    def is_table(self, table: EmbeddingTable, ids: tuple[int, ...]) -> bool:
        """A swap of inputs that the model ignores shows nothing either way."""
        has_shown = False
        for swap, (before, wanted) in zip(self._swaps, self._intact, strict=True):
            kept = self._comparable(before, [ids[row] for row in swap.rows])
            error, change = (
                each[:, kept].norm()
                for each in (self._after(table, swap, swap.inputs) - wanted, before - wanted)
            )
            if change != 0 and not error < 0.05 * change + 1e-6 * wanted[:, kept].norm():
                return False
            has_shown |= bool(change > 0)
        return has_shown

    def why_none(self, tables: dict[tuple[str, int, tuple[int, ...]], EmbeddingTable]) -> str:
        if all(torch.equal(*both) for both in self._intact):
            return "its outputs do not change when the inputs do"
        names = dict.fromkeys(
            bare_name(name) for (name, _, ids), table in tables.items() if self._is_read(table, ids)
        )
        if not names:
            return "no weight was found that has one row for each token or input"
        return (
            f"the tokens are read through {' and '.join(names)}, but swapping two rows of one "
            "weight is not the same as swapping two tokens, as when tables are summed or pruned"
        )

    def _is_read(self, table: EmbeddingTable, ids: tuple[int, ...]) -> bool:
        """Whether its rows matter to the inputs with those tokens, and to no others."""
        swap, (before, _) = self._swaps[-1], self._intact[-1]
        if swap.bystanders is None:
            return False
        kept = self._comparable(before, [ids[row] for row in swap.rows])
        own, others = (
            (self._after(table, swap, each) - self._outputs(each))[:, kept].norm()
            for each in (swap.inputs, swap.bystanders)
        )
        return bool(others < 1e-3 * own)

    def _comparable(self, outputs: Tensor, swapped_ids: list[int]) -> Tensor:
        """The outputs that are answers. A readout that is tied to the table swaps two of them."""
        columns = torch.arange(outputs.shape[1], device="cpu")
        if self._classes is None or len(columns) <= max(2, int(self._classes.max())):
            return columns
        return self._classes[~torch.isin(self._classes, columns.new_tensor(swapped_ids))]

    def _after(self, table: EmbeddingTable, swap: _Swap, inputs: Tensor) -> Tensor:
        def swap_rows(matrix: Tensor) -> Tensor:
            matrix[swap.rows] = matrix[swap.rows[::-1]]
            return matrix

        with table.patched(self._readout.model, swap_rows):
            return self._outputs(inputs)

    def _outputs(self, inputs: Tensor) -> Tensor:
        return next(self._readout.stream(inputs)).float().cpu().reshape(len(inputs), -1)
