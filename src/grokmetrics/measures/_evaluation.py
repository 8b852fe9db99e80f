"""Scoring a model on examples."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grokmetrics._support import checks
from grokmetrics._support.modules import device_of, evaluating, logits_of, unwrap
from grokmetrics._support.tensors import Array, as_tensor, at_least_float32, float64

BATCH_SIZE = 4096
_IGNORED = -100  # torch's and Hugging Face's label for a position that does not count

Loss = Callable[[Tensor, Tensor], Tensor]


class Evaluation(NamedTuple):
    """Means over the examples. `margin` is the correct logit less the largest other one."""

    loss: float
    accuracy: float
    margin: float


def evaluate(
    model: nn.Module,
    inputs: Array,
    labels: Array,
    *,
    batch_size: int = BATCH_SIZE,
    position: int | None = None,
    loss: Loss | None = None,
) -> Evaluation:
    """Loss, accuracy and margin, in eval mode and in batches, so that memory is bounded.

    Args:
        model: Returns logits with classes last: bare, first in a tuple, or as `.logits`.
        inputs: (n, ...). Batches are moved to the model's device.
        labels: Classes (n,), or (n, positions) to score every position; -100 is skipped. If a
            causal language model's labels are its inputs, each position predicts the next.
        batch_size: The examples in one forward pass.
        position: For logits (n, positions, classes) and labels (n,): the position to read.
        loss: `loss(logits, labels)`, a mean. By default cross-entropy, in a form that stays
            accurate where a fitted network's float32 loss is mostly rounding.

    Examples:
        >>> logits = torch.tensor([[2.0, 0.0], [0.0, 1.0]])
        >>> result = evaluate(nn.Identity(), logits, torch.tensor([0, 0]))
        >>> result.accuracy, result.margin
        (0.5, 0.5)
    """
    model, totals, count = unwrap(model), [], 0
    with evaluating(model):
        for logits, answers in scored_batches(model, inputs, labels, batch_size, position):
            sums = summed_scores(logits, answers)
            if loss is not None:
                sums[0] = float64(loss(logits, answers)) * len(answers)
            totals.append(sums)
            count += len(answers)
    return Evaluation(*(torch.stack(totals).sum(0) / count).tolist())


def summed_scores(logits: Tensor, labels: Tensor) -> Tensor:
    """The float64 sums (3, ...) of loss, hits and margin, for logits (n, ..., classes)."""
    logits, chosen = at_least_float32(logits), labels[..., None]
    others = logits.scatter(-1, chosen, -torch.inf)
    rival = others.amax(-1, keepdim=True).clamp_min(torch.finfo(logits.dtype).min)
    margins = (float64(logits.gather(-1, chosen)) - float64(rival))[..., 0]
    # log(1 + sum of exp(other - correct)): with the 1 kept apart, a tiny loss is not rounded off.
    rest = float64(others.sub_(rival).exp_().sum(-1)).log()
    losses = F.softplus(rest - margins, threshold=40)
    has_ties = bool((margins == 0).any())
    hits = count_correct(logits, labels) if has_ties else margins.sign().clamp_min(0).sum(0)
    total_margin = margins.sum(0)
    return torch.stack([losses.sum(0), hits.where(~total_margin.isnan(), torch.nan), total_margin])


def count_correct(logits: Tensor, labels: Tensor) -> Tensor:
    if logits.is_cpu and logits.dtype != torch.bfloat16:
        best = torch.from_numpy(logits.numpy().argmax(-1))  # several times faster than torch's
    else:
        best = logits.argmax(-1)
    return float64((best == labels).sum(0))


def batches(model: nn.Module, inputs: Array, batch_size: int = BATCH_SIZE) -> Iterator[Tensor]:
    """The inputs, a batch at a time on the model's device."""
    tensor = as_tensor(inputs)
    if not len(tensor):
        raise ValueError("inputs is empty. Pass at least one example.")
    device = device_of(model, tensor.device)
    return (batch.to(device) for batch in tensor.split(checks.integer("batch_size", batch_size, 1)))


def scored_batches(
    model: nn.Module, inputs: Array, labels: Array, batch_size: int, position: int | None
) -> Iterator[tuple[Tensor, Tensor]]:
    """Logits (m, classes) with their labels (m,), shapes and ranges checked."""
    inputs, labels = as_tensor(inputs), as_tensor(labels)
    if labels.ndim == 0 or len(labels) != len(inputs) or labels.is_floating_point():
        raise ValueError(
            f"labels are {labels.dtype} of shape {tuple(labels.shape)} and inputs have shape "
            f"{tuple(inputs.shape)}. Pass integer classes, one entry for each input."
        )
    stream = batches(model, inputs, batch_size)
    if _predicts_next(model, inputs, labels):
        labels = F.pad(labels[:, 1:], (0, 1), value=_IGNORED)
    counted = labels[labels != _IGNORED] if labels.min() < 0 else labels
    if not counted.numel():
        raise ValueError(f"labels are all {_IGNORED}. Pass at least one class.")
    low, high = map(int, counted.aminmax())
    for batch, answers in zip(stream, labels.long().split(batch_size), strict=True):
        logits = logits_of(model(batch), position).detach()
        if logits.shape[:-1] != answers.shape:
            raise ValueError(
                f"The logits have shape {tuple(logits.shape)} and labels {tuple(answers.shape)}. "
                "Logits must have the labels' shape and then the classes; to read one position "
                "of a sequence, pass position=-1."
            )
        if low < 0 or high >= logits.shape[-1]:
            raise ValueError(
                f"labels run from {low} to {high}, but the model has {logits.shape[-1]} classes. "
                "Number the labels from 0, and return a logit for each class, even if only two."
            )
        logits, answers = logits.flatten(0, -2), answers.flatten().to(logits.device)
        if counted is not labels:
            logits, answers = logits[answers != _IGNORED], answers[answers != _IGNORED]
        if len(answers):
            yield logits, answers


def _predicts_next(model: nn.Module, inputs: Tensor, labels: Tensor) -> bool:
    """Whether a language model has its own inputs for labels, as the Trainer gives them."""
    return (
        labels.ndim == 2
        and labels.shape == inputs.shape
        and any(hasattr(module, "generate") for module in model.modules())
        and bool(((labels == inputs.to(labels.device)) | (labels == _IGNORED)).all())
    )
