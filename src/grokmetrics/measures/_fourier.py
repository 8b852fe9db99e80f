"""Waves in a matrix (modulus, width), whose rows are the residues in order."""

import functools
import math
from collections.abc import Iterable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from grokmetrics._support import checks, randomness
from grokmetrics._support.tensors import (
    Array,
    as_tensor,
    at_least_float32,
    float64,
    where_float64_works,
)

MAX_ENTRIES = 2**28


def fourier_power(matrix: Array) -> Tensor:
    """The power at each frequency, summed over columns.

    With p rows, `power[f] = c * sum over columns of |DFT(column)[f]|² / p`, where c is 2 for a
    frequency that has a mirror image, and 1 for the constant and for p / 2.

    Args:
        matrix: (modulus, width).

    Returns:
        (modulus // 2 + 1,), indexed by frequency. It sums to the matrix's squared norm.

    Examples:
        >>> fourier_power(torch.tensor([[1.0], [0.0], [-1.0], [0.0]]))
        tensor([0., 2., 0.])
    """
    tensor = checked_matrix(matrix)
    constant = float64(tensor).sum(0).square().sum(0, keepdim=True) / len(tensor)
    return torch.cat([constant, _wave_power(tensor)]).to(
        torch.promote_types(tensor.dtype, torch.float32)
    )


