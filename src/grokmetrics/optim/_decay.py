"""Two ways to pull weights toward zero."""

from collections.abc import Iterator, Sequence
from typing import Any, override

import torch
from torch import Tensor
from torch.optim import Optimizer

from grokmetrics._support import checks
from grokmetrics._support.tensors import local
from grokmetrics.optim._wrapper import OptimizerWrapper, layers


class _Decay(OptimizerWrapper):
    key: str  # where each parameter group holds its strength
    _fields = ("strength",)

    def __init__(self, optimizer: Optimizer, strength: float | Sequence[float]) -> None:
        super().__init__(optimizer)
        if any(type(layer) is type(self) for layer in layers(optimizer)):
            raise ValueError(f"optimizer already has a {type(self).__name__}. Wrap it only once.")
        groups = self.param_groups
        per_group = list(strength) if isinstance(strength, Sequence) else [strength] * len(groups)
        if len(per_group) != len(groups):
            raise ValueError(
                f"strength is {strength!r}, but the optimizer has {len(groups)} parameter "
                "groups. Pass one number, or one for each group."
            )
        per_group = [checks.number("strength", value) for value in per_group]
        self.strength = per_group if isinstance(strength, Sequence) else per_group[0]
        for group, value in zip(groups, per_group, strict=True):
            self._check(group, value, group["params"] if value else [])
        for group, value in zip(groups, per_group, strict=True):
            group[self.key] = value

    def _check(self, group: dict[str, Any], strength: float, parameters: list[Tensor]) -> None:
        name = type(self).__name__
        if group.get("weight_decay"):
            raise ValueError(
                f"optimizer already decays, with weight_decay={group['weight_decay']}, and "
                f"{name} would add to it. Build it with weight_decay=0."
            )
        for parameter in parameters:
            if parameter.requires_grad and parameter.dtype in (torch.float16, torch.bfloat16):
                raise ValueError(
                    f"optimizer holds {parameter.dtype} weights, in which a step of {name} "
                    "rounds away to nothing. Keep the weights in float32 and use autocast."
                )

    def _strength_of(self, group: dict[str, Any]) -> float:
        if self.key not in group and isinstance(self.strength, list):
            raise ValueError(
                f"strength was given per group, and a new group has none. "
                f'Give the group a "{self.key}" entry.'
            )
        return checks.number(self.key, group.get(self.key, self.strength))

    def _decaying(self) -> Iterator[tuple[dict[str, Any], float, list[Tensor]]]:
        for group in self.param_groups:
            # As in torch's optimizers, a parameter without a gradient sits the step out.
            parameters = [parameter for parameter in group["params"] if parameter.grad is not None]
            if parameters and (strength := self._strength_of(group)):
                self._check(group, strength, parameters)
                yield group, strength, parameters

    @override
    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group({**param_group, self.key: self._strength_of(param_group)})

    @override
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        strengths = [self._strength_of(group) for group in self.param_groups]
        super().load_state_dict(state_dict)
        for group, strength in zip(self.param_groups, strengths, strict=True):
            group.setdefault(self.key, strength)  # the state may be an unwrapped optimizer's


class DecoupledDecay(_Decay):
    """Weight decay apart from the gradient: `w *= 1 - lr * strength`, before the inner step.

    Around Adam this is AdamW (Loshchilov and Hutter 2019, arXiv:1711.05101).

    Args:
        optimizer: Any torch optimizer that does not decay already.
        strength: One number, or one for each parameter group. Each group keeps its own under
            the key "decoupled_decay", where it can be changed like "lr".

    Examples:
        >>> w = torch.tensor([3.0, 4.0], requires_grad=True)
        >>> optimizer = DecoupledDecay(torch.optim.SGD([w], lr=0.1), 0.5)
        >>> w.sum().backward()
        >>> optimizer.step()
        >>> w.detach()
        tensor([2.7500, 3.7000])
    """

    key = "decoupled_decay"

    @override
    def _check(self, group: dict[str, Any], strength: float, parameters: list[Tensor]) -> None:
        super()._check(group, strength, parameters)
        self._refuse_schedule_free()
        lr = group["lr"]
        # Reading a rate that lives on a GPU would stall every step.
        if not getattr(lr, "is_cuda", False) and lr * strength >= 1:
            raise ValueError(
                f"strength is {strength} and lr is {float(lr)}, so one step would wipe the weights "
                "out. Keep lr * strength well under 1."
            )

    @override
    def _before_step(self) -> None:
        for group, strength, parameters in self._decaying():
            torch._foreach_mul_([local(w) for w in parameters], 1 - group["lr"] * strength)


class L2Penalty(_Decay):
    """The loss term `strength / 2 * |w|²`, as `grad += strength * w` before the inner step.

    Around Adam this is `Adam(weight_decay=strength)`. The penalty then passes through Adam's
    normalization, so it acts quite unlike `DecoupledDecay` of the same strength.

    Args:
        optimizer: Any torch optimizer that does not decay already.
        strength: One number, or one for each parameter group. Each group keeps its own under
            the key "l2_penalty".

    Examples:
        >>> w = torch.tensor([3.0, 4.0], requires_grad=True)
        >>> optimizer = L2Penalty(torch.optim.SGD([w], lr=0.1), 0.5)
        >>> w.sum().backward()
        >>> optimizer.step()
        >>> w.detach()
        tensor([2.7500, 3.7000])
    """

    key = "l2_penalty"

    @override
    def _before_step(self) -> None:
        for group, strength, parameters in self._decaying():
            gradients = [local(self._dense_gradient(w)) for w in parameters]
            alpha = -strength if group.get("maximize") else strength
            torch._foreach_add_(gradients, [local(w) for w in parameters], alpha=alpha)


def decay_key(optimizer: Optimizer) -> str:
    """Where its parameter groups hold the strength of its outermost decay."""
    for layer in layers(optimizer):
        if isinstance(layer, _Decay):
            return layer.key
    if "weight_decay" not in optimizer.defaults:
        raise ValueError("optimizer has no weight decay. Wrap it in DecoupledDecay or L2Penalty.")
    return "weight_decay"
