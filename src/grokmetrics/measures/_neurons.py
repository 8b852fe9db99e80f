"""Which component each neuron computes with."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from grokmetrics._support.arithmetic import own_arithmetic
from grokmetrics._support.modules import BATCH_SIZE
from grokmetrics._support.tensors import at_least_float32, float64
from grokmetrics.bases import Basis
from grokmetrics.history import Floats, Steps
from grokmetrics.measures._layers import Layers
from grokmetrics.measures._logits import layout_of
from grokmetrics.measures._similarity import basis_of
from grokmetrics.sites import Activations, watch
from grokmetrics.tasks import Task

CLUSTERED = 0.85


class Neurons(NamedTuple):
    """Each neuron's best component, and how well it fits.

    Attributes:
        component: (neurons,). It is -1 for a neuron that hardly varies, beside the others.
        explained: The share of the neuron's variance in that component, (neurons,).
        clustered: The share of neurons with 85% or more explained.
        chance: What the largest component would explain of a neuron that is pure noise.
    """

    component: Steps
    explained: Floats
    clustered: float
    chance: float


def neuron_components(model: nn.Module, task: Task, site: Activations | str) -> Neurons:
    """Each neuron's component, and the share of its variance over all pairs that this explains.

    With P₀ the constant's projector, the share is that of the centered activations in
    `(P₀ + P) ⊗ (P₀ + P)`, for the best P. For a wave that is its terms in a, in b, and in their
    products. The pairs are streamed, so memory does not grow with their number.
    Source: Nanda et al. (2023).

    Args:
        model: Any module.
        task: A task with a group's basis.
        site: The neurons, or their module's name. Of a sequence, the answer's position is read.

    Returns:
        `Neurons`.

    Examples:
        >>> from grokmetrics import EmbeddingMLP, modular_addition
        >>> neurons = neuron_components(EmbeddingMLP(23), modular_addition(23), "activation")
        >>> neurons.component.shape, neurons.clustered
        ((256,), 0.0)
    """
    return clustered_neurons(model, task, [Layers(model, task).place(site)])[0]


def clustered_neurons(model: nn.Module, task: Task, sites: list[Activations]) -> list[Neurons]:
    """For several sites, in one pass."""
    first, layout = basis_of(task), layout_of(task)
    second, order = first.of("second"), len(first.tokens)
    sums = {site: _Sums(first) for site in sites}

    def take(site: Activations, rows: Tensor, values: Tensor) -> None:
        sums[site].add(rows, at_least_float32(values.cpu()).reshape(len(rows), order, -1))

    for rows in torch.arange(order, device="cpu").split(max(1, BATCH_SIZE // order)):
        inputs = layout.inputs(torch.cartesian_prod(first.tokens[rows], second.tokens))
        watch(model, inputs, {site: partial(take, site, rows) for site in sites})
    return [_neurons(each, first) for each in sums.values()]


def _neurons(sums: _Sums, first: Basis) -> Neurons:
    order = len(first.tokens)
    explained, best = sums.shares().max(0)
    is_dead = ~explained.isfinite()
    component = (best + 1).masked_fill(is_dead, -1).numpy()
    explained = explained.masked_fill(is_dead, 0).clamp_max(1)
    chance = ((max(first.dimensions) + 1) ** 2 - 1) / (order**2 - 1)
    return Neurons(
        component, explained.numpy(), float((explained.numpy() >= CLUSTERED).mean()), chance
    )


class _Sums:
    """The coefficients in (P₀ + P) ⊗ (P₀ + P) for every P, built from some rows a at a time."""

    @own_arithmetic
    def __init__(self, first: Basis) -> None:
        order = len(first.tokens)
        # By element, both operands have the same vectors: (coefficient, element).
        self._vectors = first.coefficients(torch.eye(first.size, dtype=torch.float64))[
            :order, first.tokens
        ]
        self._component_of, self._count = first.component_of[:order], first.components.stop
        # Neighboring components of one dimension are multiplied as one batch.
        dimensions, counts = torch.tensor(first.dimensions[1 : self._count]).unique_consecutive(
            return_counts=True
        )
        self._groups = list(zip(counts.tolist(), dimensions.tolist(), strict=True))
        self._origin: Tensor | None = None

    @own_arithmetic
    def add(self, rows: Tensor, values: Tensor) -> None:
        """Takes the activations (rows, b, neurons)."""
        vectors, neurons = self._vectors.to(values.dtype), values.shape[2]
        if self._origin is None:
            self._origin = values[0, 0].clone()
            self._squares, self._in_a, self._in_b = (
                torch.zeros(neurons, dtype=torch.float64),
                *values.new_zeros(2, len(vectors), neurons),
            )
            self._products = [values.new_zeros(count, d, d * neurons) for count, d in self._groups]
        values = values - self._origin  # so that a neuron that never varies is exactly zero
        by_b, left = vectors @ values, vectors[:, rows]
        self._squares += float64(values.square_().sum((0, 1)))
        self._in_a.addmm_(left, by_b[:, 0])
        self._in_b += (left[0] @ by_b.flatten(1)).view_as(self._in_b)
        start = 1
        for (count, d), products in zip(self._groups, self._products, strict=True):
            block = slice(start, start := start + count * d)
            right = by_b[:, block].reshape(len(rows), count, d * neurons).transpose(0, 1)
            products.baddbmm_(left[block].reshape(count, d, -1), right)

    def shares(self) -> Tensor:
        """Each varying component's share of each neuron's variance, (components, neurons)."""
        neurons = len(self._squares)
        alone = float64(self._in_a.square() + self._in_b.square())
        power = alone.new_zeros(self._count, neurons).index_add_(0, self._component_of, alone)[1:]
        power += torch.cat(
            [float64(p.view(len(p), -1, neurons).square().sum(1)) for p in self._products]
        )
        variance = self._squares - float64(self._in_a[0]).square()
        return power / variance.where(variance > 1e-8 * variance.max(), torch.nan)
