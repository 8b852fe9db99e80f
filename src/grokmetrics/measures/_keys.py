"""Which components a network's answers rest on, judged on held-out examples."""

import math

import torch
from torch import Tensor, nn

from grokmetrics._support import randomness
from grokmetrics._support.modules import evaluating
from grokmetrics._support.tensors import float64
from grokmetrics.measures._similarity import Similarity, basis_of, similarities
from grokmetrics.tasks import Task
from grokmetrics.tasks.internal import Readout

_ERRORS = 4  # standard errors, which chance passes once in 30,000 components
_OF_STRONGEST = 0.2
_FLOOR = 0.02  # stray components of a noisy transformer score up to this


def key_components(model: nn.Module, task: Task) -> list[int]:
    """The components that the network uses on unseen examples. There is no k to choose.

    In a group, a key component's `logit_similarity` is at least 0.02 and a fifth of the largest.
    A memorizer may know that the operation commutes, so on the pairs whose mirror was not trained
    on, each must also be two standard errors above 0, and one of them four. Among input bits, a
    key one is one whose shuffling lowers the test accuracy by four standard errors.

    Returns:
        Their numbers, strongest first. A memorizer or an untrained network has none.

    Raises:
        ValueError: If the task has no basis.

    Examples:
        >>> from grokmetrics import EmbeddingMLP, modular_addition
        >>> key_components(EmbeddingMLP(23), modular_addition(23))
        []
    """
    return keys_and_similarity(model, task)[0]


def keys_and_similarity(model: nn.Module, task: Task) -> tuple[list[int], Similarity | None]:
    """`key_components`, and in a group the `logit_similarity` that they rest on."""
    basis_of(task)
    if not task.has_group:
        return _key_coordinates(Readout(model, task.objective), *task.test), None
    unmirrored = task.is_unmirrored
    everything = torch.ones_like(unmirrored)
    subsets = torch.stack([everything, unmirrored if unmirrored.sum() >= 20 else everything])
    held_out, strict = similarities(model, task, subsets)
    bar = max(_FLOOR, _OF_STRONGEST * held_out.similarity.max())
    is_key = (held_out.similarity >= bar) & (strict.similarity > 2 * strict.error)
    if not (is_key & (strict.similarity > _ERRORS * strict.error)).any():
        return [], held_out
    return [int(each) for each in (-held_out.similarity).argsort() if is_key[each]], held_out


def _key_coordinates(readout: Readout, inputs: Tensor, labels: Tensor) -> list[int]:
    intact, harm = _merits(readout, inputs, labels), {}
    order = randomness.sample(len(inputs), len(inputs))
    for coordinate in range(inputs.shape[1]):
        shuffled = inputs.clone()
        shuffled[:, coordinate] = inputs[order, coordinate]
        losses = intact - _merits(readout, shuffled, labels)
        if losses.mean() > _ERRORS * losses.std() / math.sqrt(len(losses)):
            harm[coordinate] = losses.mean().item()
    strong = [each for each in harm if harm[each] >= _OF_STRONGEST * max(harm.values())]
    return sorted(strong, key=lambda each: -harm[each])


def _merits(readout: Readout, inputs: Tensor, labels: Tensor) -> Tensor:
    """For each example: whether it is right, or for a regression its squared error, negated."""
    pieces = []
    with evaluating(readout.model):
        for outputs, targets in readout.labeled(inputs, labels):
            if readout.objective.is_regression:
                errors = (outputs.reshape(targets.shape) - targets).reshape(len(targets), -1)
                pieces.append(-errors.square().sum(1))
            else:
                logits, classes = readout.classified(outputs, targets)
                pieces.append((logits.argmax(-1) == classes).flatten())
    return float64(torch.cat(pieces))
