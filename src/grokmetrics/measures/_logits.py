"""The logits over all pairs: (modulus, modulus, classes), indexed [a, b]."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from grokmetrics._support import checks
from grokmetrics._support.modules import BATCH_SIZE, evaluating
from grokmetrics._support.tensors import Array, as_tensor, at_least_float32, where_float64_works
from grokmetrics.tasks import Layout, Task
from grokmetrics.tasks.internal import IGNORED, Objective, Readout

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
    layout, readout = layout_and_readout(model, modulus, suffix, position)
    size, logits = checks.integer("modulus", layout.size, 2, MAX_MODULUS), torch.empty(0)
    with evaluating(readout.model):
        for index, pairs in enumerate(layout.all_pairs().split(batch_size)):
            part = readout.logits(next(readout.stream(layout.inputs(pairs), batch_size)))
            part = part[:, layout.classes] if isinstance(modulus, Task) else part
            if index == 0:
                logits = part.new_empty(size, size, part.shape[1])
            logits.flatten(0, 1)[index * batch_size :][: len(part)] = part
    return logits


def layout_and_readout(
    model: nn.Module, task: int | Task, suffix: Iterable[int] = (), position: int | None = None
) -> tuple[Layout, Readout]:
    """A task's own, or those that a modulus, a suffix and a position stand for."""
    if not isinstance(task, Task):
        layout = Layout.plain(checks.integer("modulus", task, 2, MAX_MODULUS), suffix)
        return layout, Readout(model, Objective(position=position))
    return layout_of(task), Readout(model, task.objective.at(position))


def layout_of(task: Task) -> Layout:
    if task.layout is None:
        raise ValueError("The task's inputs are not pairs of tokens, and this measure needs them.")
    return task.layout


def as_pairs(task: Task) -> Task:
    """The task in the terms of its `pair_logits`: plain pairs, and answers that count from 0."""
    layout, objective, sets = layout_of(task), task.objective, []
    for inputs, labels in (task.train, task.test):
        classes = objective.classes(labels).cpu()
        counts = classes != IGNORED
        sets.append((layout.pairs(inputs)[counts], layout.answers(classes[counts])))
    return Task(sets[0], sets[1], layout.size, task.basis)


def checked_logits(logits: Array) -> Tensor:
    tensor = as_tensor(logits)
    if tensor.ndim != 3 or not 2 <= len(tensor) == tensor.shape[1]:
        raise ValueError(
            f"logits have shape {tuple(tensor.shape)}. Pass (modulus, modulus, classes), "
            "as pair_logits returns."
        )
    return at_least_float32(where_float64_works(tensor))
