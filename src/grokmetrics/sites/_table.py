"""Where a model keeps its residues."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, override

import torch
from torch import Tensor, nn

from grokmetrics._support import checks
from grokmetrics._support.arithmetic import own_arithmetic
from grokmetrics._support.modules import BATCH_SIZE, Weights, resolve
from grokmetrics._support.tensors import Array, is_sharded, whole
from grokmetrics.bases import Basis, BasisLike, as_basis
from grokmetrics.sites._site import Edit, Site


class Block(NamedTuple):
    """One run of residues: `tensor.index_select(axis, rows)`."""

    name: str
    tensor: Tensor
    axis: int
    rows: Tensor

    def read(self, source: Tensor) -> Tensor:
        return source.movedim(self.axis, 0)[self.rows].reshape(len(self.rows), -1)


class EmbeddingTable(Site):
    """Says where the residues live. `table(model)` is then their matrix (modulus, width).

    It never guesses, since a wrong guess gives a plausible wrong number. It also reads a state
    dict, and finds its parameter under `torch.compile`, DDP and FSDP2.

    Args:
        name: The parameter's name, or several names where each operand has a table.
        modulus: The number of residues, group elements or input bits.
        axis: The axis that runs over tokens. Needed unless the parameter is an `nn.Embedding`'s,
            or exactly one axis has the length `modulus`.
        offset: The index of residue 0, or several where each operand has its own rows. Needed
            unless the axis has exactly `modulus` entries.
        rows: In place of `offset`, the index of each residue in turn: token ids, say.
        basis: The task's `Basis`, or "plain", or "log" for multiplication and division. In the log
            basis `table(model)` has `modulus - 1` rows: zero is left out, and the rest are sorted
            by powers of the smallest primitive root. `table.read(model)` is always in token order.

    Several names or offsets give their matrices side by side, so that their powers add.

    Examples:
        >>> model = nn.ModuleDict({"embed": nn.Embedding(114, 128)})
        >>> EmbeddingTable("embed.weight", 113, offset=0)(model).shape
        torch.Size([113, 128])
        >>> one_hot = nn.Linear(2 * 59, 100)
        >>> EmbeddingTable("weight", 59, axis=1, offset=[0, 59])(one_hot).shape
        torch.Size([59, 200])
    """

    @own_arithmetic
    def __init__(
        self,
        name: str | Sequence[str],
        modulus: int,
        *,
        axis: int | None = None,
        offset: int | Sequence[int] | None = None,
        rows: Iterable[int] | None = None,
        basis: BasisLike = "plain",
    ) -> None:
        self.name, self.axis, self.offset = name, axis, offset
        self.modulus = checks.integer("modulus", modulus, 2)
        self._names = [name] if isinstance(name, str) or not isinstance(name, Sequence) else name
        if not self._names or not all(isinstance(each, str) for each in self._names):
            raise TypeError(f'name is a {type(name).__name__}. Pass a name such as "embed.weight".')
        self.basis, order = as_basis(basis, self.modulus), torch.arange(self.modulus)
        if rows is None:
            offsets = offset if isinstance(offset, Sequence) else [offset or 0]
            self._rows = [order + checks.integer("offset", each, 0) for each in offsets]
        elif offset is not None:
            raise ValueError(f"offset is {offset} and rows are given too. Pass only one.")
        else:
            ids = [checks.integer("Each of rows", row, 0) for row in rows]
            if len(ids) != modulus or len(set(ids)) != modulus:
                raise ValueError(
                    f"rows has {len(ids)} entries, {len(set(ids))} of them distinct. "
                    f"Pass a row of its own for each of the {modulus} residues."
                )
            self._rows = [torch.tensor(ids)]
        self._is_placed = rows is not None or offset is not None
        if len(torch.cat(self._rows).unique()) != len(order) * len(self._rows):
            raise ValueError(f"offset is {offset}. Pass offsets at least {modulus} apart.")

    def __call__(self, model: Weights) -> Tensor:
        """A copy of the residues' vectors, (modulus, width). Under FSDP2, call on every rank."""
        return self.basis.short_form(_side_by_side(self.blocks(model)))

    @override
    def stream(
        self, model: Weights, inputs: Array | None = None, *, batch_size: int = BATCH_SIZE
    ) -> Iterator[Tensor]:
        yield _side_by_side(self.blocks(model))

    @override
    def patch(self, model: nn.Module, edit: Edit) -> Callable[[], object]:
        blocks = self.blocks(model)
        if any(is_sharded(block.tensor) for block in blocks):
            raise ValueError("model is sharded. Load its full state dict into an unsharded model.")
        original = _side_by_side(blocks)
        _overwrite(blocks, edit(original.clone()))
        return lambda: _overwrite(blocks, original)

    @override
    def basis_of(self, values: Tensor) -> tuple[Basis, int]:
        return self.basis, 0

    def __repr__(self) -> str:
        place = f"offset={self.offset}"
        if self._is_placed and self.offset is None:
            rows = self._rows[0].tolist()
            span = range(rows[0], rows[0] + len(rows))
            place = f"rows={span if rows == list(span) else rows}"
        return (
            f"EmbeddingTable({self.name!r}, {self.modulus}, axis={self.axis}, {place}, "
            f"basis={self.basis.name!r})"
        )

    def blocks(self, model: Weights) -> list[Block]:
        """Where the rows are in this model. It raises if they are not."""
        if isinstance(model, Mapping):
            tensors = model
        else:
            tensors = dict(model.named_parameters(remove_duplicate=False))
            if not all(name in tensors for name in self._names):
                tensors.update(model.named_buffers(remove_duplicate=False))
        blocks = []
        for wanted in self._names:
            name = resolve(wanted, tensors, "parameter")
            owner = None
            if isinstance(model, nn.Module):
                owner = functools.reduce(getattr, name.split(".")[:-1], model)
            axis = self._axis_of(name, tuple(tensors[name].shape), isinstance(owner, nn.Embedding))
            blocks += [Block(name, tensors[name], axis, rows) for rows in self._rows]
        return blocks

    def _axis_of(self, name: str, shape: tuple[int, ...], is_embedding: bool) -> int:
        matches = [axis for axis, length in enumerate(shape) if length == self.modulus]
        if self.axis is not None:
            axis = checks.integer("axis", self.axis, -len(shape), len(shape) - 1) % len(shape)
        elif is_embedding or len(matches) == 1:
            axis = 0 if is_embedding else matches[0]
        else:
            placed = "" if self._is_placed or matches else ", offset=0"
            calls = [f"axis={i}{placed}" for i, size in enumerate(shape) if size >= self.modulus]
            remedy = " or ".join(calls) or "a smaller modulus"
            raise ValueError(
                f'"{name}" has shape {shape} and modulus is {self.modulus}, so which axis holds '
                f"the residues is unclear. Pass {remedy}."
            )
        needed = max(int(rows.max()) for rows in self._rows) + 1
        if shape[axis] < needed:
            raise ValueError(
                f'"{name}" has shape {shape}, but modulus {self.modulus} placed there needs '
                f"{needed} entries on axis {axis}. Correct modulus, axis, offset or rows."
            )
        if shape[axis] != self.modulus and not self._is_placed:
            raise ValueError(
                f'"{name}" has shape {shape}: {shape[axis]} rows on axis {axis}, but modulus is '
                f"{self.modulus}. Pass offset=0 if the residues come first, or the row of "
                "residue 0."
            )
        return axis


def _side_by_side(blocks: Sequence[Block]) -> Tensor:
    return torch.cat([block.read(whole(block.tensor.detach())) for block in blocks], dim=1)


def _overwrite(blocks: Sequence[Block], matrix: Tensor) -> None:
    widths = [block.tensor.numel() // block.tensor.shape[block.axis] for block in blocks]
    for block, part in zip(blocks, matrix.split(widths, dim=1), strict=True):
        target = block.tensor.data.movedim(block.axis, 0)
        target[block.rows] = part.reshape(-1, *target.shape[1:]).to(target)
    torch.clear_autocast_cache()  # or the model would go on with its casts of the old rows
