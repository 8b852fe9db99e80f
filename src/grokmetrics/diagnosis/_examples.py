"""A task as people have it, brought into the form that a diagnosis needs."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from grokmetrics._support.arithmetic import own_arithmetic
from grokmetrics.tasks import Examples, Task
from grokmetrics.tasks.internal import aligned_labels


def with_one_label_each(model: nn.Module, task: Task) -> Task:
    """Labels for every position become those of the one that counts."""
    if task.train.labels.ndim != 2 or task.train.labels.is_floating_point():
        return task
    train, test = (aligned_labels(model, *each) for each in (task.train, task.test))
    counted = (train >= 0).any(0).nonzero()[:, 0]
    # A language model's loss may cover the operands too, but its answer comes last.
    is_language_model = train is not task.train.labels
    if len(counted) != 1 and not is_language_model:
        return task
    at = int(counted[-1])
    sets = (task.train.inputs, train[:, at]), (task.test.inputs, test[:, at])
    return Task(*sets, task.modulus, task.basis or "from the answers", at, task.loss)


def without_overlap(task: Task) -> tuple[Task, bool, list[str]]:
    """The task less the test examples that it trains on, whether any is left, and a sentence."""
    unseen = _is_unseen(task)
    if unseen.all():
        return task, True, []
    if not unseen.any():
        note = "Every test input is in the training set too, so whether it generalizes is unknown."
        return task, False, [note]
    note = (
        f"{int((~unseen).sum()):,} test examples are left out, since the training set has their "
        "inputs too."
    )
    return replace(task, test=Examples(*(each[unseen] for each in task.test))), True, [note]


@own_arithmetic
def _is_unseen(task: Task) -> Tensor:
    """For each test example, whether its input is missing from the training set."""
    # In the narrower float type or the wider integer one, where equal inputs have equal bytes.
    kinds = sorted(
        (each.inputs.dtype for each in (task.train, task.test)), key=lambda k: k.itemsize
    )
    kind = kinds[0] if all(k.is_floating_point for k in kinds) else torch.promote_types(*kinds)
    train, test = (
        each.inputs.reshape(len(each.inputs), -1).cpu().to(kind).contiguous().view(torch.uint8)
        for each in (task.train, task.test)
    )
    seen = set(map(bytes, train.numpy()))
    return torch.tensor([bytes(row) not in seen for row in test.numpy()], dtype=torch.bool)
