"""Ranking a checkpoint's matrices as token tables, with no model to experiment on."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from torch import Tensor

from grokmetrics import measures
from grokmetrics._support import checks
from grokmetrics.bases import Basis, as_basis
from grokmetrics.measures.internal import chance_concentration, is_buffer

_MAX_TOKENS = 1024


class Candidate(NamedTuple):
    name: str
    axis: int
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
            readings = [
                each for each in _readings(name, weight, modulus, basis) if each.concentration >= 0
            ]
            best += sorted(readings, key=_shortfall)[:1]
    return sorted(best, key=_shortfall)


def _shortfall(candidate: Candidate) -> float:
    return candidate.chance - candidate.concentration


def _readings(
    name: str, weight: Tensor, modulus: int | None, basis: Basis | None
) -> Iterator[Candidate]:
    """The tokens come first on either axis, and up to two others such as "=" may follow."""
    for axis, length in enumerate(weight.shape):
        plausible = range(max(length - 2, 5), min(length, _MAX_TOKENS) + 1)
        for size in plausible if modulus is None else [modulus]:
            if size > length:
                continue
            rows = weight.movedim(axis, 0)[:size].float()
            width = _effective_width(rows)
            for each in _waves(size) if basis is None else [basis]:
                value = measures.concentration(rows, basis=each).value
                chance = chance_concentration(each.varying_dimensions, width)
                yield Candidate(name, axis, size, each.name, value, chance)


def _effective_width(rows: Tensor) -> float:
    """Correlated columns count as fewer, and fewer columns are more uneven by chance."""
    centered = rows - rows.mean(0)
    rank = (centered.square().sum() ** 2 / (centered @ centered.T).square().sum()).item()
    # Even independent columns look correlated in so few rows, by 1 / rows.
    return 1 / max(1 / rank - 1 / len(rows), 1 / rows.shape[1]) if rank > 0 else 1


def _waves(size: int) -> list[Basis]:
    has_logs = size > 2 and checks.is_prime(size)
    return [as_basis("plain", size), *([as_basis("log", size)] if has_logs else [])]
