"""A task's examples on the model's device: in batches to train on, and whole to score."""

import math
from collections.abc import Iterator
from itertools import count, islice, repeat

import numpy as np
import torch
from torch import Tensor, nn

from grokmetrics._support import checks
from grokmetrics._support.modules import device_of, unwrap
from grokmetrics._support.tensors import as_tensor
from grokmetrics.data import Examples, Task
from grokmetrics.measures import EmbeddingTable


def examples_for(model: nn.Module, data: Task) -> dict[str, Examples]:
    device, sets = device_of(model, torch.device("cpu")), {}
    for name in ("train", "test"):
        part = getattr(data, name, None)
        if not isinstance(part, tuple | list) or len(part) != 2:
            found = type(part).__name__
            raise TypeError(f"data.{name} is a {found}. Pass a pair: inputs and labels.")
        inputs, labels = map(as_tensor, part)
        if hasattr(unwrap(model), "check_inputs"):  # on a GPU, a bad token would abort the process
            unwrap(model).check_inputs(inputs.cpu())  # type: ignore[operator]
        sets[name] = Examples(inputs.to(device), labels.to(device))
    return sets


def declared_table(model: nn.Module, data: Task) -> EmbeddingTable | None:
    """The table that a model names as its `token_table`. It is never guessed."""
    name = getattr(unwrap(model), "token_table", None)
    modulus, basis = getattr(data, "modulus", None), getattr(data, "basis", None)
    if not isinstance(name, str) or modulus is None or basis is None:
        return None
    return EmbeddingTable(name, modulus, offset=0, basis=basis)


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
