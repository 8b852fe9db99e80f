"""The losses that `train` knows by name."""

import torch.nn.functional as F
from torch import Tensor

from grokmetrics._support import checks
from grokmetrics._support.tensors import float64
from grokmetrics.measures import Loss


def cross_entropy64(logits: Tensor, labels: Tensor) -> Tensor:
    wide = float64(logits)
    return F.cross_entropy(wide, labels.to(wide.device))


def _squared_error(logits: Tensor, labels: Tensor) -> Tensor:
    return F.mse_loss(logits, logits.new_zeros(logits.shape).scatter(1, labels[:, None], 1.0))


_LOSSES: dict[str, Loss] = {
    "cross_entropy": F.cross_entropy,
    "cross_entropy64": cross_entropy64,
    "mse": _squared_error,
}


def loss_function(loss: str | Loss) -> Loss:
    if callable(loss):
        return loss
    checks.one_of("loss", loss, _LOSSES)
    return _LOSSES[loss]
