"""The progress measures of Nanda et al. (2023)."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from grokmetrics._support import checks
from grokmetrics._support.modules import BATCH_SIZE
from grokmetrics._support.tensors import Array, as_tensor, float64
from grokmetrics.bases import BasisLike, as_basis
from grokmetrics.measures._ablation import DRAWS
from grokmetrics.measures._logits import checked_logits
from grokmetrics.measures._scores import example_scores
from grokmetrics.measures._spectrum import checked_components


class ControlledScore(NamedTuple):
    """A score for the chosen components, and for random controls.

    Attributes:
        loss: For the chosen components, like `accuracy`.
        control_loss: The mean over random parts of the same dimension, like `control_accuracy`.
        loss_spread: The controls' standard deviation, like `accuracy_spread`.
    """

    loss: float
    accuracy: float
    control_loss: float
    control_accuracy: float
    loss_spread: float
    accuracy_spread: float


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
    split = _Split(logits, inputs, labels, basis, difference)
    return split.controlled(split.restricted, frequencies, seed, draws)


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
    split = _Split(logits, inputs, labels, basis, difference)
    return split.controlled(split.excluded, frequencies, seed, draws)


class _Split:
    """Some pairs' logits, to be split into a part that depends only on the answer, and the rest."""

    def __init__(
        self, logits: Array, inputs: Array, labels: Array, basis: BasisLike, difference: bool
    ) -> None:
        cube = checked_logits(logits)
        basis = as_basis(basis, len(cube), difference=difference)
        answer_of = basis.answers().flatten().to(cube.device)
        cells, labels = _checked_cells(cube, inputs, labels)
        inside = answer_of[cells] >= 0
        self._flat, self._basis = cube.flatten(0, 1), basis.of("answer")
        self._cells, self._labels = cells[inside], labels[inside]
        self._answers = answer_of[self._cells]

        # A function of the answer sees only the mean over the pairs that have that answer.
        order, answers = len(basis.tokens), self._basis.tokens.sort().values
        with_each_answer = answer_of.argsort(stable=True)[-(order**2) :].view(order, order)
        self._means = cube.new_zeros(basis.size, cube.shape[2])
        self._means[answers] = F.embedding_bag(with_each_answer, self._flat, mode="sum") / order

    def controlled(
        self, totals: Callable[[Tensor], Tensor], frequencies: Iterable[int], seed: int, draws: int
    ) -> ControlledScore:
        basis, seeds = self._basis, range(seed, seed + checks.integer("draws", draws, 1))
        chosen = checked_components(frequencies, basis)
        dimension = sum(basis.dimensions[each] for each in chosen)
        parts = [basis.control(self._means, dimension, each, avoid=chosen) for each in seeds]
        controls = torch.stack([totals(part) for part in parts]) / len(self._cells)
        scores = totals(basis.project(self._means, chosen)) / len(self._cells)
        means, spreads = controls.mean(0), controls.std(0, correction=0)
        return ControlledScore(*torch.cat([scores, means, spreads]).tolist())

    @cached_property
    def _constant(self) -> Tensor:
        return self._basis.project(self._means, [0])

    def restricted(self, part: Tensor) -> Tensor:
        """The total loss and hits with only this part (answers, classes), and the constant."""
        kept = float64(part + self._constant)
        answers, labels = self._answers.to(kept.device), self._labels.to(kept.device)
        loss = -kept.log_softmax(1).take(answers * kept.shape[1] + labels).sum()
        return torch.stack([loss, (kept.argmax(1).take(answers) == labels).sum()])

    def excluded(self, part: Tensor) -> Tensor:
        """The same without this part."""
        pieces = (each.split(BATCH_SIZE) for each in (self._cells, self._answers, self._labels))
        sums = [
            example_scores(
                self._flat.index_select(0, cells).sub_(part.index_select(0, answers)), labels
            )[:2].sum(1)
            for cells, answers, labels in zip(*pieces, strict=True)
        ]
        return torch.stack(sums).sum(0)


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
