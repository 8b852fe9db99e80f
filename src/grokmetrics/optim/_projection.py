"""Holding the weights on a sphere."""

import math
from typing import override

import torch
from torch.optim import Optimizer

from grokmetrics._support import checks
from grokmetrics._support.modules import trainable
from grokmetrics._support.tensors import local, total_norm
from grokmetrics.optim._wrapper import OptimizerWrapper


class NormProjection(OptimizerWrapper):
    """Holds the global norm fixed: `w *= norm / |w|`, on construction and after every step.

    One factor scales all the optimizer's trainable parameters. Frozen ones are neither counted
    nor scaled. Source: Liu, Michaud and Tegmark (2022), "Omnigrok", arXiv:2210.01117.

    Examples:
        >>> w = torch.tensor([3.0, 4.0], requires_grad=True)
        >>> optimizer = NormProjection(torch.optim.SGD([w], lr=0.1), 10)
        >>> w.detach()
        tensor([6., 8.])
    """

    _fields = ("norm",)

    def __init__(self, optimizer: Optimizer, norm: float) -> None:
        super().__init__(optimizer)
        self._refuse_schedule_free()
        self.norm = checks.number("norm", norm, above=True)
        with torch.no_grad():
            found = total_norm(trainable(self)).item()
            if not 0 < found < math.inf:
                raise ValueError(
                    f"The optimizer's trainable weights have norm {found}, and no factor takes "
                    f"that to {norm}. Start from finite weights that are not all zero."
                )
            # Restored weights are on the sphere already, and rescaling would move their last bits.
            if not math.isclose(found, self.norm, rel_tol=2e-7):
                self._after_step()

    @override
    def _after_step(self) -> None:
        weights = trainable(self)
        found = total_norm(weights)
        if found.is_cuda:
            factor = self.norm / found  # stays a tensor, so that the device is never waited for
            for weight in weights:
                local(weight).mul_(factor.to(weight.device))
        elif size := found.item():
            torch._foreach_mul_([local(weight) for weight in weights], self.norm / size)
        else:
            raise ValueError("The weights are all zero after this step. Lower the learning rate.")
