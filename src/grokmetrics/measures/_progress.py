"""The progress measures of Nanda et al. (2023)."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from grokmetrics._support import checks
from grokmetrics._support.tensors import Array, as_tensor, float64
from grokmetrics.measures._basis import Basis, residue_order
from grokmetrics.measures._evaluation import BATCH_SIZE, summed_scores
from grokmetrics.measures._fourier import (
    checked_frequencies,
    keep_frequencies,
    shuffled_frequencies,
)
from grokmetrics.measures._logits import checked_logits


class ControlledScore(NamedTuple):
    """Loss and accuracy for the chosen frequencies, and for as many others drawn at random."""

    loss: float
    accuracy: float
    control_loss: float
    control_accuracy: float


def restricted_loss(
    logits: Array,
    frequencies: Iterable[int],
    inputs: Array,
    labels: Array,
    *,
    basis: Basis = "plain",
    difference: bool = False,
    seed: int = 0,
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
        basis: "log" for multiplication and division. Pairs with a zero are then left out.
        difference: Waves in a - b, for subtraction and division.
        seed: Draws the control, from the other frequencies as far as there are enough.

    Examples:
        >>> from grokmetrics import modular_addition
        >>> a, b, c = torch.meshgrid(*[torch.arange(11)] * 3, indexing="ij")
        >>> clock = torch.cos(2 * torch.pi * 3 * (a + b - c) / 11)
        >>> restricted_loss(clock, [3], *modular_addition(11).test).accuracy
        1.0
    """
    return _controlled(logits, frequencies, inputs, labels, basis, difference, seed, exclude=False)


def excluded_loss(
    logits: Array,
    frequencies: Iterable[int],
    inputs: Array,
    labels: Array,
    *,
    basis: Basis = "plain",
    difference: bool = False,
    seed: int = 0,
) -> ControlledScore:
    """The score when the waves that `restricted_loss` keeps are all removed. Means stay.

    Score it on training pairs: it rises as the network comes to rely on those waves. The
    arguments are those of `restricted_loss`. Source: Nanda et al. (2023).

    Examples:
        >>> from grokmetrics import modular_addition
        >>> a, b, c = torch.meshgrid(*[torch.arange(11)] * 3, indexing="ij")
        >>> clock = torch.cos(2 * torch.pi * 3 * (a + b - c) / 11)
        >>> score = excluded_loss(clock, [3], *modular_addition(11).train)
        >>> round(score.loss, 4), score.control_accuracy  # log(11), and unharmed
        (2.3979, 1.0)
    """
    return _controlled(logits, frequencies, inputs, labels, basis, difference, seed, exclude=True)


def _controlled(
    logits: Array,
    frequencies: Iterable[int],
    inputs: Array,
    labels: Array,
    basis: Basis,
    difference: bool,
    seed: int,
    *,
    exclude: bool,
) -> ControlledScore:
    cube = checked_logits(logits)
    modulus, flat = len(cube), cube.flatten(0, 1)
    order = torch.tensor(residue_order(modulus, basis), device=cube.device)
    period = len(order)
    chosen = checked_frequencies(frequencies, period)
    cells, answers = _checked_cells(cube, inputs, labels)

    # Waves in a + b see only each diagonal's mean, so the projection is a filter on those means.
    windows = order.repeat(2).unfold(0, period, 1)
    partners = windows[1:].flip(0) if difference else windows[1:].flip(1)
    members = order * modulus + partners  # (diagonal, a): the cells where a ± b is that diagonal
    means = F.embedding_bag(members, flat, mode="sum") / period
    index = torch.arange(period, device=cube.device).repeat_interleave(period)
    rows = index.new_full((modulus**2,), -1).scatter_(0, members.flatten(), index).take(cells)
    if period < modulus:
        cells, answers, rows = (each[rows >= 0] for each in (cells, answers, rows))

    control = sorted(shuffled_frequencies(period, seed), key=chosen.__contains__)[: len(chosen)]
    kept = [keep_frequencies(means, waves) for waves in (chosen, control)]
    totals = float64(means.new_zeros(2, 2))  # (waves, loss and hits)
    if exclude:
        removed = [means.mean(0) - each for each in kept]
        for cell, answer, row in zip(
            *(x.split(BATCH_SIZE) for x in (cells, answers, rows)), strict=True
        ):
            piece = flat.index_select(0, cell)
            for total, waves in zip(totals, removed, strict=True):
                total += summed_scores(waves.index_select(0, row).add_(piece), answer)[:2]
    else:
        for total, waves in zip(totals, kept, strict=True):
            total[0] = -float64(waves).log_softmax(1).take(rows * waves.shape[1] + answers).sum()
            total[1] = (waves.argmax(1).take(rows) == answers).sum()
    return ControlledScore(*(totals / len(cells)).flatten().tolist())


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
