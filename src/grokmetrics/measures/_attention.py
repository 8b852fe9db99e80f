"""Where a transformer looks."""

import torch
from torch import Tensor, nn

from grokmetrics._support.modules import BATCH_SIZE, batches
from grokmetrics._support.tensors import Array
from grokmetrics.sites import KNOWN_FORMS, patterns_of


def attention(model: nn.Module, inputs: Array, *, batch_size: int = BATCH_SIZE) -> list[Tensor]:
    """Every attention's pattern, `softmax(Q Kᵀ / sqrt(d) + mask)`, as the model computes it.

    The model needs no change. `Heads` lists the forms of attention that are known, and silences or
    patches them. Source: Vaswani et al. (2017).

    Args:
        model: Any module. It runs in eval mode.
        inputs: (examples, ...).
        batch_size: The examples in one forward pass.

    Returns:
        A tensor (examples, heads, queries, keys) for each attention, in the order of running.

    Raises:
        ValueError: If the model has no attention of a known form, or some of another.

    Examples:
        >>> from grokmetrics import Transformer
        >>> [each.shape for each in attention(Transformer(7), torch.tensor([[3, 5]]))]
        [torch.Size([1, 4, 4, 4]), torch.Size([1, 4, 4, 4])]
    """
    pieces = []
    for batch in batches(model, inputs, batch_size):
        patterns, unknown = patterns_of(model, batch)
        if unknown or not patterns:
            raise ValueError(
                f"model runs {len(patterns)} attentions of a known form, and {unknown} that may be "
                f"of another. The known forms are {KNOWN_FORMS}. Write yours in one of those."
            )
        pieces.append(patterns)
    return [torch.cat(layer) for layer in zip(*pieces, strict=True)]
