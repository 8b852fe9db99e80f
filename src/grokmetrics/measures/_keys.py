"""Which components a network's answers rest on, judged on held-out examples."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from grokmetrics._support import randomness
from grokmetrics._support.modules import evaluating
from grokmetrics._support.tensors import float64, is_sharded
from grokmetrics.bases import Basis
from grokmetrics.history import Floats
from grokmetrics.measures._ablation import sampled
from grokmetrics.measures._knockouts import Knockouts
from grokmetrics.measures._similarity import Similarity, basis_of, similarities
from grokmetrics.measures._tables import find_tables
from grokmetrics.tasks import Task
from grokmetrics.tasks.internal import Readout

KEY_SHARE = 0.1  # of the margin

_EXAMPLES = 512
_ERRORS = 4  # standard errors, which chance passes once in 30,000 components
_OF_STRONGEST = 0.2
_FLOOR = 0.02  # stray components of a noisy transformer score up to this


def key_components(model: nn.Module, task: Task) -> list[int]:
    """The components that the network uses on unseen examples. There is no k to choose.

    Each is dropped from the token tables in turn, and is key if that costs a tenth of the mean
    margin on 512 test examples. The logits alone would mislead: a transformer's hold harmonics that
    it does not need, and lack some components that it does. A frequency is only a harmonic if it
    is twice a key one, costs under half as much, does not show in the logits, and adds under 5% to
    the accuracy of the key ones alone. The accompanying circles of Zhong et al. (2023) are such.

    The logits do say whether there is a rule at all. A component shows in them if its
    `logit_similarity` is at least 0.02 and a fifth of the largest. A memorizer may know that the
    operation commutes, so on the pairs whose mirror was not trained on, each must also be two
    standard errors above 0, and one of them four. Among input bits, one shows if shuffling it
    lowers the test accuracy by four standard errors. Those that show are returned where no table
    is found, or no single component costs a tenth.

    Returns:
        Their numbers, the costliest first. There is none unless the logits show some.

    Raises:
        ValueError: If the task has no basis.

    Examples:
        >>> from grokmetrics import EmbeddingMLP, modular_addition
        >>> key_components(EmbeddingMLP(23), modular_addition(23))
        []
    """
    basis, readout = basis_of(task), Readout(model, task.objective)
    shown = shown_components(readout, task)[0]
    can_be_ablated = not (
        readout.objective.is_regression or any(map(is_sharded, model.parameters()))
    )
    if not (shown and can_be_ablated and (tables := find_tables(readout, task)[0])):
        return shown
    return ranked_by_experiment(Knockouts(readout, tables), task, basis, shown)[2] or shown


def ranked_by_experiment(
    knockouts: Knockouts, task: Task, basis: Basis, shown: list[int]
) -> tuple[Floats, list[int], list[int]]:
    """The margin lost without each component, all in that order but key ones first, and those."""
    examples = sampled(task.test, _EXAMPLES)
    lost = knockouts.margin_lost(examples)
    ranking = sorted(basis.components, key=lambda component: -lost[component])
    costly, keys = [each for each in ranking if lost[each] >= KEY_SHARE], list[int]()
    for each in costly:
        is_a_double = any(each in basis.harmonics([k], 2) for k in keys if lost[k] > 2 * lost[each])
        if each in shown or not is_a_double:
            keys.append(each)
    if keys != costly:
        fewer, more = (
            knockouts.scores(examples, k, is_kept=True)[1].mean() for k in (keys, costly)
        )
        keys = keys if fewer >= 0.95 * more else costly
    return lost, keys + [each for each in ranking if each not in keys], keys


def shown_components(readout: Readout, task: Task) -> tuple[list[int], Similarity | None]:
    """Those that the held-out outputs show, and in a group the similarity that says so."""
    if not task.has_group:
        return _key_coordinates(readout, *task.test), None
    unmirrored = strict_subset(task)
    subsets = torch.stack([torch.ones_like(unmirrored), unmirrored])
    held_out, strict = similarities(readout.model, task, subsets)
    bar = max(_FLOOR, _OF_STRONGEST * held_out.similarity.max())
    is_key = (held_out.similarity >= bar) & (strict.similarity > 2 * strict.error)
    if not (is_key & (strict.similarity > _ERRORS * strict.error)).any():
        return [], held_out
    return [int(each) for each in (-held_out.similarity).argsort() if is_key[each]], held_out


def strict_subset(task: Task) -> Tensor:
    """Which test pairs have no mirror in the training set, or all of them if under 20 have none."""
    unmirrored = task.is_unmirrored
    return unmirrored if unmirrored.sum() >= 20 else torch.ones_like(unmirrored)


def is_shown(similarity: Floats, error: Floats) -> np.ndarray:
    """Whether a component's similarity is beyond both chance and a network's noise."""
    return (similarity >= _FLOOR) & (similarity > _ERRORS * error)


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
