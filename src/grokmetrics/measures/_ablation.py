"""Running a model on some of the components at a site."""

from collections.abc import Callable, Iterable
from typing import Any

from torch import Tensor, nn

from grokmetrics._support import randomness
from grokmetrics._support.modules import (
    BATCH_SIZE,
    private_copy,
)
from grokmetrics.bases import Basis
from grokmetrics.measures._evaluation import accuracy_of
from grokmetrics.measures._spectrum import checked_components
from grokmetrics.sites import Site
from grokmetrics.tasks import Examples
from grokmetrics.tasks.internal import Readout

DRAWS = 5  # of random controls
SAMPLE = 8192  # examples, so that an accuracy's standard error is under 0.006

MatrixEdit = Callable[[Tensor, Basis], Tensor]


def ablate(
    model: nn.Module,
    table: Site,
    *,
    keep: Iterable[int] | None = None,
    drop: Iterable[int] | None = None,
) -> nn.Module:
    """A copy of the model that has only the components `keep` at a site, or all but `drop`.

    In a table the constant stays, and so do rows that are not residues. Tied weights stay tied, so
    a readout that shares the table is ablated with it. Among activations, the neurons or heads
    that go are set to zero; `keep=[]` silences a whole layer. Source: Nanda et al. (2023).

    Args:
        model: Any module. It is left as it is.
        table: An `EmbeddingTable`, `Activations` or `Heads`.
        keep: Frequencies, a group's components, neurons or heads: their numbers, or a mask.
        drop: The same, in place of `keep`.

    Returns:
        The copy. Running it is an error if its forward pass does not go through the site.

    Examples:
        >>> from grokmetrics import EmbeddingTable, wave_share
        >>> model, table = nn.Embedding(59, 8), EmbeddingTable("weight", 59)
        >>> round(wave_share(table(ablate(model, table, keep=[3, 7])), k=2), 6)
        1.0
    """
    if (keep is None) == (drop is None):
        raise ValueError(f"keep is {keep} and drop is {drop}. Pass exactly one of them.")
    given: Any = drop if keep is None else keep
    chosen = list(given) if isinstance(given, Iterable) else given

    def part_of(matrix: Tensor, basis: Basis) -> Tensor:
        return basis.project(matrix, checked_components(chosen, basis))

    twin = private_copy(model)
    table.patch(twin, _edit(table, part_of, is_kept=drop is None))
    return twin


def ablated_accuracy(
    readout: Readout,
    site: Site,
    part_of: MatrixEdit,
    examples: Examples,
    *,
    is_kept: bool,
    batch_size: int = BATCH_SIZE,
) -> float:
    """The accuracy while a site has only this part, or all but that. The model is put back."""
    with site.patched(readout.model, _edit(site, part_of, is_kept=is_kept)):
        return accuracy_of(readout, *examples, batch_size)


def sampled(examples: Examples, size: int, seed: int = 0) -> Examples:
    rows = randomness.sample(len(examples.labels), size, seed)
    return Examples(examples.inputs[rows], examples.labels[rows])


def _edit(site: Site, part_of: MatrixEdit, *, is_kept: bool) -> Callable[[Tensor], Tensor]:
    """Keeps or drops a part of a site's values, along the axis on which they split."""

    def edit(values: Tensor) -> Tensor:
        basis, axis = site.basis_of(values)
        moved = values.movedim(axis, 0)
        matrix = moved.reshape(len(moved), -1)
        matrix = basis.ablated(matrix, part_of(matrix, basis), is_kept=is_kept)
        return matrix.reshape(moved.shape).movedim(0, axis).to(values.dtype)

    return edit
