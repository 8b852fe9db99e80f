"""Whether a network generalizes, from one look at its scores."""

import math
from typing import Literal

import torch

from grokmetrics.criterion import Criterion
from grokmetrics.history import History
from grokmetrics.measures import Evaluation
from grokmetrics.measures.internal import SAMPLE, accuracy_of
from grokmetrics.tasks import Task
from grokmetrics.tasks.internal import IGNORED, Readout

Verdict = Literal["generalizes", "generalizes in part", "memorizes", "fits", "does not fit"]

NO_RULE = ("memorizes", "fits", "does not fit")

_ABOVE_CHANCE = 0.1  # of the way from chance to perfect


def is_sufficient(accuracy: float, intact: float, chance: float) -> bool:
    """Whether the accuracy with only some part is 90% of the way from chance to the intact one."""
    return accuracy - chance >= 0.9 * (intact - chance)


def is_necessary(accuracy: float, intact: float, chance: float) -> bool:
    """Whether the accuracy without some part is at most halfway."""
    return accuracy - chance <= 0.5 * (intact - chance)


def chance_accuracy(task: Task) -> float:
    """That of always giving the commonest answer."""
    classes = task.objective.classes(torch.cat([task.train.labels, task.test.labels]))
    counts = classes[classes != IGNORED].unique(return_counts=True)[1]
    return float(counts.max() / counts.sum())


def unmirrored_accuracy(readout: Readout, task: Task) -> float | None:
    examples = (
        None if task.layout is None or readout.objective.is_regression else task.unmirrored_test
    )
    if examples is None or len(examples.labels) < 20:
        return None
    return accuracy_of(readout, examples.inputs[:SAMPLE], examples.labels[:SAMPLE])


def verdict_on(
    criterion: Criterion,
    scores: tuple[Evaluation, Evaluation],
    chance: float,
    unmirrored: float | None,
    count: int,
) -> Verdict:
    """The training and test `scores` are judged as a history's row. `count` are held out."""
    row = {
        f"{split}_{name}": value
        for split, each in zip(("train", "test"), scores, strict=True)
        for name, value in each.columns().items()
    }
    if not all(math.isfinite(each.loss) for each in scores):
        return "does not fit"
    row.setdefault("test_chance_loss", -math.log(chance) if "test_accuracy" in row else chance)
    train, test = criterion.curves(History([{"step": 0, **row}]))
    assert train is not None  # the row has both
    assert test is not None
    headroom, has_classes = max(1 - chance, 1e-9), "test_accuracy" in row
    fit, gain = (
        (each.accuracy - chance) / headroom if has_classes else 1 - each.loss / max(chance, 1e-30)
        for each in scores
    )
    # Where one answer is common enough, a constant would meet the goal.
    if test.reached[-1] and gain > 0:
        return "generalizes"
    luck = 3 * (chance / headroom / count) ** 0.5 if has_classes else 0  # three standard errors
    is_beyond_mirrors = unmirrored is None or unmirrored - chance >= _ABOVE_CHANCE * headroom
    if gain >= max(_ABOVE_CHANCE, luck) and fit >= _ABOVE_CHANCE and is_beyond_mirrors:
        return "generalizes in part"
    return "memorizes" if train.reached[-1] and fit > 0 else "does not fit"
