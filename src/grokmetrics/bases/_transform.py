"""One kind of basis: an orthonormal transform whose coefficients fall into components."""

from abc import ABC, abstractmethod
from typing import override

import torch
from torch import Tensor

from grokmetrics._support.tensors import float64


class Transform(ABC):
    """It acts on the second last axis, whose rows are the group's elements in order.

    Everything that differs between kinds of basis is said here, so that a new kind is one subclass.

    Attributes:
        component_of: The component of each coefficient, (size,).
        name: The name of a basis of this kind.
        nouns: What sentences and plots call one component, and several.
        is_group: Whether the rows are a group's elements. Component 0 is then the constant.
        has_waves: Whether component k is the wave of frequency k.
        is_uniform: Whether the other components are so alike that one is a control for another.
    """

    component_of: Tensor
    name: str
    nouns = ("component", "components")
    is_group = is_uniform = True
    has_waves = False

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

    name, nouns, is_group = "coordinates", ("input", "inputs"), False

    def __init__(self, count: int, block: int) -> None:
        self.component_of = torch.arange(count).repeat_interleave(block)

    @override
    def analyze(self, rows: Tensor) -> Tensor:
        return rows

    @override
    def synthesize(self, coefficients: Tensor) -> Tensor:
        return coefficients
