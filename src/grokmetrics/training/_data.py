"""A task's examples on the model's device: in batches to train on, and whole to score."""

import math
from collections.abc import Iterator
from itertools import count, islice, repeat
from typing import get_args

import numpy as np
import torch
from torch import Tensor, nn

from grokmetrics._support import checks
from grokmetrics._support.modules import device_of, unwrap
from grokmetrics.bases import Role
from grokmetrics.measures import EmbeddingTable
from grokmetrics.tasks import Examples, Task
from grokmetrics.tasks.internal import aligned_labels


def examples_for(model: nn.Module, task: Task) -> dict[str, Examples]:
    device, sets = device_of(model, torch.device("cpu")), {}
    for name, (inputs, labels) in (("train", task.train), ("test", task.test)):
        if hasattr(unwrap(model), "check_inputs"):  # on a GPU, a bad token would abort the process
            unwrap(model).check_inputs(inputs.cpu())  # type: ignore[operator]
        sets[name] = Examples(inputs.to(device), aligned_labels(model, inputs, labels).to(device))
    return sets


def declared_table(model: nn.Module, task: Task) -> EmbeddingTable | None:
    """The table that a model names as its `token_table`. It is never guessed."""
    name, basis, layout = getattr(unwrap(model), "token_table", None), task.basis, task.layout
    if not isinstance(name, str) or basis is None or layout is None:
        return None
    return EmbeddingTable(name, basis.size, rows=layout.tokens[0].tolist(), basis=basis)


def check_basis(table: EmbeddingTable, task: Task) -> None:
    """Read in another basis than its task's, a grokked table looks like a random one."""
    if task.basis is None or task.basis.size != table.modulus:
        return
    if not any(table.basis.splits_like(task.basis.of(role)) for role in get_args(Role)):
        raise ValueError(
            f"The tracker's embedding is in {table.basis!r}, and the task is in {task.basis!r}. "
            "Pass basis=task.basis to its EmbeddingTable. To follow another, use measures=."
        )


def batches(examples: Examples, size: int | None, seed: int, done: int) -> Iterator[Examples]:
    """The batches from update `done + 1` on. Each epoch's order follows from the seed alone."""
    if size is None:
        return repeat(examples)
    total = len(examples.labels)
    first_epoch, skipped = divmod(done, math.ceil(total / checks.integer("batch_size", size, 1)))

    def indices() -> Iterator[Tensor]:
        for epoch in count(first_epoch):
            order = np.random.default_rng([seed, epoch]).permutation(total)
            yield from torch.from_numpy(order).to(examples.labels.device).split(size)

    return (
        Examples(examples.inputs[rows], examples.labels[rows])
        for rows in islice(indices(), skipped, None)
    )
