"""Interventions that reshape the gradient before the inner optimizer sees it."""

from typing import override

import torch
from torch import Tensor
from torch.optim import Optimizer

from grokmetrics._support import checks
from grokmetrics._support.tensors import at_least_float32, float64, is_sharded, local, whole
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
        pairs = [(w, g) for w in self._parameters() if (g := self._dense_gradient(w)) is not None]
        for device in {weight.device for weight, _ in pairs}:
            _turn([(weight, gradient) for weight, gradient in pairs if weight.device == device])


def _turn(pairs: list[tuple[Tensor, Tensor]]) -> None:
    """All of one device's gradients at once, since a small network's step is mostly calls."""
    products = torch.stack([each for pair in pairs for each in _products(*pair)])
    square, overlap, before = products.real.view(-1, 3).unbind(1)
    along = overlap / square.clamp_min(1e-300)
    after = before - along * overlap
    factors = torch.where(after > 1e-12 * before, before / after, 0).sqrt_()
    weights, gradients = ([local(each) for each in side] for side in zip(*pairs, strict=True))
    turned = list(map(at_least_float32, gradients))
    widest = max(turned, key=Tensor.element_size).real
    torch._foreach_addcmul_(turned, weights, along.to(widest).unbind(), value=-1)
    torch._foreach_mul_(turned, factors.to(widest).unbind())
    torch._foreach_copy_(gradients, turned)


def _products(weight: Tensor, gradient: Tensor) -> list[Tensor]:
    """w·w, w·g and g·g, in float64: a fitted network's gradient underflows float32 when squared."""
    w, g = float64(weight), float64(gradient)
    if is_sharded(weight):
        return [whole((a.conj() * b).sum()) for a, b in ((w, w), (w, g), (g, g))]
    w, g = w.flatten(), g.flatten()
    return [w.vdot(w), w.vdot(g), g.vdot(g)]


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
