"""What a model's outputs mean beside their labels: classes, one logit, or a regression."""

from collections.abc import Callable
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from grokmetrics._support import checks
from grokmetrics._support.tensors import at_least_float32, float64

Loss = Callable[[Tensor, Tensor], Tensor]

IGNORED = -100  # torch's and Hugging Face's label for a position that does not count

_NAMES = ("cross_entropy", "cross_entropy64", "mse")


class Objective:
    """Reads outputs by the labels that they are to match, and gives the loss to train on.

    Integer labels are classes. Float labels are targets, unless all are 0 and 1 or -1 and 1 and
    the loss is no regression's. For two classes, a single output is the logit of the higher,
    or its probability if the model ends in a sigmoid.
    """

    def __init__(self, labels: Tensor, loss: str | Loss | None = None) -> None:
        if not (loss is None or callable(loss)):
            checks.one_of("loss", loss, _NAMES)
        self._loss = loss or "cross_entropy"
        self._is_two_valued = _is_two_valued(labels)
        has_targets = loss in ("mse", F.mse_loss) or isinstance(loss, torch.nn.MSELoss)
        is_binary = self._is_two_valued and labels.numel() == len(labels) and not has_targets
        self.is_regression = labels.is_floating_point() and not is_binary
        self.reads_probabilities = False  # set once the model is seen to end in a sigmoid
        if self.is_regression and loss in ("cross_entropy", "cross_entropy64"):
            raise ValueError(
                f'loss is "{loss}", but the labels are floats of shape {tuple(labels.shape)}. Pass '
                "integer classes, as by labels.argmax(-1) or labels.long(), or leave loss out."
            )

    def kind(self, outputs: Tensor, labels: Tensor) -> Literal["classes", "binary", "regression"]:
        is_paired = outputs.shape in (
            labels.shape,
            (*labels.shape, 1),
            labels.shape[:-1] if labels.shape[-1] == 1 else None,
        )
        if self.is_regression and is_paired:
            return "regression"
        if self._is_two_valued and is_paired:
            return "binary"
        if outputs.shape[:-1] == labels.shape and not labels.is_floating_point():
            return "classes"
        raise ValueError(
            f"The logits have shape {tuple(outputs.shape)} and labels {tuple(labels.shape)}, of "
            f"{labels.dtype}. Integer classes need the labels' shape and then the classes, and "
            "float targets their own shape. To read one position of a sequence, pass position=-1."
        )

    def as_classes(self, outputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (..., classes) and their labels (...). One logit z becomes the two [0, z]."""
        if self.kind(outputs, labels) == "classes":
            return outputs, labels.long()
        logit = outputs.reshape(labels.shape)
        if self.reads_probabilities:
            logit = at_least_float32(logit).logit(torch.finfo(torch.float32).eps)
        classes = (labels > 0).long().where(labels != IGNORED, IGNORED)
        return torch.stack([torch.zeros_like(logit), logit], -1), classes

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The mean loss of a batch."""
        if callable(self._loss):
            return self._loss(outputs, labels if labels.is_floating_point() else labels.long())
        kind = self.kind(outputs, labels)
        if kind == "regression":
            return F.mse_loss(outputs.reshape(labels.shape), labels.to(outputs.dtype))
        logits, classes = self.as_classes(outputs, labels)
        if self._loss == "mse":
            if kind == "binary":
                return F.mse_loss(logits[..., 1], 2 * classes.to(logits.dtype) - 1)
            one_hot = logits.new_zeros(logits.shape).scatter(-1, classes[..., None], 1.0)
            return F.mse_loss(logits, one_hot)
        if self._loss == "cross_entropy64":
            logits = float64(logits)
        if logits.ndim > 2:
            logits, classes = logits.flatten(0, -2), classes.flatten()
        return F.cross_entropy(logits, classes.to(logits.device))

    @property
    def is_plain_cross_entropy(self) -> bool:
        """Whether `summed_scores` gives this loss, and more accurately."""
        return self._loss == "cross_entropy" and not self.is_regression


def _is_two_valued(labels: Tensor) -> bool:
    """Whether those that count are all 0 and 1, or all -1 and 1."""
    if labels.numel() and labels.max().item() > 1:
        return False
    is_free = (labels == 1) | (labels == IGNORED)
    return bool((is_free | (labels == 0)).all() or (is_free | (labels == -1)).all())


def ends_in_sigmoid(forward: Callable[[], Tensor]) -> bool:
    """Whether these outputs are those of a sigmoid, called as a module or as a function."""
    squashed = [torch.empty(0)]

    class Watch(TorchFunctionMode):
        def __torch_function__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            result = func(*args, **(kwargs or {}))
            if getattr(func, "__name__", "") in ("sigmoid", "sigmoid_", "special_expit"):
                squashed[0] = result
            return result

    with Watch():
        outputs = forward()
    return bool(torch.isin(outputs, squashed[0].to(outputs)).all())


def summed_scores(logits: Tensor, labels: Tensor) -> Tensor:
    """The float64 sums (4, ...) of loss, hits, margin and margin², for (n, ..., classes)."""
    logits, chosen = at_least_float32(logits), labels[..., None]
    others = logits.scatter(-1, chosen, -torch.inf)
    rival = others.amax(-1, keepdim=True).clamp_min(torch.finfo(logits.dtype).min)
    margins = (float64(logits.gather(-1, chosen)) - float64(rival))[..., 0]
    # log(1 + sum of exp(other - correct)): with the 1 kept apart, a tiny loss is not rounded off.
    rest = float64(others.sub_(rival).exp_().sum(-1)).log()
    losses = F.softplus(rest - margins, threshold=40)
    has_ties = bool((margins == 0).any())
    hits = count_correct(logits, labels) if has_ties else margins.sign().clamp_min(0).sum(0)
    total = margins.sum(0)
    return torch.stack(
        [losses.sum(0), hits.where(~total.isnan(), torch.nan), total, margins.square().sum(0)]
    )


def mean_scores(sums: Tensor, count: int) -> Tensor:
    """Loss, accuracy, margin and margin score (4, ...), from `summed_scores`."""
    loss, accuracy, margin, square = sums / count
    return torch.stack([loss, accuracy, margin, margin / (square - margin**2).clamp_min(0).sqrt()])


def count_correct(logits: Tensor, labels: Tensor) -> Tensor:
    if logits.is_cpu and logits.dtype != torch.bfloat16:
        best = torch.from_numpy(logits.numpy().argmax(-1))  # several times faster than torch's
    else:
        best = logits.argmax(-1)
    return float64((best == labels).sum(0))
