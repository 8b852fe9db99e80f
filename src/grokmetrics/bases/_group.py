"""The components of any finite group, from its multiplication table alone."""

from typing import override

import torch
from torch import Tensor

from grokmetrics._support import randomness
from grokmetrics.bases._transform import Transform


class Group(Transform):
    """The real isotypic parts, in order of dimension. Element 0 must be the identity.

    They are the eigenspaces of the matrix f(g⁻¹h), for a random function f that is constant on
    conjugacy classes and has f(g) = f(g⁻¹). No character table is needed.
    """

    name, is_uniform = "group", False

    def __init__(self, product: Tensor) -> None:
        self._product = product
        inverse = product.argmin(1)
        lowest_conjugate = product[product, inverse[:, None]].amin(0)
        classes = torch.minimum(lowest_conjugate, lowest_conjugate[inverse])
        draws = torch.rand(len(product), dtype=torch.float64, generator=randomness.generator(0))
        class_function = draws[classes]
        values, vectors = torch.linalg.eigh(class_function[product[inverse]])
        # There is one eigenvalue for each class, so the widest gaps are those between components.
        cuts = values.diff().topk(len(classes.unique()) - 1).indices.sort().values + 1
        spaces = sorted(vectors.tensor_split(cuts.tolist(), dim=1), key=_rank)
        self._vectors = torch.cat(spaces, dim=1)
        dimensions = torch.tensor([space.shape[1] for space in spaces])
        self.component_of = torch.arange(len(spaces)).repeat_interleave(dimensions)

    @override
    def analyze(self, rows: Tensor) -> Tensor:
        return self._vectors.to(rows.dtype).to(rows.device).T @ rows

    @override
    def synthesize(self, coefficients: Tensor) -> Tensor:
        return self._vectors.to(coefficients.dtype).to(coefficients.device) @ coefficients

    @override
    def product(self) -> Tensor:
        return self._product


def _rank(space: Tensor) -> tuple[int, list[float]]:
    """By dimension, then by character, which puts the constant first."""
    character = space @ space[0]
    return space.shape[1], (-character).round(decimals=8).tolist()
