"""The short ways in which users name a basis or pass a table, and what they stand for."""

import functools
from collections.abc import Sequence
from typing import Literal

import torch

from grokmetrics._support import checks
from grokmetrics.bases._basis import Axis, Basis, axis_of
from grokmetrics.bases._cyclic import Cyclic
from grokmetrics.bases._group import Group
from grokmetrics.bases._tables import usual_labeling
from grokmetrics.bases._transform import Coordinates

BasisLike = Basis | Literal["plain", "log"]


def as_basis(basis: BasisLike, size: int, *, difference: bool = False) -> Basis:
    """With `difference`, "plain" is that of subtraction and "log" that of division."""
    if isinstance(basis, Basis):
        if basis.size != size:
            raise ValueError(
                f"basis has {basis.size} tokens, and there are {size}. Pass their own."
            )
        if not difference or basis.name not in ("plain", "log"):
            return basis
    name = basis.name if isinstance(basis, Basis) else basis
    checks.one_of("basis, unless it is a Basis,", name, ("plain", "log"))
    return _waves(name, size, difference)


def basis_of_rows(basis: BasisLike, count: int) -> Basis:
    """The basis for a matrix of this many rows, which may be in the log basis's `short_form`."""
    is_short = isinstance(basis, Basis) and basis == "log" and count == basis.size - 1
    return as_basis("plain" if is_short else basis, count)


def stored_axis(length: int, dimensions: Sequence[int] | None) -> Axis:
    """The axis for a spectrum of this length, from what `Basis.stored` gave beside it."""
    if dimensions is None:
        return axis_of(Cyclic, 1, [2] * (length - 1))
    return (
        axis_of(Coordinates, 0, dimensions) if dimensions[0] else axis_of(Group, 1, dimensions[1:])
    )


@functools.lru_cache
def _waves(name: str, size: int, difference: bool) -> Basis:
    with torch.inference_mode(False), torch.device("cpu"):
        labeling = usual_labeling(name, size, difference=difference)
        return Basis(Cyclic(len(labeling.first)), labeling, size, name)
