"""The progress measures of Nanda et al. (2023)."""

from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

import torch.nn.functional as F
from torch import Tensor

from grokmetrics._support import checks
from grokmetrics._support.modules import BATCH_SIZE
from grokmetrics._support.results import WithExtras
from grokmetrics._support.tensors import Array, as_tensor, float64
from grokmetrics.bases import Basis, BasisLike, as_basis
from grokmetrics.measures._ablation import DRAWS
from grokmetrics.measures._logits import checked_logits
from grokmetrics.measures._objectives import summed_scores
from grokmetrics.measures._spectrum import checked_components


class _ControlledScore(NamedTuple):
    loss: float
    accuracy: float
    control_loss: float
    control_accuracy: float


class ControlledScore(WithExtras, _ControlledScore):
    """A score for the chosen components, and for random controls. It unpacks to the first four.

    Attributes:
        loss: For the chosen components, like `accuracy`.
        control_loss: The mean over random parts of the same dimension, like `control_accuracy`.
        loss_spread: The controls' standard deviation, like `accuracy_spread`.
    """

    extras: ClassVar[dict[str, Any]] = {"loss_spread": None, "accuracy_spread": None}
    loss_spread: float | None
    accuracy_spread: float | None


def restricted_loss(
    logits: Array,
    frequencies: Iterable[int],
    inputs: Array,
    labels: Array,
    *,
    basis: BasisLike = "plain",
    difference: bool = False,
    seed: int = 0,
    draws: int = DRAWS,
) -> ControlledScore:
    """The score when each class's logits keep only their mean and some waves in a + b.

    The logits are projected on cos and sin of `2πk(a + b) / p` for each k in `frequencies`: two
    directions per frequency, as in the code of Nanda et al. (2023). The projection averages over
    all pairs, which leaks training answers into test cells, so that even a lookup table scores
    well. Only the gap to the control is evidence of a circuit.

    Args:
        logits: (p, p, classes), from `pair_logits`.
        frequencies: Fixed from the final model, they use hindsight. Taken from the current
            model, they change what the curve means from step to step. The choice is yours.
        inputs: The pairs (n, 2) to score.
        labels: Their labels (n,).
        basis: The task's `Basis`, which serves for any group and operation. Or "plain", or "log"
            for multiplication and division, where pairs with a zero are left out.
        difference: Waves in a - b, for subtraction and division.
        seed: Draws the controls, from the other frequencies as far as there are enough.
        draws: The number of controls.

    Returns:
        A `ControlledScore`.

    Examples:
        >>> import torch
        >>> from grokmetrics import modular_addition
        >>> a, b, c = torch.meshgrid(*[torch.arange(11)] * 3, indexing="ij")
        >>> clock = torch.cos(2 * torch.pi * 3 * (a + b - c) / 11)
        >>> restricted_loss(clock, [3], *modular_addition(11).test).accuracy
        1.0
    """
    cube = checked_logits(logits)
    basis = as_basis(basis, len(cube), difference=difference)
    seeds = range(seed, seed + checks.integer("draws", draws, 1))
    return _controlled(cube, frequencies, inputs, labels, basis, seeds, exclude=False)


def excluded_loss(
    logits: Array,
    frequencies: Iterable[int],
    inputs: Array,
    labels: Array,
    *,
    basis: BasisLike = "plain",
    difference: bool = False,
    seed: int = 0,
    draws: int = DRAWS,
) -> ControlledScore:
    """The score when the waves that `restricted_loss` keeps are all removed. Means stay.

    Score it on training pairs: it rises as the network comes to rely on those waves. The
    arguments are those of `restricted_loss`. Source: Nanda et al. (2023).

    Returns:
        A `ControlledScore`.

    Examples:
        >>> import torch
        >>> from grokmetrics import modular_addition
        >>> a, b, c = torch.meshgrid(*[torch.arange(11)] * 3, indexing="ij")
        >>> clock = torch.cos(2 * torch.pi * 3 * (a + b - c) / 11)
        >>> score = excluded_loss(clock, [3], *modular_addition(11).train)
        >>> round(score.loss, 4), score.control_accuracy  # log(11), and unharmed
        (2.3979, 1.0)
    """
    cube = checked_logits(logits)
    basis = as_basis(basis, len(cube), difference=difference)
    seeds = range(seed, seed + checks.integer("draws", draws, 1))
    return _controlled(cube, frequencies, inputs, labels, basis, seeds, exclude=True)


def _controlled(
    cube: Tensor,
    frequencies: Iterable[int],
    inputs: Array,
    labels: Array,
    basis: Basis,
    seeds: range,
    *,
    exclude: bool,
) -> ControlledScore:
    flat, answer_of = cube.flatten(0, 1), basis.answers().flatten().to(cube.device)
    cells, labels = _checked_cells(cube, inputs, labels)
    inside = answer_of[cells] >= 0
    cells, labels = cells[inside], labels[inside]
    answers, basis = answer_of[cells], basis.of("answer")

    # A function of the answer sees only the mean over the pairs that have that answer.
    order = len(basis.tokens)
    means = flat.new_zeros(basis.size, flat.shape[1])
    with_each_answer = answer_of.argsort(stable=True)[-(order**2) :].view(order, order)
    means[basis.tokens.sort().values] = F.embedding_bag(with_each_answer, flat, mode="sum") / order
    chosen = checked_components(frequencies, basis)
    dimension = sum(basis.dimensions[each] for each in chosen)
    parts = [basis.project(means, chosen)]
    parts += [basis.control(means, dimension, seed, avoid=chosen) for seed in seeds]

    totals = float64(means.new_zeros(len(parts), 2))  # loss and hits
    if exclude:
        for cell, label, answer in zip(
            *(x.split(BATCH_SIZE) for x in (cells, labels, answers)), strict=True
        ):
            piece = flat.index_select(0, cell)
            for total, part in zip(totals, parts, strict=True):
                total += summed_scores(piece - part.index_select(0, answer), label)[:2]
    else:
        constant = basis.project(means, [0])
        for total, part in zip(totals, parts, strict=True):
            kept = float64(part + constant)
            total[0] = -kept.log_softmax(1).take(answers * kept.shape[1] + labels).sum()
            total[1] = (kept.argmax(1).take(answers) == labels).sum()
    scores, controls = totals[0] / len(cells), totals[1:] / len(cells)
    spreads = dict(zip(ControlledScore.extras, controls.std(0, correction=0).tolist(), strict=True))
    return ControlledScore(*scores.tolist(), *controls.mean(0).tolist(), **spreads)


def _checked_cells(cube: Tensor, inputs: Array, labels: Array) -> tuple[Tensor, Tensor]:
    pairs, answers = as_tensor(inputs).to(cube.device), as_tensor(labels).to(cube.device)
    if answers.ndim != 1 or not len(answers) or pairs.shape != (len(answers), 2):
        raise ValueError(
            f"inputs have shape {tuple(pairs.shape)} and labels {tuple(answers.shape)}. "
            "Pass pairs (n, 2) and labels (n,)."
        )
    for name, values, size in (("inputs", pairs, len(cube)), ("labels", answers, cube.shape[2])):
        for end in values.aminmax():
            checks.integer(f"One of {name}", end.item(), 0, size - 1)
    return pairs[:, 0].long() * len(cube) + pairs[:, 1], answers.long()
