"""Running a network with some components in all of its token tables, or without them."""

from collections.abc import Collection
from contextlib import ExitStack
from functools import partial

import numpy as np
import torch
from torch import Tensor

from grokmetrics._support.arithmetic import own_arithmetic
from grokmetrics._support.modules import evaluating
from grokmetrics.bases import Basis
from grokmetrics.history import Floats
from grokmetrics.measures._scores import example_scores
from grokmetrics.measures._tables import Found
from grokmetrics.tasks import Examples
from grokmetrics.tasks.internal import Readout


class Knockouts:
    """Where one table serves both operands, a component is its part in either role."""

    @own_arithmetic
    def __init__(self, readout: Readout, tables: list[Found]) -> None:
        self._readout, self._tables = readout, tables
        self._vectors = {
            id(basis): basis.coefficients(torch.eye(basis.size, dtype=torch.float32))
            for each in tables
            for basis in each.bases
        }

    def margin_lost(self, examples: Examples) -> Floats:
        """For each component: the share of the mean margin that is lost without it alone.

        While that mean is still small or negative, it is a share of the margins' deviation.
        """
        basis, intact = self._tables[0].bases[0], self._scores(examples)[2]
        lost = np.zeros(len(basis.dimensions))
        for component in basis.components:
            margins = self.scores(examples, [component], is_kept=False)[2]
            lost[component] = (intact - margins).mean().item()
        return lost / max(intact.mean().item(), intact.std(correction=0).item(), 1e-30)

    def scores(
        self,
        examples: Examples,
        components: Collection[int],
        *,
        is_kept: bool,
        control: int | None = None,
    ) -> Tensor:
        """`example_scores` with only the components, or without them.

        With the seed of a `control`, others of the same dimension take their place.
        """
        with ExitStack() as patches:
            for each in self._tables:
                edit = partial(self._edited, each.bases, list(components), is_kept, control)
                patches.enter_context(each.table.patched(self._readout.model, edit))
            return self._scores(examples)

    def _scores(self, examples: Examples) -> Tensor:
        readout = self._readout
        with evaluating(readout.model):
            batches = readout.labeled(*examples)
            return torch.cat([example_scores(*readout.classified(*each)) for each in batches], 1)

    @own_arithmetic
    def _edited(
        self,
        bases: list[Basis],
        chosen: list[int],
        is_kept: bool,
        control: int | None,
        table: Tensor,
    ) -> Tensor:
        rows, basis, span = table.float().cpu(), bases[0], self._span(bases, chosen)
        if control is None:
            part = span @ (span.T @ rows)
        else:
            used = (basis.power(span) > 0.5).nonzero()[:, 0].tolist()
            free = sum(basis.varying_dimensions) - sum(basis.dimensions[k] for k in used)
            part = basis.control(rows, min(span.shape[1], free), control, avoid=used)
        return basis.ablated(rows, part, is_kept=is_kept).to(table)

    def _span(self, bases: list[Basis], components: list[int]) -> Tensor:
        """Orthonormal columns for the components in every role that one table plays."""
        chosen = torch.tensor(components, dtype=torch.long)
        vectors = [self._vectors[id(each)][torch.isin(each.component_of, chosen)] for each in bases]
        left, sizes, _ = torch.linalg.svd(torch.cat(vectors).T, full_matrices=False)
        span: Tensor = left[:, sizes > 0.03]
        return span
