"""How a model lays its activations out, found by running it."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from statistics import mode

import torch
from torch import Tensor, nn

from grokmetrics._support.modules import batches, evaluating, unwrap
from grokmetrics.sites import Activations, survey
from grokmetrics.tasks import Task
from grokmetrics.tasks.internal import Readout

_LONGEST = 256  # sequence whose positions are each tried


class Layers:
    """The examples lie along the axis that grows with the batch, and the answer is read at the
    position without which there is no output.

    Attributes:
        sites: Each module's output in the order made, with the examples first and at that position.
        length: The number of positions, if the inputs are tokens and some layer has positions.
        position: The answer's position, or None if the outputs read several or there are none.
    """

    def __init__(self, model: nn.Module, task: Task) -> None:
        self._model = unwrap(model)
        example = task.train.inputs[:1]
        self._few, self._more = (self._copies(example, count) for count in (2, 3))
        few, more = (_shapes(self._model, batch) for batch in (self._few, self._more))
        calls = Counter(site.name for site in few)
        shapes = dict(
            found
            for site in few
            if (found := _by_example(site, few[site], more.get(site))) is not None
        )
        shapes = {s if calls[s.name] > 1 else replace(s, call=None): v for s, v in shapes.items()}
        sequences = (
            [] if example.is_floating_point() else [s for s in shapes if len(shapes[s]) == 2]
        )
        # Not the first layer's, since a model may add tokens of its own.
        self.length = mode(shapes[site][0] for site in sequences) if sequences else None
        self._sequences = [site for site in sequences if shapes[site][0] == self.length]
        self.position = self._position_read(Readout(model, task.objective), example, task.position)
        self.sites = [self._at_position(site, shape) for site, shape in shapes.items()]

    def place(self, site: Activations | str) -> Activations:
        """Any site, as those in `sites` are. What it says of its own axes stands."""
        site = Activations(site) if isinstance(site, str) else site
        if site.position is not None or site.batch_axis:
            return site
        few, more = (site.read(self._model, batch).shape for batch in (self._few, self._more))
        if (found := _by_example(site, few, more)) is None:
            raise ValueError(f"{site} has shape {tuple(few)} for 2 examples, and no axis for them.")
        return self._at_position(*found)

    def is_a_whole_sequence(self, site: Activations) -> bool:
        return replace(site, of="output") in self._sequences

    def positions_of(self, inputs: Tensor, changed: Tensor) -> list[int]:
        """Where two inputs first differ inside a model, which may add tokens of its own."""
        batch = torch.stack([inputs, changed])
        for site in self._sequences:
            values = site.read(self._model, batch)
            with suppress(ValueError):  # what goes in may be tokens
                entering = replace(site, of="input").read(self._model, batch)
                values = entering if entering.shape == values.shape else values
            if (differs := (values[0] != values[1]).any(1)).any():
                return differs.nonzero()[:, 0].tolist()
        return []

    def _copies(self, example: Tensor, count: int) -> Tensor:
        return next(batches(self._model, example.repeat_interleave(count, 0)))

    def _at_position(self, site: Activations, shape: tuple[int, ...]) -> Activations:
        is_a_sequence = len(shape) == 2 and shape[0] == self.length
        return replace(site, position=self.position) if is_a_sequence else site

    def _position_read(self, readout: Readout, example: Tensor, usual: int) -> int | None:
        """Each copy of an example gets NaN at one position, in the last layer that has them."""
        if self.length is None or self.length > _LONGEST:
            return None if self.length is None else usual
        batch = self._copies(example, self.length)

        def spoiled(values: Tensor) -> Tensor:
            diagonal = torch.eye(len(values), dtype=torch.bool, device=values.device)
            return values.masked_fill(diagonal[..., None], torch.nan)

        with evaluating(self._model):
            readout(batch)
            with self._sequences[-1].patched(self._model, spoiled):
                is_read = readout(batch).reshape(len(batch), -1).isnan().any(1)
        return int(is_read.int().argmax()) if is_read.sum() == 1 else None


def _shapes(model: nn.Module, batch: Tensor) -> dict[Activations, torch.Size]:
    shapes: dict[Activations, torch.Size] = {}
    survey(model, batch, lambda site, values: shapes.setdefault(site, values.shape))
    return shapes


def _by_example(
    site: Activations, few: torch.Size, more: torch.Size | None
) -> tuple[Activations, tuple[int, ...]] | None:
    """The site with its `batch_axis`, and one example's shape, from its shapes for 2 and for 3."""
    for axis, length in enumerate(few):
        if length == 2 and more == (*few[:axis], 3, *few[axis + 1 :]):
            return replace(site, batch_axis=axis), (*few[:axis], *few[axis + 1 :])
    return None
