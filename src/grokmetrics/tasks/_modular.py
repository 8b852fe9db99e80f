"""Every pair (a, b) of residues, labeled by an operation and split in two."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from grokmetrics._support import checks, randomness
from grokmetrics.bases import Basis, as_basis
from grokmetrics.tasks._task import Examples, Task, built_on_cpu, split

MAX_MODULUS = 4096

Operation = Callable[[Tensor, Tensor], Tensor]


@built_on_cpu
def modular_task(
    operation: Literal["add", "subtract", "multiply", "divide"] | Operation,
    modulus: int = 59,
    *,
    train_fraction: float = 0.4,
    seed: int = 0,
    label_noise: float = 0.0,
) -> Task:
    """All pairs (a, b) with the label `operation(a, b) % modulus` (Power et al. 2022).

    The pairs, in row-major order, are permuted by a generator of the task's own, and the first
    `int(train_fraction * pairs)` train.

    Args:
        operation: A name, or a function of two integer tensors (n,). Division needs a prime
            modulus and leaves out b = 0.
        modulus: From 2 to 4,096.
        train_fraction: The share of pairs to train on.
        seed: Decides the split and the noise.
        label_noise: The share of training labels to shuffle among themselves. At 1 there is
            only a table to learn. Test labels stay true.

    Returns:
        A task whose `basis` follows from its answers: "plain" for addition, "log" for
        multiplication at a prime, and None where they are no group's.

    Examples:
        >>> modular_task(lambda a, b: a * b, 7).basis.name
        'log'
        >>> inputs, labels = modular_task(lambda a, b: a * a + b * b, 7).train
        >>> inputs.shape, bool((inputs.square().sum(1) % 7 == labels).all())
        (torch.Size([19, 2]), True)
    """
    modulus = checks.integer("modulus", modulus, 2, MAX_MODULUS)
    train_fraction = checks.number("train_fraction", train_fraction, 0, 1)
    label_noise = checks.number("label_noise", label_noise, 0, 1)
    generator = randomness.generator(seed)
    if operation == "divide" and not checks.is_prime(modulus):
        raise ValueError(f"modulus is {modulus}, but division needs a prime. Pass a prime.")

    residues = torch.arange(modulus)
    pairs = torch.cartesian_prod(residues, residues[1:] if operation == "divide" else residues)
    count = int(train_fraction * modulus * (len(pairs) // modulus))
    pairs = pairs[torch.randperm(len(pairs), generator=generator)]
    labels = _label(operation, pairs, modulus)
    train, test = split(Examples(pairs, labels), train_fraction, count)
    basis: Basis | None
    if operation in ("add", "subtract"):
        basis = as_basis("plain", modulus, difference=operation == "subtract")
    else:
        basis = Task(train, test, modulus).basis
    noisy = round(label_noise * count)  # the first pairs are a random subset already
    labels[:noisy] = labels[torch.randperm(noisy, generator=generator)]
    return Task(train, test, modulus, basis)


def modular_addition(
    modulus: int = 59, *, train_fraction: float = 0.4, seed: int = 0, label_noise: float = 0.0
) -> Task:
    """The task (a + b) % modulus. The arguments are those of `modular_task`.

    Returns:
        A task with inputs (n, 2).

    Examples:
        >>> task = modular_addition(59)
        >>> task.train.inputs.shape, task.test.labels.shape
        (torch.Size([1392, 2]), torch.Size([2089]))
    """
    return modular_task(
        "add", modulus, train_fraction=train_fraction, seed=seed, label_noise=label_noise
    )


def _label(operation: str | Operation, pairs: Tensor, modulus: int) -> Tensor:
    def divide(a: Tensor, b: Tensor) -> Tensor:
        return a * torch.tensor([pow(unit, -1, modulus) for unit in range(1, modulus)])[b - 1]

    if not callable(operation):
        named: dict[str, Operation] = {
            "add": torch.add,
            "subtract": torch.sub,
            "multiply": torch.mul,
            "divide": divide,
        }
        checks.one_of("operation", operation, named)
        operation = named[operation]
    values = torch.as_tensor(operation(*pairs.T.clone()))
    if values.shape != (len(pairs),) or values.is_floating_point():
        raise ValueError(
            f"operation returned {values.dtype} of shape {tuple(values.shape)}. "
            f"Return integers of shape ({len(pairs)},), one for each pair."
        )
    return values.long() % modulus
