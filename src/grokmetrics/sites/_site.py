"""What every place in a model can do: be read, and be patched."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from grokmetrics._support.modules import BATCH_SIZE
from grokmetrics._support.tensors import Array
from grokmetrics.bases import Basis

Edit = Callable[[Tensor], Tensor]


class Site(ABC):
    """A place in a model. `EmbeddingTable`, `Activations` and `Heads` are the kinds."""

    @abstractmethod
    def stream(
        self, model: nn.Module, inputs: Array | None = None, *, batch_size: int = BATCH_SIZE
    ) -> Iterator[Tensor]:
        """The values in pieces, so that memory stays bounded."""

    @abstractmethod
    def patch(self, model: nn.Module, edit: Edit) -> Callable[[], object]:
        """Makes the model run on `edit(values)`, and returns the function that undoes it."""

    @abstractmethod
    def basis_of(self, values: Tensor) -> tuple[Basis, int]:
        """How these values split into components, and the axis along which they do."""

    def read(
        self, model: nn.Module, inputs: Array | None = None, *, batch_size: int = BATCH_SIZE
    ) -> Tensor:
        """All the values at once."""
        return torch.cat(list(self.stream(model, inputs, batch_size=batch_size)))

    @contextmanager
    def patched(self, model: nn.Module, edit: Edit) -> Iterator[None]:
        """A context in which the model runs on `edit(values)`. Nothing is left behind.

        Raises:
            ValueError: If the edit was never applied, since the model does not pass this way.
        """
        watched = WatchedEdit(self, edit)
        undo = self.patch(model, watched)
        try:
            yield
        finally:
            undo()
        watched.check()

    def never_reached(self) -> ValueError:
        """The error for a patch that did not fire."""
        return ValueError(f"The model never passed through {self}. Name a module that runs.")


class WatchedEdit:
    """An edit that knows whether it has been applied."""

    def __init__(self, site: Site, edit: Edit) -> None:
        self._site, self._edit, self._has_fired = site, edit, False

    def __call__(self, values: Tensor) -> Tensor:
        self._has_fired = True
        return self._edit(values)

    def check(self, *_: object) -> None:
        if not self._has_fired:
            raise self._site.never_reached()
