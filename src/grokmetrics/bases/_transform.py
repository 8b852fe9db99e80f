"""One kind of basis: an orthonormal transform whose coefficients fall into components."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from grokmetrics._support.tensors import float64


class Transform(ABC):
    """It acts on the second last axis, whose rows are the group's elements in order.

    Attributes:
        component_of: The component of each coefficient, (size,).
        has_constant: Whether component 0 is the constant.
        is_uniform: Whether the other components are so alike that one is a control for another.
    """

    component_of: Tensor
    has_constant = True
    is_uniform = True

    @abstractmethod
    def analyze(self, rows: Tensor) -> Tensor:
        """The coefficients (..., size, width) of rows (..., size, width)."""

    @abstractmethod
    def synthesize(self, coefficients: Tensor) -> Tensor:
        """The inverse of `analyze`."""

    def product(self) -> Tensor | None:
        """The group's multiplication table (size, size), if there is a group."""
        return None

    def power(self, rows: Tensor) -> Tensor:
        """Each component's squared norm, (..., components) in float64."""
        squares = float64(self.analyze(rows).square().sum(-1))
        totals = squares.new_zeros(*squares.shape[:-1], int(self.component_of.max()) + 1)
        return totals.index_add_(-1, self.component_of.to(totals.device), squares)


class Coordinates(Transform):
    """Each component is one row, or one block of rows."""

    has_constant = False

    def __init__(self, count: int, block: int) -> None:
        self.component_of = torch.arange(count).repeat_interleave(block)

    def analyze(self, rows: Tensor) -> Tensor:
        return rows

    def synthesize(self, coefficients: Tensor) -> Tensor:
        return coefficients
