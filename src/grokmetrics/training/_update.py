"""One update of the weights."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from grokmetrics.tasks import Examples
from grokmetrics.training._cuda_graph import graphed


def updater(
    loss_on: Callable[[Examples], Tensor],
    optimizer: Optimizer,
    scheduler: LRScheduler | None,
    *,
    cuda_graph: bool,
) -> Callable[[Examples], None]:
    """A function that takes one step down a batch's loss."""
    if isinstance(scheduler, ReduceLROnPlateau):
        raise TypeError("scheduler is ReduceLROnPlateau, which needs a metric. Use your own loop.")

    def descend(batch: Examples) -> None:
        def closure() -> Any:
            optimizer.zero_grad()
            value = loss_on(batch)
            value.backward()
            return value

        optimizer.step(closure)

    step = (
        graphed(descend, optimizer, is_scheduled=scheduler is not None) if cuda_graph else descend
    )

    def update(batch: Examples) -> None:
        step(batch)
        if scheduler is not None:
            scheduler.step()

    return update