def wave_share(matrix: Array, k: int = 5) -> float:
    """The share of the non-constant power that the `k` strongest frequencies hold.

    It is NaN for a constant or non-finite matrix. Compare it with `chance_wave_share`.
    Source: Mahapatra (2026), after Nanda et al. (2023).

    Examples:
        >>> angles = torch.arange(59.0)[:, None] * 2 * math.pi / 59
        >>> round(wave_share(torch.cos(3 * angles) + 2 * torch.sin(7 * angles), k=1), 4)
        0.8
    """
    rows = checked_matrix(matrix)
    return wave_shares(rows, checks.integer("k", k, 1, len(rows) // 2)).item()


def top_frequencies(matrix: Array, k: int) -> list[int]:
    """The `k` strongest frequencies, strongest first. The constant is never among them.

    Examples:
        >>> angles = torch.arange(59.0)[:, None] * 2 * math.pi / 59
        >>> top_frequencies(torch.cos(3 * angles) + 2 * torch.sin(7 * angles), 2)
        [7, 3]
    """
    power = _wave_power(checked_matrix(matrix))
    k = checks.integer("k", k, 0, len(power))
    if not power.isfinite().all():
        raise ValueError("matrix holds NaN or infinity, so no frequency is strongest.")
    return (power.argsort(descending=True, stable=True)[:k] + 1).tolist()


def keep_frequencies(matrix: Array, frequencies: Iterable[int]) -> Tensor:
    """The matrix (modulus, width) rebuilt from its constant and the given frequencies alone.

    Examples:
        >>> keep_frequencies(torch.tensor([[4.0], [0.0], [0.0], [0.0]]), [2]).flatten()
        tensor([2., 0., 2., 0.])
    """
    return _filtered(matrix, frequencies, keep=True)


def drop_frequencies(matrix: Array, frequencies: Iterable[int]) -> Tensor:
    """The matrix (modulus, width) without the given frequencies. Its constant stays.

    Examples:
        >>> drop_frequencies(torch.tensor([[4.0], [0.0], [0.0], [0.0]]), [2]).flatten()
        tensor([ 3.,  1., -1.,  1.])
    """
    return _filtered(matrix, frequencies, keep=False)


@functools.lru_cache
def chance_wave_share(modulus: int, width: int, k: int = 5) -> float:
    """The mean `wave_share` of a matrix (modulus, width) of independent normal entries.

    It lies above `k / waves`, because the share picks the largest. Each wave's power is
    chi-squared and the share is independent of the total, so the mean share is
    `E[sum of the top k] / E[total]`, and the top k sum to `∫ min(k, waves above x) dx`.

    Examples:
        >>> round(chance_wave_share(59, 128), 3), round(chance_wave_share(59, 8), 2)
        (0.195, 0.27)
    """
    from scipy import integrate, stats

    modulus, width = checks.integer("modulus", modulus, 2), checks.integer("width", width, 1)
    k = checks.integer("k", k, 1, modulus // 2)
    paired = (modulus - 1) // 2
    # The substitution x = root² smooths the unpaired wave's density at zero.
    root = np.linspace(0, math.sqrt(stats.chi2.isf(1e-12 / modulus, 2 * width)), 8001)
    above = stats.chi2.sf(root**2, 2 * width)
    unpaired = stats.chi2.sf(root**2, width) if modulus % 2 == 0 else 0.0
    counted = paired * above * stats.binom.cdf(k - 1, max(paired - 1, 0), above)
    counted += k * stats.binom.sf(k, paired, above)
    counted += unpaired * stats.binom.cdf(k - 1, paired, above)
    return float(integrate.simpson(counted * 2 * root, x=root) / ((modulus - 1) * width))


def gini(matrix: Array) -> float:
    """The Gini coefficient of the frequencies' norms (roots of power), the constant left out.

    `mean |x_i - x_j| / (2 * mean x)`: 0 for an even spectrum, and `1 - 1 / waves` for one wave.
    Sine and cosine count as one frequency. Source: Nanda et al. (2023).

    Examples:
        >>> round(gini(torch.cos(torch.arange(9.0)[:, None] * 2 * math.pi / 9)), 4)
        0.75
    """
    norms = _wave_power(checked_matrix(matrix)).sqrt().sort().values
    ranks = torch.arange(1 - len(norms), len(norms), 2, device=norms.device)
    return ((ranks * norms).sum() / (len(norms) * norms.sum())).item()


def circle(matrix: Array, frequency: int) -> Tensor:
    """The rows (modulus, 2), centred and projected on the plane that carries one frequency.

    The plane is spanned by the frequency's cosine and sine directions. The whole rows are
    projected, so other waves blur the circle. Even a random matrix shows a rough ring if it is
    wide, so take the evidence from `wave_share` and not from the picture.

    Examples:
        >>> angles = torch.arange(7.0) * 2 * math.pi / 7
        >>> circle(torch.stack([angles.cos(), angles.sin()], 1), 1).norm(dim=1).round(decimals=4)
        tensor([1., 1., 1., 1., 1., 1., 1.], dtype=torch.float64)
    """
    rows = float64(checked_matrix(matrix))
    frequency = checks.integer("frequency", frequency, 1, len(rows) // 2)
    wave = torch.view_as_real(torch.fft.rfft(rows, dim=0)[frequency].conj().resolve_conj())
    if not wave.isfinite().all():
        return rows.new_full((len(rows), 2), math.nan)
    # The nearest orthonormal pair keeps residue 0 at one angle from snapshot to snapshot.
    left, _, right = torch.linalg.svd(wave, full_matrices=False)
    points: Tensor = (rows - rows.mean(0)) @ (left @ right)
    return points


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


def checked_frequencies(frequencies: Iterable[int], modulus: int) -> list[int]:
    if not isinstance(frequencies, Iterable):
        raise TypeError(
            f"frequencies is {frequencies!r}. Pass a list, such as top_frequencies(matrix, k)."
        )
    return sorted({checks.integer("A frequency", f, 1, modulus // 2) for f in frequencies})


def shuffled_frequencies(modulus: int, seed: int) -> list[int]:
    """Every frequency but the constant, in the random order that controls draw from."""
    return (torch.randperm(modulus // 2, generator=randomness.generator(seed)) + 1).tolist()


def wave_shares(matrices: Tensor, k: int) -> Tensor:
    """`wave_share` over any leading axes."""
    power = _wave_power(matrices)
    return power.topk(k).values.sum(-1) / power.sum(-1)


def _wave_power(rows: Tensor) -> Tensor:
    """The float64 power of frequencies 1 and up, over any leading axes."""
    modulus, width = rows.shape[-2:]
    rows = at_least_float32(where_float64_works(rows))
    # Less its first row, a constant matrix is exactly zero and leaves no rounding noise to rank.
    rows = rows - rows[..., :1, :]
    rows = F.pad(rows, (0, 1)) if width % 2 else rows
    # Two columns ride in each complex one. Their powers add up in a frequency and its mirror.
    packed = torch.view_as_complex(rows.contiguous().unflatten(-1, (-1, 2)))
    spectrum = torch.view_as_real(torch.fft.fft(packed.mT))
    power: Tensor = spectrum.square_().sum(-3).sum(-1, dtype=torch.float64)[..., 1:] / modulus
    folded = (power + power.flip(-1))[..., : modulus // 2]
    if modulus % 2 == 0:
        folded[..., -1] /= 2  # its own mirror
    return folded


def _filtered(matrix: Array, frequencies: Iterable[int], *, keep: bool) -> Tensor:
    rows = checked_matrix(matrix)
    mask = torch.full((len(rows) // 2 + 1, 1), not keep)
    mask[checked_frequencies(frequencies, len(rows))] = keep
    mask[0] = True
    spectrum = torch.fft.rfft(at_least_float32(rows), dim=0).mul_(mask.to(rows.device))
    rebuilt: Tensor = torch.fft.irfft(spectrum, n=len(rows), dim=0)
    return rebuilt.to(rows.dtype)
