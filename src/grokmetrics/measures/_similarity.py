"""How much a network's held-out logits look like each component's way of answering."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from grokmetrics._support.arithmetic import own_arithmetic
from grokmetrics._support.modules import BATCH_SIZE, evaluating
from grokmetrics._support.tensors import at_least_float32, float64
from grokmetrics.bases import Basis
from grokmetrics.history import Floats
from grokmetrics.measures._logits import layout_and_readout
from grokmetrics.tasks import Task
from grokmetrics.tasks.internal import IGNORED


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
    return similarities(model, task, torch.ones(1, len(task.test.labels), device="cpu"))[0]


def basis_of(task: Task) -> Basis:
    if task.basis is None:
        raise ValueError(f"task has no basis. {task.why_no_basis}")
    return task.basis


def similarities(model: nn.Module, task: Task, subsets: Tensor) -> list[Similarity]:
    """`logit_similarity` on several subsets of the test set, (subsets, n), in one pass."""
    basis = basis_of(task).of("answer")
    (layout, readout), (inputs, labels) = layout_and_readout(model, task), task.test
    classes = readout.objective.classes(labels).cpu()
    # Zero times anything is zero, and lies outside the group.
    counted = torch.isin(layout.answers(classes), basis.tokens) & (classes != IGNORED)
    stream, subsets = (
        readout.labeled(inputs[counted], labels[counted]),
        subsets[:, counted].double(),
    )
    vectors = basis.coefficients(torch.eye(basis.size, device="cpu"))

    # Over each subset's examples: the overlaps with each component, their squares, and |logits|².
    sums, squares = subsets.new_zeros(2, len(subsets), len(basis.dimensions))
    energies = subsets.new_zeros(len(subsets))
    with evaluating(readout.model):
        for batch, members in zip(stream, subsets.split(BATCH_SIZE, 1), strict=True):
            logits, classes = readout.classified(*batch)
            by_element = at_least_float32(logits.cpu()).T[layout.classes[basis.tokens]]
            overlaps, energy = _overlaps(by_element, layout.answers(classes), basis, vectors)
            sums += members @ overlaps
            squares += members @ overlaps.square()
            energies += members @ energy
    counts, shares = subsets.sum(1), sums.new_tensor(basis.dimensions) / len(basis.tokens)
    norms = ((energies * counts)[:, None] * shares).sqrt().clamp_min(1e-30)
    cosines, errors = (
        sums / norms,
        (squares - sums**2 / counts[:, None]).clamp_min(0).sqrt() / norms,
    )
    cosines[:, 0] = 0
    return list(map(Similarity, cosines.numpy(), errors.numpy(), strict=True))


@own_arithmetic
def _overlaps(
    logits: Tensor, answers: Tensor, basis: Basis, vectors: Tensor
) -> tuple[Tensor, Tensor]:
    """Each example's `centered logits · P[answer]`, (n, components), and `|centered logits|²`.

    The logits are (elements, n), and the basis's vectors (coefficient, token).
    """
    order = len(basis.tokens)
    centered, vectors = logits - logits.mean(0), vectors[:order].to(logits.dtype)
    terms = (vectors[:, basis.tokens] @ centered).mul_(vectors[:, answers])
    overlaps = terms.new_zeros(len(basis.dimensions), len(answers))
    overlaps.index_add_(0, basis.component_of[:order], terms)
    return float64(overlaps).T, float64(centered.square_().sum(0))
