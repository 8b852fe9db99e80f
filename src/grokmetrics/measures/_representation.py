"""Measures that need no Fourier basis, and so suit real tasks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from grokmetrics._support import checks, randomness
from grokmetrics._support.arithmetic import own_arithmetic
from grokmetrics._support.modules import BATCH_SIZE, batches, private_copy, unwrap
from grokmetrics._support.tensors import Array, as_tensor, float64, where_float64_works
from grokmetrics.sites import EmbeddingTable, Preactivations


def effective_rank(matrix: Array) -> float:
    """`exp(entropy(s / sum(s)))` over the singular values s of a matrix (m, n).

    The values are not squared: that variant and the stable rank are other quantities. It is NaN
    for a zero or non-finite matrix. Source: Roy and Vetterli (2007).

    Examples:
        >>> round(effective_rank(torch.diag(torch.tensor([2.0, 2.0, 2.0, 0.0]))), 4)
        3.0
    """
    tensor = float64(as_tensor(matrix))
    if tensor.ndim != 2:
        raise ValueError(f"matrix has shape {tuple(tensor.shape)}. Flatten it to two axes.")
    if not tensor.isfinite().all():
        return math.nan
    values = torch.linalg.svdvals(tensor if len(tensor) >= tensor.shape[1] else tensor.T)
    return float(torch.special.entr(values / values.sum()).sum().exp())


@own_arithmetic
def feature_similarity(a: Array, b: Array) -> float:
    """Linear CKA: `|AᵀB|² / (|AᵀA| |BᵀB|)` in Frobenius norms, once each feature's mean is removed.

    It is 1 if they differ only by a rotation, a scale and a shift, and NaN if either is constant.
    Unrelated features score above 0, by about `features / examples`, so use many examples. Memory
    is linear in the examples. Source: Kornblith et al. (2019), arXiv:1905.00414.

    Args:
        a: (examples, features). Further axes count as features.
        b: The same examples, with any number of features.

    Examples:
        >>> a = torch.tensor([[1.0, 0.0], [0.0, 2.0], [3.0, 1.0]])
        >>> round(feature_similarity(a, 5 * a.flip(1) + 1), 6)
        1.0
    """
    first, second = (float64(as_tensor(each).detach()) for each in (a, b))
    if min(first.ndim, second.ndim) < 2 or not 2 <= len(first) == len(second):
        raise ValueError(
            f"a has shape {tuple(first.shape)} and b {tuple(second.shape)}. Pass two matrices "
            "(examples, features), of the same two or more examples."
        )
    # The first row goes first, so that a constant leaves no rounding behind.
    first, second = ((each - each[:1]).flatten(1) for each in (first, second.to(first.device)))
    first, second = (each - each.mean(0) for each in (first, second))
    if len(first) < max(first.shape[1], second.shape[1]):  # then these are the smaller products
        own, other = first @ first.T, second @ second.T
        return float((own * other).sum() / (own.norm() * other.norm()))
    shared = (first.T @ second).square().sum()
    return float(shared / ((first.T @ first).norm() * (second.T @ second).norm()))


def softmax_collapse(logits: Array, *, dtype: torch.dtype | None = None) -> float:
    """The share of samples whose `sum(exp(z - max z))` rounds to exactly 1.

    Such a sample's correct class gets no gradient. Source: Prieto et al. (2025).

    Args:
        logits: (..., classes).
        dtype: The dtype in which the loss is computed. By default, that of the logits.

    Examples:
        >>> logits = torch.tensor([[20.0, 0.0], [5.0, 0.0]])
        >>> softmax_collapse(logits), softmax_collapse(logits, dtype=torch.float64)
        (0.5, 0.0)
    """
    z = as_tensor(logits)
    z = z if dtype is None else where_float64_works(z).to(dtype)
    return float64((z - z.amax(-1, keepdim=True)).exp_().sum(-1) == 1).mean().item()


class Sparsity(NamedTuple):
    """`inactive` is a share of all activations, and `dead` a share of the units."""

    inactive: float
    dead: float


def activation_sparsity(
    model: nn.Module,
    inputs: Array,
    *,
    layers: Sequence[str] | None = None,
    unit_axis: int | None = None,
    batch_size: int = BATCH_SIZE,
) -> Sparsity:
    """The share of pre-activations that are at most 0, and of units for which all are.

    Args:
        model: Any module.
        inputs: (n, ...).
        layers: Names of modules whose outputs are pre-activations. By default, the inputs of
            every ReLU, LeakyReLU, GELU, SiLU and ELU, whether a module or a function.
        unit_axis: The axis that runs over units. By default the channels after a convolution,
            and otherwise the last axis.
        batch_size: The examples in one forward pass.

    Examples:
        >>> activation_sparsity(nn.ReLU(), torch.tensor([[1.0, -1.0], [-1.0, -1.0]]))
        Sparsity(inactive=0.75, dead=0.5)
    """
    site, total = Preactivations(layers, unit_axis), 0
    active: list[Tensor] = []
    for batch in batches(model, inputs, batch_size):
        signs = site.visits(model, batch, _signs)
        total += sum(each.numel() for each in signs)
        active.append(torch.cat([each.flatten(0, -2).sum(0, dtype=torch.int32) for each in signs]))
    per_unit = torch.stack(active).sum(0)
    return Sparsity(1 - per_unit.sum().item() / total, float64(per_unit == 0).mean().item())


def local_complexity(
    model: nn.Module,
    inputs: Array,
    *,
    table: EmbeddingTable | None = None,
    radius: float = 0.05,
    points: int = 16,
    layers: Sequence[str] | None = None,
    seed: int = 0,
    batch_size: int = BATCH_SIZE,
) -> float:
    """The mean number of units whose pre-activation changes sign around an input.

    Around each input it takes the points ± r along `points / 2` random orthonormal directions.
    Source: Humayun, Balestriero and Baraniuk (2024), arXiv:2402.15555.

    Args:
        model: Any module.
        inputs: Real values (n, ...), or tokens.
        table: For tokens: the embedding, each row of which is moved by r.
        radius: r, as a share of the root mean square norm of the inputs or the table's rows.
            An absolute r would mistake a shrinking embedding for growing complexity.
        points: An even number, at most twice the dimension.
        layers: As for `activation_sparsity`.
        seed: Draws the directions.
        batch_size: The examples in one forward pass.

    Examples:
        >>> local_complexity(nn.ReLU(), torch.tensor([[1.0, 0.0, -1.0]]), points=6)
        1.0
    """
    samples = as_tensor(inputs)
    if table is None and not samples.is_floating_point():
        raise ValueError(f"inputs are {samples.dtype} tokens. Pass their embedding as table=.")
    model = unwrap(model) if table is None else private_copy(model)
    centers = samples.flatten(1) if table is None else table.read(model)
    if checks.integer("points", points, 2, 2 * centers.shape[1]) % 2:
        raise ValueError(f"points is {points}. Pass an even number.")
    # Each token has directions of its own, so that an example's operands move independently.
    shape = (1 if table is None else len(centers), centers.shape[1], points // 2)
    frames = _orthonormal(shape, seed).to(centers)
    r = checks.number("radius", radius, above=True) * centers.square().sum(1).mean().sqrt()
    moves, site = r * torch.cat([frames, -frames], 2).movedim(2, 0), Preactivations(layers)

    def signs_at(batch: Tensor, move: Tensor) -> Tensor:
        if table is None:
            batch = batch + move.view(batch.shape[1:]).to(batch)
        else:
            table.patch(model, lambda _: centers + move)
        return torch.cat([signs.flatten() for signs in site.visits(model, batch, _signs)])

    crossings = 0
    for batch in batches(model, samples, batch_size):
        first = signs_at(batch, moves[0])
        changed = torch.zeros_like(first)
        for move in moves[1:]:
            changed |= signs_at(batch, move) ^ first
        crossings += int(changed.count_nonzero())
    return crossings / len(samples)


def _signs(preactivations: Tensor) -> Tensor:
    return preactivations > 0


@own_arithmetic
def _orthonormal(shape: tuple[int, ...], seed: int) -> Tensor:
    frames: Tensor = torch.linalg.qr(torch.randn(shape, generator=randomness.generator(seed))).Q
    return frames
