"""The usual changes for `branch`. Each is a plain function of a model and its optimizer."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from grokmetrics._support import checks
from grokmetrics._support.modules import resolve
from grokmetrics.branching import Change
from grokmetrics.branching.internal import end_schedule
from grokmetrics.optim import assign, decay_key

__all__ = ["freeze", "rescale", "set_decay", "set_rate", "together", "wrap"]


def set_rate(lr: float) -> Change:
    """Sets the largest learning rate to `lr`. It then stays there, whatever the scheduler says.

    Parameter groups keep their proportions.

    Examples:
        >>> model = nn.Linear(1, 1)
        >>> adam = torch.optim.Adam([{"params": model.weight, "lr": 2e-3}, {"params": model.bias}])
        >>> set_rate(0.01)(model, adam)
        >>> [group["lr"] for group in adam.param_groups]
        [0.01, 0.005]
    """
    checks.number("lr", lr)

    def change(model: nn.Module, optimizer: Optimizer) -> None:
        largest = max(float(group["lr"]) for group in optimizer.param_groups)
        for group in optimizer.param_groups:
            assign(group, "lr", lr * (float(group["lr"]) / largest) if largest else lr)
        end_schedule(optimizer)

    return change


def set_decay(strength: float) -> Change:
    """Sets every group's `weight_decay`, or its strength under `DecoupledDecay` or `L2Penalty`.

    The decay keeps its kind: it is decoupled in AdamW, and an L2 penalty in Adam and SGD.

    Examples:
        >>> model = nn.Linear(1, 1)
        >>> set_decay(3)(model, adamw := torch.optim.AdamW(model.parameters()))
        >>> adamw.param_groups[0]["weight_decay"]
        3
    """
    checks.number("strength", strength)

    def change(model: nn.Module, optimizer: Optimizer) -> None:
        key = decay_key(optimizer)
        for group in optimizer.param_groups:
            assign(group, key, strength)

    return change


def rescale(factor: float, *names: str) -> Change:
    """Multiplies the named parameters or modules by `factor`, or else every trainable parameter.

    Examples:
        >>> model = nn.LayerNorm(2)
        >>> rescale(0.5, "weight")(model, torch.optim.SGD(model.parameters()))
        >>> model.weight.tolist()
        [0.5, 0.5]
    """
    checks.number("factor", factor)

    @torch.no_grad()
    def change(model: nn.Module, optimizer: Optimizer) -> None:
        trainable = [each for each in model.parameters() if each.requires_grad]
        for parameter in _named(model, names) if names else trainable:
            parameter.mul_(factor)

    return change


def freeze(name: str, *more: str) -> Change:
    """Stops the named parameters or modules from being trained, and from decaying.

    Examples:
        >>> model = nn.Linear(1, 1)
        >>> freeze("bias")(model, torch.optim.SGD(model.parameters()))
        >>> model.weight.requires_grad, model.bias.requires_grad
        (True, False)
    """

    def change(model: nn.Module, optimizer: Optimizer) -> None:
        for parameter in _named(model, [name, *more]):
            parameter.requires_grad, parameter.grad = False, None

    return change


def wrap(wrapper: Callable[..., Optimizer], *args: Any, **kwargs: Any) -> Change:
    """Goes on with `wrapper(optimizer, *args, **kwargs)`.

    Examples:
        >>> from grokmetrics import Grokfast
        >>> model = nn.Linear(1, 1)
        >>> wrap(Grokfast, gain=5)(model, torch.optim.SGD(model.parameters())).gain
        5.0
    """
    return lambda model, optimizer: wrapper(optimizer, *args, **kwargs)


def together(*changes: Change) -> Change:
    """Makes several changes, in order.

    Examples:
        >>> model = nn.Linear(1, 1)
        >>> change = together(set_rate(0.005), set_decay(1))
        >>> (group,) = change(model, torch.optim.AdamW(model.parameters())).param_groups
        >>> group["lr"], group["weight_decay"]
        (0.005, 1)
    """

    def change(model: nn.Module, optimizer: Optimizer) -> Optimizer:
        for each in changes:
            returned = each(model, optimizer)
            optimizer = returned if isinstance(returned, Optimizer) else optimizer
        return optimizer

    return change


def _named(model: nn.Module, names: Sequence[str]) -> list[nn.Parameter]:
    """Each once, though it be tied or named twice."""
    owned = {n: [each] for n, each in model.named_parameters(remove_duplicate=False)}
    owned |= {n: list(each.parameters()) for n, each in model.named_modules(remove_duplicate=False)}
    found = (p for name in names for p in owned[resolve(name, owned, "parameter or module")])
    return list(dict.fromkeys(found))
