"""Ranking a checkpoint's matrices as token tables, with no model to experiment on."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from grokmetrics import measures
from grokmetrics._support import checks, randomness
from grokmetrics.bases import Basis, as_basis
from grokmetrics.measures.internal import is_buffer

_MAX_TOKENS = 1024
_SPARE = 16  # tokens such as "=", before or after the others


class Candidate(NamedTuple):
    name: str
    axis: int
    offset: int
    modulus: int
    basis: str
    concentration: float
    chance: float


def ranked_tables(
    weights: Mapping[str, Tensor], modulus: int | None = None, basis: Basis | None = None
) -> list[Candidate]:
    """Each matrix in its best reading, by how far its concentration lies above chance."""
    best = []
    for name, weight in weights.items():
        if weight.ndim == 2 and min(weight.shape) > 1 and not is_buffer(name, weight):
            best += sorted(_readings(name, weight, modulus, basis), key=_shortfall)[:1]
    return sorted(best, key=_shortfall)


def _shortfall(candidate: Candidate) -> float:
    return candidate.chance - candidate.concentration


def _readings(
    name: str, weight: Tensor, modulus: int | None, basis: Basis | None
) -> Iterator[Candidate]:
    """On each axis, the run of rows and the basis in which the power is most uneven."""
    for axis, length in enumerate(weight.shape):
        plausible = range(max(length - _SPARE, 5), min(length, _MAX_TOKENS) + 1)
        sizes = plausible if modulus is None else [modulus] * (modulus <= length)
        if not sizes:
            continue
        rows = weight.movedim(axis, 0)[: max(sizes) + 4 * _SPARE].float()
        # A few random mixtures of the columns are enough to choose by.
        mixture = torch.randn(rows.shape[1], 32, generator=randomness.generator(0), device="cpu")
        sketch, best = rows if rows.shape[1] <= 32 else rows @ mixture, []
        for size in sizes:
            windows = sketch.unfold(0, size, 1).mT
            for each in _waves(size) if basis is None else [basis]:
                value, start = each.unevenness(each.varying_power(windows)).nan_to_num(-1).max(0)
                best.append((value.item(), int(start), size, each))
        _, offset, size, each = max(best, key=lambda reading: reading[0])
        window = rows[offset : offset + size]
        # Rows that repeat are periodic too, but could not tell their tokens apart.
        if window.isfinite().all() and len(window.unique(dim=0)) > size / 2:
            yield Candidate(
                name, axis, offset, size, each.name, *measures.concentration(window, basis=each)
            )


def _waves(size: int) -> list[Basis]:
    has_logs = size > 2 and checks.is_prime(size)
    return [as_basis("plain", size), *([as_basis("log", size)] if has_logs else [])]
