"""The logits over all pairs: (modulus, modulus, classes), indexed [a, b]."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from grokmetrics._support import checks
from grokmetrics._support.modules import evaluating, logits_of, unwrap
from grokmetrics._support.tensors import Array, as_tensor, at_least_float32, where_float64_works
from grokmetrics.measures._evaluation import BATCH_SIZE, batches

MAX_MODULUS = 1024


def pair_logits(
    model: nn.Module,
    modulus: int,
    *,
    suffix: Iterable[int] = (),
    position: int | None = None,
    batch_size: int = BATCH_SIZE,
) -> Tensor:
    """The model's logits (modulus, modulus, classes) on every pair, indexed [a, b].

    Args:
        model: Takes tokens (n, 2 + len(suffix)); outputs as for `evaluate`.
        modulus: Up to 1,024, where the logits take 4 GB.
        suffix: Tokens that follow each pair, such as the id of "=".
        position: The position to read, for a model that returns logits for each.
        batch_size: The pairs in one forward pass.

    Examples:
        >>> from grokmetrics import EmbeddingMLP
        >>> pair_logits(EmbeddingMLP(7), 7).shape
        torch.Size([7, 7, 7])
    """
    modulus = checks.integer("modulus", modulus, 2, MAX_MODULUS)
    model = unwrap(model)
    residues = torch.arange(modulus)
    tokens = torch.cartesian_prod(residues, residues, *(torch.tensor([each]) for each in suffix))
    logits = torch.empty(0)
    with evaluating(model):
        for index, batch in enumerate(batches(model, tokens, batch_size)):
            part = logits_of(model(batch), position)
            if part.shape[:-1] != (len(batch),):
                raise ValueError(
                    f"The model returned logits of shape {tuple(part.shape)} for {len(batch)} "
                    "pairs. To read one position of a sequence, pass position=-1."
                )
            if index == 0:
                logits = part.new_empty(modulus, modulus, part.shape[1])
            logits.flatten(0, 1)[index * batch_size :][: len(part)] = part
    return logits


def checked_logits(logits: Array) -> Tensor:
    tensor = as_tensor(logits)
    if tensor.ndim != 3 or not 2 <= len(tensor) == tensor.shape[1]:
        raise ValueError(
            f"logits have shape {tuple(tensor.shape)}. Pass (modulus, modulus, classes), "
            "as pair_logits returns."
        )
    return at_least_float32(where_float64_works(tensor))
