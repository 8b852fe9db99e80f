"""One update of the weights."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from grokmetrics._support.arithmetic import autocast_devices, autocast_only_on
from grokmetrics.optim import layers
from grokmetrics.tasks import Examples
from grokmetrics.training._cuda_graph import check_can_be_replayed, graphed


def updater(
    model: nn.Module,
    loss_on: Callable[[Examples], Tensor],
    optimizer: Optimizer,
    scheduler: LRScheduler | None,
    *,
    cuda_graph: bool,
) -> Callable[[Examples], None]:
    """A function that takes one step down a batch's loss."""
    if isinstance(scheduler, ReduceLROnPlateau):
        raise TypeError("scheduler is ReduceLROnPlateau, which needs a metric. Use your own loop.")

    argument = inspect.signature(type(optimizer).step).parameters.get("closure")
    needs_closure = argument is not None and argument.default is argument.empty

    def descend(batch: Examples) -> None:
        def closure() -> Any:
            optimizer.zero_grad()
            value = loss_on(batch)
            value.backward()
            return value

        if needs_closure:
            optimizer.step(closure)
        else:  # as a plain loop does, so that the optimizer's hooks see the gradient
            closure()
            optimizer.step()

    if devices := autocast_devices():
        loss_on, descend = _with_fresh_casts(loss_on, devices), autocast_only_on(())(descend)

    step: Callable[[Examples], None] = descend
    if cuda_graph:
        check_can_be_replayed(model, optimizer, is_scheduled=scheduler is not None)
        step = graphed(descend, optimizer)

    def update(batch: Examples) -> None:
        step(batch)
        if scheduler is not None:
            scheduler.step()

    return update


def _with_fresh_casts(
    loss_on: Callable[[Examples], Tensor], devices: list[str]
) -> Callable[[Examples], Tensor]:
    """Autocast is for the forward pass alone, and would keep its casts of the first weights."""

    def cast(batch: Examples) -> Tensor:
        torch.clear_autocast_cache()
        try:
            with autocast_only_on(devices):
                return loss_on(batch)
        finally:
            torch.clear_autocast_cache()

    return cast


def decay_of(optimizer: Optimizer) -> dict[str, float]:
    """The share by which a step of AdamW shrinks a weight, in the group where that is largest."""
    innermost = layers(optimizer)[-1]
    rates = [
        float(group["lr"]) * group["weight_decay"]
        for group in innermost.param_groups
        if isinstance(innermost, AdamW) or group.get("decoupled_weight_decay")
    ]
    return {"decay_per_step": max(rates)} if rates else {}
