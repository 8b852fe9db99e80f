"""How a matrix's power is spread over the components of a basis.

A matrix is (tokens, width). Without a `basis`, the components are waves and k is frequency k.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from grokmetrics._support import checks
from grokmetrics._support.tensors import Array, as_tensor, float64
from grokmetrics.bases import Basis, BasisLike, as_basis, basis_of_rows
from grokmetrics.measures._chance import chance_top_share

MAX_ENTRIES = 2**28


def fourier_power(matrix: Array, *, basis: BasisLike = "plain") -> Tensor:
    """The power in each component, summed over columns.

    With p rows, `power[f] = c * sum over columns of |DFT(column)[f]|² / p`, where c is 2 for a
    frequency that has a mirror image, and 1 for the constant and for p / 2.

    Args:
        matrix: (modulus, width).
        basis: A `Basis`, such as a task's, "plain" or "log".

    Returns:
        (components,), indexed by frequency. It sums to the matrix's squared norm.

    Examples:
        >>> fourier_power(torch.tensor([[1.0], [0.0], [-1.0], [0.0]]))
        tensor([0., 2., 0.])
    """
    rows, basis = with_basis(matrix, basis)
    return basis.power(rows)


def wave_share(matrix: Array, k: int = 5, *, basis: BasisLike = "plain") -> float:
    """The share of the non-constant power that the `k` strongest components hold.

    Source: Mahapatra (2026), after Nanda et al. (2023).

    Returns:
        A fraction, to compare with `chance_wave_share`. It is NaN for a constant or non-finite
        matrix.

    Examples:
        >>> angles = torch.arange(59.0)[:, None] * 2 * math.pi / 59
        >>> round(wave_share(torch.cos(3 * angles) + 2 * torch.sin(7 * angles), k=1), 4)
        0.8
    """
    rows, basis = with_basis(matrix, basis)
    k = checks.integer("k", k, 1, len(basis.components))
    power = basis.varying_power(rows)
    return (power.topk(k).values.sum() / power.sum()).item()


def chance_wave_share(modulus: int, width: int, k: int = 5, *, basis: BasisLike = "plain") -> float:
    """The mean `wave_share` of a matrix (modulus, width) of independent normal entries.

    It lies above `k / waves`, because the share picks the largest. Each component's power is
    chi-squared and the share is independent of the total, so the mean share is
    `E[sum of the top k] / E[total]`, and the top k sum to `∫ min(k, components above x) dx`.

    Returns:
        A fraction.

    Examples:
        >>> round(chance_wave_share(59, 128), 3), round(chance_wave_share(59, 8), 2)
        (0.195, 0.27)
    """
    dimensions = as_basis(basis, checks.integer("modulus", modulus, 2)).varying_dimensions
    width, k = checks.integer("width", width, 1), checks.integer("k", k, 1, len(dimensions))
    return chance_top_share(dimensions, width, k)


class Concentration(NamedTuple):
    """The `value` of `concentration`, and by `chance` its mean with the rows shuffled."""

    value: float
    chance: float


def concentration(matrix: Array, *, basis: BasisLike = "plain") -> Concentration:
    """How far the power has gathered in few components, in any basis and with no k.

    It is the total variation `sum of |share of power - share of dimensions| / 2` over the
    components: 0 for an even spread, and near 1 when a few small components hold everything.
    Chance is what the same rows score when shuffled, as correlated columns are uneven in any order.
    Among coordinates, each column is shuffled by itself.

    Returns:
        A `Concentration`. Its value is NaN for a constant or non-finite matrix.

    Examples:
        >>> round(concentration(torch.cos(torch.arange(9.0)[:, None] * 2 * math.pi / 9)).value, 4)
        0.75
    """
    rows, basis = with_basis(matrix, basis)
    value = basis.unevenness(basis.varying_power(rows)).item()
    # Many entries make a shuffle's value steady, so a large matrix needs few.
    draws = min(max(2**19 // rows.numel(), 2), 64)
    shuffles = torch.stack([basis.shuffled(rows, seed) for seed in range(draws)])
    return Concentration(value, basis.unevenness(basis.varying_power(shuffles)).mean().item())


def top_frequencies(matrix: Array, k: int, *, basis: BasisLike = "plain") -> list[int]:
    """The `k` strongest components. The constant is never among them.

    Returns:
        Their numbers, strongest first.

    Raises:
        ValueError: If the matrix holds NaN or infinity.

    Examples:
        >>> angles = torch.arange(59.0)[:, None] * 2 * math.pi / 59
        >>> top_frequencies(torch.cos(3 * angles) + 2 * torch.sin(7 * angles), 2)
        [7, 3]
    """
    rows, basis = with_basis(matrix, basis)
    k = checks.integer("k", k, 0, len(basis.components))
    return ranked(basis.varying_power(rows), basis)[:k]


def keep_frequencies(
    matrix: Array, frequencies: Iterable[int], *, basis: BasisLike = "plain"
) -> Tensor:
    """The matrix rebuilt from its constant and the given components alone.

    Returns:
        A new matrix of the same shape.

    Examples:
        >>> keep_frequencies(torch.tensor([[4.0], [0.0], [0.0], [0.0]]), [2]).flatten()
        tensor([2., 0., 2., 0.])
    """
    rows, basis = with_basis(matrix, basis)
    part = basis.project(rows, checked_components(frequencies, basis))
    return basis.ablated(rows, part, is_kept=True).to(rows.dtype)


def drop_frequencies(
    matrix: Array, frequencies: Iterable[int], *, basis: BasisLike = "plain"
) -> Tensor:
    """The matrix without the given components. Its constant stays.

    Returns:
        A new matrix of the same shape.

    Examples:
        >>> drop_frequencies(torch.tensor([[4.0], [0.0], [0.0], [0.0]]), [2]).flatten()
        tensor([ 3.,  1., -1.,  1.])
    """
    rows, basis = with_basis(matrix, basis)
    others = set(basis.components) - set(checked_components(frequencies, basis))
    return keep_frequencies(rows, others, basis=basis)


def gini(matrix: Array, *, basis: BasisLike = "plain") -> float:
    """The Gini coefficient of the components' norms (roots of power), the constant left out.

    Sine and cosine count as one frequency. In a group whose components differ in dimension, each
    norm is taken per dimension. Source: Nanda et al. (2023).

    Returns:
        `mean |x_i - x_j| / (2 * mean x)`: 0 for an even spectrum, and `1 - 1 / waves` for one wave.

    Examples:
        >>> round(gini(torch.cos(torch.arange(9.0)[:, None] * 2 * math.pi / 9)), 4)
        0.75
    """
    rows, basis = with_basis(matrix, basis)
    norms = basis.comparable(basis.varying_power(rows)).sqrt().sort().values
    ranks = torch.arange(1 - len(norms), len(norms), 2, device=norms.device)
    return ((ranks * norms).sum() / (len(norms) * norms.sum())).item()


def circle(matrix: Array, frequency: int, *, basis: BasisLike = "plain") -> Tensor:
    """The rows, centered and projected on the plane that carries one component.

    For a wave, the plane is spanned by its cosine and sine directions; for a larger component, by
    its two strongest. The whole rows are projected, so other waves blur the circle. Even a random
    matrix shows a rough ring if it is wide, so take the evidence from `wave_share`.

    Returns:
        The points (modulus, 2).

    Examples:
        >>> angles = torch.arange(7.0) * 2 * math.pi / 7
        >>> circle(torch.stack([angles.cos(), angles.sin()], 1), 1).norm(dim=1).round(decimals=4)
        tensor([1., 1., 1., 1., 1., 1., 1.], dtype=torch.float64)
    """
    rows, basis = with_basis(matrix, basis)
    rows, (component,) = float64(rows), checked_components([frequency], basis)
    directions = basis.coefficients(rows)[basis.component_of == component].T
    if not directions.isfinite().all():
        return rows.new_full((len(rows), 2), math.nan)
    left, _, right = torch.linalg.svd(directions, full_matrices=False)
    # The nearest orthonormal pair keeps residue 0 at one angle from snapshot to snapshot.
    plane = left @ right * left.new_tensor([1, -1]) if len(right.T) == 2 else left[:, :2]
    return torch.nn.functional.pad((rows - rows.mean(0)) @ plane, (0, 2 - plane.shape[1]))


def with_basis(matrix: Array, basis: BasisLike) -> tuple[Tensor, Basis]:
    rows = checked_matrix(matrix)
    return rows, basis_of_rows(basis, len(rows))


def checked_matrix(matrix: Array) -> Tensor:
    shape = tuple(matrix.shape if isinstance(matrix, Tensor) else np.shape(matrix))
    if len(shape) != 2 or shape[0] < 2 or shape[1] < 1:
        raise ValueError(f"matrix has shape {shape}. Pass (modulus, width), with 2 rows or more.")
    if math.prod(shape) > MAX_ENTRIES:
        raise ValueError(
            f"matrix has shape {shape}, over the limit of {MAX_ENTRIES:,} entries. "
            "Pass only the residues' rows, or fewer columns."
        )
    tensor = as_tensor(matrix)
    if tensor.is_complex():
        raise ValueError("matrix is complex. Put its real and imaginary parts side by side.")
    return tensor if tensor.is_floating_point() else float64(tensor)


def checked_components(components: Iterable[int], basis: Basis) -> list[int]:
    if not isinstance(components, Iterable):
        raise TypeError(
            f"frequencies is {components!r}. Pass a list, such as top_frequencies(matrix, k)."
        )
    components = list(components)
    if components and all(map(checks.is_flag, components)):
        if len(components) != len(basis.dimensions):
            raise ValueError(
                f"The mask has {len(components)} entries. Pass one for each of the "
                f"{len(basis.dimensions)} components, counting from 0, or pass their numbers."
            )
        components = [number for number, is_chosen in enumerate(components) if is_chosen]
    low, high = basis.components[0], basis.components[-1]
    return sorted({checks.integer("A frequency", each, low, high) for each in components})


def ranked(varying_power: Tensor, basis: Basis) -> list[int]:
    if not varying_power.isfinite().all():
        raise ValueError("matrix holds NaN or infinity, so no frequency is strongest.")
    return (varying_power.argsort(descending=True, stable=True) + basis.components.start).tolist()
