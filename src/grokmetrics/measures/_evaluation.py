"""Scoring a model on examples."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from grokmetrics._support.modules import BATCH_SIZE, evaluating
from grokmetrics._support.tensors import Array, as_tensor, at_least_float32, float64
from grokmetrics.measures._scores import are_correct, mean_scores, with_logit_scores
from grokmetrics.tasks import Loss
from grokmetrics.tasks.internal import Objective, Readout


class Evaluation(NamedTuple):
    """Scores over some examples. Those that do not apply are NaN.

    Attributes:
        loss: The mean loss.
        accuracy: The share of examples that are right.
        margin: The mean of the correct logit less the largest other one.
        margin_score: That mean over the margins' standard deviation. If margins are normal, 0 is
            50% accuracy and 1.645 is 95%. Unlike accuracy it moves while nothing is right yet, and
            unlike the loss it ignores the logits' scale.
        chance_loss: For a regression, which has only this and `loss`: the loss of always
            predicting the targets' mean.
        logit_score: The mean of the correct logit's z-score among the C classes, over
            `sqrt(2 ln C)`, which is about the largest of C random ones. It is 0 at chance, and
            near 1 when a network generalizes. A transformer's climbs more steadily than its margin.
    """

    loss: float
    accuracy: float = math.nan
    margin: float = math.nan
    margin_score: float = math.nan
    chance_loss: float = math.nan
    logit_score: float = math.nan

    def columns(self) -> dict[str, float]:
        """The scores that apply, by name, as a tracker stores them."""
        if math.isnan(self.chance_loss):
            return {name: value for name, value in self._asdict().items() if name != "chance_loss"}
        return {"loss": self.loss, "chance_loss": self.chance_loss}


def evaluate(
    model: nn.Module,
    inputs: Array,
    labels: Array,
    *,
    batch_size: int = BATCH_SIZE,
    position: int | None = None,
    loss: str | Loss | None = None,
) -> Evaluation:
    """Loss, accuracy and margins, in eval mode and in batches, so that memory is bounded.

    Args:
        model: Returns logits with classes last: bare, first in a tuple, or as `.logits`. For two
            classes it may return one logit, and for a regression its predictions. If it ends in a
            sigmoid or a softmax, its outputs are read as probabilities.
        inputs: (n, ...). Batches are moved to the model's device.
        labels: Classes (n,), or (n, positions) to score every position; -100 is skipped. If a
            causal language model's labels are its inputs, each position predicts the next. Floats
            are a regression's targets, unless they are one-hot rows, or all 0 and 1, or -1 and 1.
        batch_size: The examples in one forward pass.
        position: For logits (n, positions, classes) and labels (n,): the position to read.
        loss: As for `Task`. A function must return a mean. Cross-entropy is taken in a form that
            stays accurate where a fitted network's float32 loss is mostly rounding.

    Returns:
        An `Evaluation`.

    Raises:
        ValueError: If the outputs' shape does not fit the labels. Axes are never guessed.

    Examples:
        >>> logits = torch.tensor([[2.0, 0.0], [0.0, 1.0]])
        >>> result = evaluate(nn.Identity(), logits, torch.tensor([0, 0]))
        >>> result.accuracy, result.margin, round(result.margin_score, 3)
        (0.5, 0.5, 0.333)
    """
    labels = as_tensor(labels)
    readout = Readout(model, Objective.of(labels, loss, position))
    return evaluation_of(readout, inputs, labels, batch_size)


def evaluation_of(
    readout: Readout, inputs: Array, labels: Tensor, batch_size: int = BATCH_SIZE
) -> Evaluation:
    objective, totals, count = readout.objective, [], 0
    mean_target = at_least_float32(labels).mean(0) if objective.is_regression else None
    with evaluating(readout.model):
        for outputs, targets in readout.labeled(inputs, labels, batch_size):
            if mean_target is None:
                sums = with_logit_scores(*readout.classified(outputs, targets)).sum(1)
            else:
                chance = loss_of_the_mean(readout, mean_target, outputs, targets)
                sums = float64(chance).repeat(2) * len(targets)
            if objective.loss != "cross_entropy":
                sums[0] = float64(readout.loss(outputs, targets)) * len(targets)
            totals.append(sums)
            count += len(targets)
    total = torch.stack(totals).sum(0)
    if mean_target is None:
        return Evaluation(**{n: v.item() for n, v in mean_scores(total.cpu(), count).items()})
    loss, chance_loss = (total / count).tolist()
    return Evaluation(loss, chance_loss=chance_loss)


def loss_of_the_mean(readout: Readout, mean: Tensor, outputs: Tensor, targets: Tensor) -> Tensor:
    """The loss if each of these outputs were the mean target."""
    constant = at_least_float32(mean.to(targets.device)).expand_as(targets)
    return readout.loss(constant.reshape(outputs.shape), targets)


def accuracy_of(
    readout: Readout, inputs: Tensor, labels: Tensor, batch_size: int = BATCH_SIZE
) -> float:
    """`evaluate(...).accuracy`, without the cost of the other scores."""
    if readout.objective.is_regression:
        raise ValueError("labels are a regression's targets, which have no accuracy. Pass classes.")
    with evaluating(readout.model):
        batches = readout.labeled(inputs, labels, batch_size)
        hits = torch.cat([are_correct(*readout.classified(*batch)) for batch in batches])
    return hits.sum().item() / len(hits)
