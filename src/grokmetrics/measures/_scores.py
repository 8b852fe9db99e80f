"""Loss, hits and margins from logits, in a form that rounding does not spoil."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from grokmetrics._support.tensors import at_least_float32, float64


def example_scores(logits: Tensor, classes: Tensor) -> Tensor:
    """Each example's float64 loss, hit, margin and margin², (4, ...), for (..., classes)."""
    logits, chosen = at_least_float32(logits), classes[..., None]
    others = logits.scatter(-1, chosen, -torch.inf)
    rival = others.amax(-1, keepdim=True).clamp_min(torch.finfo(logits.dtype).min)
    margins = (float64(logits.gather(-1, chosen)) - float64(rival))[..., 0]
    # log(1 + sum of exp(other - correct)): with the 1 kept apart, a tiny loss is not rounded off.
    rest = float64(others.sub_(rival).exp_().sum(-1)).log()
    losses = F.softplus(rest - margins, threshold=40)
    has_ties = bool((margins == 0).any())
    hits = float64(are_correct(logits, classes)) if has_ties else (margins > 0).double()
    return torch.stack([losses, hits.where(~margins.isnan(), torch.nan), margins, margins.square()])


def with_logit_scores(logits: Tensor, classes: Tensor) -> Tensor:
    """`example_scores`, and fifth the right logit's z-score, over that of the best by chance."""
    logits, count = at_least_float32(logits), logits.shape[-1]
    centered = logits - logits.mean(-1, keepdim=True)
    deviation = float64(torch.linalg.vector_norm(centered, dim=-1)).clamp_min(1e-30) / count**0.5
    z = float64(centered.gather(-1, classes[..., None])[..., 0]) / deviation
    return torch.cat([example_scores(logits, classes), z[None] / math.sqrt(2 * math.log(count))])


def mean_scores(sums: Tensor, count: Tensor | int) -> dict[str, Tensor]:
    """The fields of an `Evaluation`, from the sums of `with_logit_scores`."""
    loss, accuracy, margin, square, logit_score = sums / count
    return {
        "loss": loss,
        "accuracy": accuracy,
        "margin": margin,
        "margin_score": margin / (square - margin**2).clamp_min(0).sqrt(),
        "logit_score": logit_score,
    }


def are_correct(logits: Tensor, classes: Tensor) -> Tensor:
    if logits.is_cpu and logits.dtype != torch.bfloat16:
        best = torch.from_numpy(logits.numpy().argmax(-1))  # several times faster than torch's
    else:
        best = logits.argmax(-1)
    return best == classes
