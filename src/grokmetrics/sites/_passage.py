"""What the sites share whose values exist only during a forward pass."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any, override

from torch import Tensor, nn

from grokmetrics._support.modules import BATCH_SIZE, batches, evaluating, unwrap
from grokmetrics._support.tensors import Array
from grokmetrics.sites._site import Edit, Site, WatchedEdit


class Passage(Site):
    """A site that is reached by hooks. A forward pass that misses it is an error."""

    @abstractmethod
    def hook(self, model: nn.Module, edit: Edit, hooks: ExitStack) -> None:
        """Hooks the edit into the model, and puts what undoes that on `hooks`."""

    @override
    def patch(self, model: nn.Module, edit: Edit) -> Callable[[], object]:
        model, watched = unwrap(model), WatchedEdit(self, edit)
        with ExitStack() as hooks:
            self.hook(model, watched, hooks)
            hooks.enter_context(model.register_forward_hook(watched.check))
            return hooks.pop_all().close

    @override
    def stream(
        self, model: nn.Module, inputs: Array | None = None, *, batch_size: int = BATCH_SIZE
    ) -> Iterator[Tensor]:
        if inputs is None:
            raise ValueError("inputs is None, but activations depend on them. Pass examples.")
        for batch in batches(model, inputs, batch_size):
            # As copies, since a later layer may work in place.
            if len(seen := self.visits(model, batch, Tensor.clone)) > 1:
                raise ValueError(
                    f"{self} ran {len(seen)} times in a forward pass. Say which, as in "
                    "Activations(name, call=0)."
                )
            yield seen.pop()

    def visits(self, model: nn.Module, batch: Tensor, take: Edit) -> list[Tensor]:
        """`take(values)` for each time that one forward pass comes by."""
        seen: list[Tensor] = []
        watch(model, batch, {self: lambda values: seen.append(take(values))})
        return seen


def watch(
    model: nn.Module, inputs: Tensor, takers: Mapping[Any, Callable[[Tensor], object]]
) -> None:
    """One forward pass, in which each site's values are shown to its function."""
    model = unwrap(model)

    def shown(take: Callable[[Tensor], object], values: Tensor) -> Tensor:
        take(values)
        return values

    with evaluating(model), ExitStack() as patches:
        for site, take in takers.items():
            patches.enter_context(site.patched(model, partial(shown, take)))
        model(next(batches(model, inputs, len(inputs))))
