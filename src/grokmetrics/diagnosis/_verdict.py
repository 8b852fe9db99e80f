"""Whether a network generalizes, from one look at its scores."""

from typing import Literal

import torch
from torch import nn

from grokmetrics import measures
from grokmetrics._support.tensors import float64
from grokmetrics.tasks import Task

Verdict = Literal["generalizes", "generalizes in part", "memorizes", "does not fit"]

NO_RULE = ("memorizes", "does not fit")

# Shares of the way from chance to perfect.
_GENERAL, _FITTED, _ABOVE_CHANCE = 0.9, 0.8, 0.1


def chance_score(task: Task, *, has_classes: bool) -> float:
    """The accuracy of the commonest answer, or the squared error of the mean."""
    labels = torch.cat([task.train.labels, task.test.labels])
    if not has_classes:
        return float64(labels).var(0, correction=0).mean().item()
    counts = labels[labels != measures.IGNORED].unique(return_counts=True)[1]
    return float(counts.max() / counts.sum())


def unmirrored_accuracy(model: nn.Module, task: Task, position: int | None) -> float | None:
    examples = None if task.layout is None else task.unmirrored_test
    if examples is None or len(examples.labels) < 20:
        return None
    inputs, labels = (each[: measures.SAMPLE] for each in examples)
    return measures.accuracy_of(model, inputs, labels, position)


def verdict_on(
    train: measures.Evaluation,
    test: measures.Evaluation,
    chance: float,
    unmirrored: float | None,
    count: int,
) -> Verdict:
    headroom, has_classes = max(1 - chance, 1e-9), "accuracy" in test.columns()
    fit, gain = (
        (score.accuracy - chance) / headroom if has_classes else 1 - score.loss / max(chance, 1e-30)
        for score in (train, test)
    )
    if gain >= _GENERAL:
        return "generalizes"
    luck = 3 * (chance / headroom / count) ** 0.5 if has_classes else 0  # three standard errors
    is_beyond_mirrors = unmirrored is None or unmirrored - chance >= _ABOVE_CHANCE * headroom
    if gain >= max(_ABOVE_CHANCE, luck) and fit >= _ABOVE_CHANCE and is_beyond_mirrors:
        return "generalizes in part"
    return "memorizes" if fit >= _FITTED else "does not fit"
