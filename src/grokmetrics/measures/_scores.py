"""Loss, hits and margins from logits, in a form that rounding does not spoil."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from grokmetrics._support.tensors import at_least_float32, float64


def example_scores(logits: Tensor, classes: Tensor) -> Tensor:
    """Each example's float64 loss, hit, margin and margin², (4, ...), for (..., classes)."""
    return torch.stack(_scores(at_least_float32(logits), classes))


def with_logit_scores(logits: Tensor, classes: Tensor) -> Tensor:
    """`example_scores`, and fifth the right logit's z-score, over that of the best by chance."""
    logits, count = at_least_float32(logits), logits.shape[-1]
    centered = logits - logits.mean(-1, keepdim=True)
    length = torch.linalg.vector_norm(centered, dim=-1).clamp_min_(1e-30)
    cosine = float64(centered.gather(-1, classes.unsqueeze(-1)).squeeze(-1) / length)
    del centered  # so that its memory, which is in the cache, serves again
    score = cosine.mul_(math.sqrt(count / (2 * math.log(count))) if count > 1 else math.nan)
    return torch.stack([*_scores(logits, classes), score])


def _scores(logits: Tensor, classes: Tensor) -> list[Tensor]:
    chosen = classes.unsqueeze(-1)
    others = logits.scatter(-1, chosen, -torch.inf)
    rival = others.amax(-1, keepdim=True).clamp_min_(torch.finfo(logits.dtype).min)
    margins = (float64(logits.gather(-1, chosen)) - float64(rival)).squeeze(-1)
    # log(1 + sum of exp(other - correct)): with the 1 kept apart, a tiny loss is not rounded off.
    rest = float64(others.sub_(rival).exp_().sum(-1)).log_()
    losses = F.softplus(rest.sub_(margins), threshold=40)
    has_ties = not margins.all()
    hits = float64(are_correct(logits, classes) if has_ties else margins > 0)
    return [losses, hits.masked_fill_(margins.isnan(), torch.nan), margins, margins * margins]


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
