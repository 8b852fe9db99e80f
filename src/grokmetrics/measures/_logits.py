"""The logits over all pairs: (modulus, modulus, classes), indexed [a, b]."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from grokmetrics._support import checks
from grokmetrics._support.modules import BATCH_SIZE, batches, evaluating, logits_of, unwrap
from grokmetrics._support.tensors import Array, as_tensor, at_least_float32, where_float64_works
from grokmetrics.measures._evaluation import position_for
from grokmetrics.tasks import Layout, Task

MAX_MODULUS = 1024


def pair_logits(
    model: nn.Module,
    modulus: int | Task,
    *,
    suffix: Iterable[int] = (),
    position: int | None = None,
    batch_size: int = BATCH_SIZE,
) -> Tensor:
    """The model's logits on every pair.

    Args:
        model: Takes tokens (n, 2 + len(suffix)); outputs as for `evaluate`.
        modulus: Up to 1,024, where the logits take 4 GB. Or pass the task, which says how a pair
            becomes an input and which classes are answers.
        suffix: Tokens that follow each pair, such as the id of "=".
        position: The position to read, for a model that returns logits for each.
        batch_size: The pairs in one forward pass.

    Returns:
        (modulus, modulus, classes), indexed [a, b].

    Examples:
        >>> from grokmetrics import EmbeddingMLP
        >>> pair_logits(EmbeddingMLP(7), 7).shape
        torch.Size([7, 7, 7])
    """
    layout, position = layout_and_position(model, modulus, suffix, position)
    size, model = checks.integer("modulus", layout.size, 2, MAX_MODULUS), unwrap(model)
    logits = torch.empty(0)
    with evaluating(model):
        for index, pairs in enumerate(layout.all_pairs().split(batch_size)):
            part = logits_of(
                model(next(batches(model, layout.inputs(pairs), batch_size))), position
            )
            if part.shape[:-1] != (len(pairs),):
                raise ValueError(
                    f"The model returned logits of shape {tuple(part.shape)} for {len(pairs)} "
                    "pairs. To read one position of a sequence, pass position=-1."
                )
            part = part[:, layout.classes] if isinstance(modulus, Task) else part
            if index == 0:
                logits = part.new_empty(size, size, part.shape[1])
            logits.flatten(0, 1)[index * batch_size :][: len(part)] = part
    return logits


def layout_and_position(
    model: nn.Module, task: int | Task, suffix: Iterable[int] = (), position: int | None = None
) -> tuple[Layout, int | None]:
    """A task's own, or those that a modulus, a suffix and a position stand for."""
    if not isinstance(task, Task):
        return Layout.plain(checks.integer("modulus", task, 2, MAX_MODULUS), suffix), position
    if task.layout is None:
        raise ValueError("The task's inputs are not pairs of tokens, and this measure needs them.")
    return task.layout, position_for(model, task) if position is None else position


def checked_logits(logits: Array) -> Tensor:
    tensor = as_tensor(logits)
    if tensor.ndim != 3 or not 2 <= len(tensor) == tensor.shape[1]:
        raise ValueError(
            f"logits have shape {tuple(tensor.shape)}. Pass (modulus, modulus, classes), "
            "as pair_logits returns."
        )
    return at_least_float32(where_float64_works(tensor))
