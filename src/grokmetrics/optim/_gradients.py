"""Interventions that reshape the gradient before the inner optimizer sees it."""

import torch
from torch import Tensor
from torch.optim import Optimizer
from typing_extensions import override

from grokmetrics._support import checks
from grokmetrics._support.tensors import float64, local, whole
from grokmetrics.optim._wrapper import OptimizerWrapper


class OrthogonalGradients(OptimizerWrapper):
    """Removes the part of each gradient that would only rescale its tensor.

    Per tensor, `u = g - w * (w·g) / (w·w)`, then `g = u * |g| / |u|`. A gradient that lies along
    its weight, as a one-element tensor's always does, becomes zero.

    Source: Prieto et al. (2025), "Grokking at the edge of numerical stability".

    Examples:
        >>> w = torch.tensor([2.0, 0.0], requires_grad=True)
        >>> w.grad = torch.tensor([3.0, 4.0])
        >>> OrthogonalGradients(torch.optim.SGD([w], lr=1)).step()
        >>> w.detach()
        tensor([ 2., -5.])
    """

    @override
    def _before_step(self) -> None:
        for weight in self._parameters():
            if (gradient := self._dense_gradient(weight)) is None:
                continue
            # In float64: once the data are fitted, the squares of a gradient underflow float32.
            w, g = float64(weight), float64(gradient)
            overlap, before = _dot(w, g), _dot(g, g)
            along = overlap / _dot(w, w).clamp_min(1e-300)
            after = before - along * overlap
            factor = torch.where(after > 1e-12 * before, before / after, 0).sqrt()
            local(gradient).copy_(
                local(g).addcmul(local(w), -along).mul_(factor).to(gradient.dtype)
            )


def _dot(left: Tensor, right: Tensor) -> Tensor:
    return whole((left.conj() * right).sum()).real


class Grokfast(OptimizerWrapper):
    """Amplifies the slow part of the gradient: `h = alpha * h + (1 - alpha) * g; g += gain * h`.

    `h` starts at the first gradient, and is saved with the state dict's parameter groups.

    Source: Lee et al. (2024), "Grokfast: accelerated grokking by amplifying slow gradients".

    Examples:
        >>> w = torch.zeros(1, requires_grad=True)
        >>> w.sum().backward()
        >>> Grokfast(torch.optim.SGD([w], lr=1)).step()
        >>> w.detach()
        tensor([-3.])
    """

    _fields = ("alpha", "gain")

    def __init__(self, optimizer: Optimizer, *, alpha: float = 0.98, gain: float = 2.0) -> None:
        super().__init__(optimizer)
        self.alpha = checks.number("alpha", alpha, 0, 1)
        self.gain = checks.number("gain", gain)

    @override
    def _before_step(self) -> None:
        for group in self.param_groups:
            # Not in `state`: Adam takes any entry there to mean that it has been initialized.
            averages = group.setdefault("grokfast_averages", [None] * len(group["params"]))
            for index, weight in enumerate(group["params"]):
                if (gradient := self._dense_gradient(weight)) is None:
                    continue
                average = gradient.clone() if averages[index] is None else averages[index]
                averages[index] = average.to(gradient.device).lerp_(gradient, 1 - self.alpha)
                gradient.add_(averages[index], alpha=self.gain)
