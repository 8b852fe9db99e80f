"""Scoring a model on examples."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grokmetrics._support.modules import BATCH_SIZE, batches, evaluating, logits_of, unwrap
from grokmetrics._support.results import WithExtras
from grokmetrics._support.tensors import Array, as_tensor, float64
from grokmetrics.measures._objectives import (
    IGNORED,
    Loss,
    Objective,
    count_correct,
    ends_in_sigmoid,
    mean_scores,
    summed_scores,
)
from grokmetrics.tasks import Task


class _Evaluation(NamedTuple):
    loss: float
    accuracy: float
    margin: float


class Evaluation(WithExtras, _Evaluation):
    """Scores over some examples. It unpacks to the first three.

    Attributes:
        loss: The mean loss.
        accuracy: The share of examples that are right. For a regression, this and the rest are NaN.
        margin: The mean of the correct logit less the largest other one.
        margin_score: That mean over the margins' standard deviation. If margins are normal, 0 is
            50% accuracy and 1.645 is 95%. Unlike accuracy it moves while nothing is right yet, and
            unlike the loss it ignores the logits' scale.
    """

    extras: ClassVar[dict[str, Any]] = {"margin_score": math.nan}
    margin_score: float

    def columns(self) -> dict[str, float]:
        """The scores that apply, by name, as a tracker stores them."""
        is_regression = math.isnan(self.accuracy) and not math.isnan(self.loss)
        return {"loss": self.loss} if is_regression else self._asdict()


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
            classes it may return one logit or its sigmoid, and for a regression its predictions.
        inputs: (n, ...). Batches are moved to the model's device.
        labels: Classes (n,), or (n, positions) to score every position; -100 is skipped. If a
            causal language model's labels are its inputs, each position predicts the next. Floats
            are a regression's targets, unless they are all 0 and 1, or -1 and 1.
        batch_size: The examples in one forward pass.
        position: For logits (n, positions, classes) and labels (n,): the position to read.
        loss: One of `train`'s names, or `loss(logits, labels)`, a mean. By default it is the
            squared error for a regression, and otherwise cross-entropy, in a form that stays
            accurate where a fitted network's float32 loss is mostly rounding.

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
    model, objective, totals, count = unwrap(model), Objective(as_tensor(labels), loss), [], 0
    with evaluating(model):
        for outputs, targets in scored_batches(
            model, inputs, labels, batch_size, position, objective
        ):
            if objective.is_regression:
                sums = float64(outputs.new_full((4,), math.nan))
            else:
                logits, classes = objective.as_classes(outputs, targets)
                sums = summed_scores(logits.flatten(0, -2), classes.flatten())
            if not objective.is_plain_cross_entropy:
                sums[0] = float64(objective.loss(outputs, targets)) * len(targets)
            totals.append(sums)
            count += len(targets)
    *means, score = mean_scores(torch.stack(totals).sum(0), count).tolist()
    return Evaluation(*means, margin_score=score)


def accuracy_of(
    model: nn.Module,
    inputs: Tensor,
    labels: Tensor,
    position: int | None,
    batch_size: int = BATCH_SIZE,
) -> float:
    """`evaluate(...).accuracy`, without the cost of the other scores."""
    objective, hits, count = Objective(labels), 0.0, 0
    if objective.is_regression:
        raise ValueError("labels are a regression's targets, which have no accuracy. Pass classes.")
    with evaluating(model):
        for batch in scored_batches(model, inputs, labels, batch_size, position, objective):
            logits, classes = objective.as_classes(*batch)
            hits += count_correct(logits, classes).sum().item()
            count += classes.numel()
    return hits / count


def scored_batches(
    model: nn.Module,
    inputs: Array,
    labels: Array,
    batch_size: int,
    position: int | None,
    objective: Objective,
) -> Iterator[tuple[Tensor, Tensor]]:
    """Outputs with their labels, checked. Classes come as (m, classes) and (m,)."""
    inputs, labels = as_tensor(inputs), as_tensor(labels)
    if labels.ndim == 0 or len(labels) != len(inputs):
        raise ValueError(
            f"labels have shape {tuple(labels.shape)} and inputs {tuple(inputs.shape)}. "
            "Pass one entry for each input."
        )
    stream, labels = batches(model, inputs, batch_size), aligned_labels(model, inputs, labels)
    low, high = (end.item() for end in labels.aminmax())
    is_skipping = low == IGNORED and not objective.is_regression
    if is_skipping:
        if high == IGNORED:
            raise ValueError(f"labels are all {IGNORED}. Pass at least one class.")
        low = labels[labels != IGNORED].min().item()
    for batch, targets in zip(stream, labels.split(batch_size), strict=True):
        outputs = logits_of(model(batch), position).detach()
        targets = targets.to(outputs.device)
        kind = objective.kind(outputs, targets)
        if kind == "binary" and not objective.reads_probabilities and outputs.min() >= 0:
            objective.reads_probabilities = ends_in_sigmoid(
                lambda few=batch[:8]: logits_of(model(few), position)  # type: ignore[misc]
            )
        if kind == "classes":
            if low < 0 or high >= outputs.shape[-1]:
                raise ValueError(
                    f"labels run from {low} to {high}, but the model has {outputs.shape[-1]} "
                    "classes. Number the labels from 0, and return a logit for each class."
                )
            outputs, targets = outputs.flatten(0, -2), targets.flatten()
        if is_skipping:
            outputs, targets = outputs[targets != IGNORED], targets[targets != IGNORED]
        if len(targets):
            yield outputs, targets


def aligned_labels(model: nn.Module, inputs: Tensor, labels: Tensor) -> Tensor:
    """Shifted by one, if a language model has its inputs for labels, as in the Trainer."""
    predicts_next = (
        labels.ndim == 2
        and labels.shape == inputs.shape
        and any(hasattr(module, "generate") for module in model.modules())
        and bool(((labels == inputs.to(labels.device)) | (labels == IGNORED)).all())
    )
    return F.pad(labels[:, 1:], (0, 1), value=IGNORED) if predicts_next else labels


def position_for(model: nn.Module, task: Task) -> int | None:
    """The task's position, if the model has logits for each and the task one label for all."""
    model, (inputs, labels) = unwrap(model), task.train
    with evaluating(model):
        logits = logits_of(model(next(batches(model, inputs[:2], 2))))
    has_positions = logits.ndim == 3 and inputs.ndim > 1 and logits.shape[1] == inputs.shape[1]
    return task.position if has_positions and labels.ndim == 1 else None
