"""Which components a network's answers rest on, judged on held-out examples."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from grokmetrics._support import randomness
from grokmetrics._support.modules import BATCH_SIZE, evaluating, unwrap
from grokmetrics._support.tensors import at_least_float32, float64
from grokmetrics.bases import Basis
from grokmetrics.history import Floats
from grokmetrics.measures._evaluation import position_for, scored_batches
from grokmetrics.measures._logits import layout_and_position
from grokmetrics.measures._objectives import Objective
from grokmetrics.tasks import Examples, Task

_ERRORS = 4  # standard errors, which chance passes once in 30,000 components
_OF_STRONGEST = 0.2
_FLOOR = 0.02  # stray components of a noisy transformer score up to this


class Similarity(NamedTuple):
    """Each is (components,). Chance is 0, give or take the `error`.

    Attributes:
        similarity: The cosine for each component. It is 0 for the constant.
        error: Its standard error over the examples.
    """

    similarity: Floats
    error: Floats


def logit_similarity(model: nn.Module, task: Task) -> Similarity:
    """How much the held-out logits look like each component's own way of answering.

    For a component with the projector P, it is the cosine, over test pairs and classes, between
    the class-centered logits and `P[answer, class]`. For a wave that is `cos(w * (a + b - c))`. A
    memorizer scores about 0 or less, and it rises long before accuracy does. It shows structure,
    and not an algorithm. Source: Chughtai, Chan and Nanda (2023), arXiv:2302.03025.

    Returns:
        A `Similarity`.

    Raises:
        ValueError: If the task has no group's basis.

    Examples:
        >>> from grokmetrics import EmbeddingMLP, group_task
        >>> logit_similarity(EmbeddingMLP(24), group_task("S4")).similarity.shape
        (5,)
    """
    return _similarity(model, task, task.test)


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
    if basis_of(task) == "coordinates":
        return _key_coordinates(unwrap(model), task)
    return key_among(model, task, logit_similarity(model, task))


def key_among(model: nn.Module, task: Task, held_out: Similarity) -> list[int]:
    unmirrored = task.unmirrored_test
    strict = _similarity(model, task, unmirrored) if len(unmirrored.labels) >= 20 else held_out
    bar = max(_FLOOR, _OF_STRONGEST * held_out.similarity.max())
    is_key = (held_out.similarity >= bar) & (strict.similarity > 2 * strict.error)
    if not (is_key & (strict.similarity > _ERRORS * strict.error)).any():
        return []
    return [int(each) for each in (-held_out.similarity).argsort() if is_key[each]]


def basis_of(task: Task) -> Basis:
    if task.basis is None:
        raise ValueError(f"task has no basis. {task.why_no_basis}")
    return task.basis


def _similarity(model: nn.Module, task: Task, examples: Examples) -> Similarity:
    basis = basis_of(task).of("answer")
    model, (layout, position) = unwrap(model), layout_and_position(model, task)
    # Zero times anything is zero, and lies outside the group.
    inside = torch.isin(layout.answers(examples.labels), basis.tokens)
    inputs, labels = examples.inputs[inside], examples.labels[inside]
    vectors = basis.coefficients(torch.eye(basis.size))[: len(basis.tokens), basis.tokens].T
    place = torch.empty(basis.size, dtype=torch.long)
    place[basis.tokens] = torch.arange(len(basis.tokens))

    sums, energy = torch.zeros(2, len(basis.dimensions), dtype=torch.float64), 0.0
    with evaluating(model):
        for logits, classes in scored_batches(
            model, inputs, labels, BATCH_SIZE, position, Objective(labels)
        ):
            logits = at_least_float32(logits[:, layout.classes[basis.tokens]].cpu())
            logits, waves = logits - logits.mean(1, keepdim=True), vectors.to(logits.dtype)
            terms = (logits @ waves).mul_(waves[place[layout.answers(classes)]])
            overlaps = terms.new_zeros(len(terms), sums.shape[1])
            overlaps = float64(overlaps.index_add_(1, basis.component_of[: len(vectors)], terms))
            sums += torch.stack([overlaps.sum(0), overlaps.square().sum(0)])
            energy += float64(logits.square().sum(1)).sum().item()
    count = len(labels)
    norms = (energy * count * torch.tensor(basis.dimensions) / len(vectors)).sqrt().clamp_min(1e-30)
    similarity, error = (
        sums[0] / norms,
        (sums[1] - sums[0] ** 2 / count).clamp_min(0).sqrt() / norms,
    )
    similarity[0] = 0
    return Similarity(similarity.numpy(), error.numpy())


def _key_coordinates(model: nn.Module, task: Task) -> list[int]:
    (inputs, labels), position = task.test, position_for(model, task)
    objective = Objective(labels)

    def merits(inputs: Tensor) -> Tensor:
        """For each example: whether it is right, or for a regression its error, negated."""
        with evaluating(model):
            pieces = []
            for outputs, targets in scored_batches(
                model, inputs, labels, BATCH_SIZE, position, objective
            ):
                if objective.is_regression:
                    pieces.append(
                        -(outputs.reshape(targets.shape) - targets)
                        .square()
                        .reshape(len(targets), -1)
                        .sum(1)
                    )
                else:
                    logits, classes = objective.as_classes(outputs, targets)
                    pieces.append((logits.argmax(-1) == classes).flatten())
            return float64(torch.cat(pieces))

    intact, harm = merits(inputs), {}
    order = torch.randperm(len(inputs), generator=randomness.generator(0))
    for coordinate in range(inputs.shape[1]):
        shuffled = inputs.clone()
        shuffled[:, coordinate] = inputs[order, coordinate]
        losses = intact - merits(shuffled)
        if losses.mean() > _ERRORS * losses.std() / math.sqrt(len(losses)):
            harm[coordinate] = losses.mean().item()
    strong = [each for each in harm if harm[each] >= _OF_STRONGEST * max(harm.values())]
    return sorted(strong, key=lambda each: -harm[each])
