"""One update of the weights."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from grokmetrics._support.arithmetic import autocast_devices, autocast_only_on
from grokmetrics.optim import layers
from grokmetrics.tasks import Examples
from grokmetrics.training._cuda_graph import check_can_be_replayed, graphed

_NEAR_UNDERFLOW, _LOST = 1e-34, 1e-15
_WIDE_SPREAD = 87  # of logits, past which float32's exponential underflows


def updater(
    model: nn.Module,
    forward: Callable[[Tensor], Tensor],
    loss: Callable[[Tensor, Tensor], Tensor],
    optimizer: Optimizer,
    scheduler: LRScheduler | None,
    *,
    cuda_graph: bool,
) -> Callable[[Examples], None]:
    """A function that takes one step down `loss(forward(inputs), labels)`."""
    if isinstance(scheduler, ReduceLROnPlateau):
        raise TypeError("scheduler is ReduceLROnPlateau, which needs a metric. Use your own loop.")

    argument = inspect.signature(type(optimizer).step).parameters.get("closure")
    needs_closure = argument is not None and argument.default is argument.empty
    loss_on = _batch_loss(forward, loss)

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


def _batch_loss(
    forward: Callable[[Tensor], Tensor], loss: Callable[[Tensor, Tensor], Tensor]
) -> Callable[[Examples], Tensor]:
    def loss_on(batch: Examples) -> Tensor:
        outputs = forward(batch.inputs)
        if _could_underflow(outputs):
            outputs.register_hook(_without_subnormals)
        return loss(outputs, batch.labels)

    return loss_on


def _could_underflow(logits: Tensor) -> bool:
    """Asked first, since the hook would add a twentieth to a small network's step."""
    if not logits.is_cpu or logits.dtype != torch.float32 or logits.grad_fn is None:
        return False
    low, high = logits.detach().aminmax()
    return high.item() - low.item() > _WIDE_SPREAD


def _without_subnormals(gradient: Tensor) -> Tensor:
    """Drops the terms that are near underflow, if they are also lost beside the largest.

    A network that has memorized gives many wrong classes such a gradient, and Intel's processors
    then take over ten times as long on a product.
    """
    return F.hardshrink(gradient, min(_NEAR_UNDERFLOW, _LOST * gradient.amax().item()))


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
