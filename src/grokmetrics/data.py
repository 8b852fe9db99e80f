"""Tasks: every pair (a, b) of residues, labelled by an operation and split in two."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from grokmetrics._support import checks, randomness

MAX_MODULUS = 4096

Operation = Callable[[Tensor, Tensor], Tensor]


class Examples(NamedTuple):
    """`inputs` (n, ...) and their `labels` (n,). For a modular task, inputs are (n, 2)."""

    inputs: Tensor
    labels: Tensor


@dataclass(frozen=True)
class Task:
    """Training and test examples. Build one yourself to `train` on your own data.

    Attributes:
        train: The examples to fit.
        test: The examples held out.
        modulus: The number of residues, for a modular task.
        basis: The order of residues in which the task is periodic: "plain", "log" for the
            discrete-log order, or None where there is none.

    Examples:
        >>> x, y = torch.randn(10, 4), torch.arange(10)
        >>> Task(train=Examples(x[:8], y[:8]), test=Examples(x[8:], y[8:])).test.labels
        tensor([8, 9])
    """

    train: Examples
    test: Examples
    modulus: int | None = None
    basis: Literal["plain", "log"] | None = None

    @property
    def unmirrored_test(self) -> Examples:
        """The test pairs (a, b) whose mirror (b, a) was not trained on.

        A network that has learned only that the operation commutes scores on the others.

        Examples:
            >>> task = modular_addition(59)
            >>> len(task.test.labels), len(task.unmirrored_test.labels)
            (2089, 1276)
        """
        if self.modulus is None:
            raise ValueError("This task's modulus is None. Mirrors exist only for modular tasks.")
        (a, b), (c, d) = self.train.inputs.T, self.test.inputs.T
        kept = ~torch.isin(d * self.modulus + c, a * self.modulus + b)
        return Examples(self.test.inputs[kept], self.test.labels[kept])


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
            modulus and leaves out b = 0. At a prime modulus, multiplication and division carry
            the basis "log". A function carries "plain"; `dataclasses.replace` changes that.
        modulus: From 2 to 4,096.
        train_fraction: The share of pairs to train on.
        seed: Decides the split and the noise.
        label_noise: The share of training labels to shuffle among themselves. At 1 there is
            only a table to learn. Test labels stay true.

    Examples:
        >>> modular_task("multiply", 7).basis
        'log'
        >>> inputs, labels = modular_task(lambda a, b: a * a + b * b, 7).train
        >>> inputs.shape, bool((inputs.square().sum(1) % 7 == labels).all())
        (torch.Size([19, 2]), True)
    """
    modulus = checks.integer("modulus", modulus, 2, MAX_MODULUS)
    train_fraction = checks.number("train_fraction", train_fraction, 0, 1)
    label_noise = checks.number("label_noise", label_noise, 0, 1)
    generator = randomness.generator(seed)
    is_prime = checks.is_prime(modulus)
    if operation == "divide" and not is_prime:
        raise ValueError(f"modulus is {modulus}, but division needs a prime. Pass a prime.")

    residues = torch.arange(modulus)
    pairs = torch.cartesian_prod(residues, residues[1:] if operation == "divide" else residues)
    count = int(train_fraction * modulus * (len(pairs) // modulus))
    if not 0 < count < len(pairs):
        raise ValueError(
            f"train_fraction is {train_fraction}, which trains on {count} of {len(pairs)} pairs. "
            "Pass a fraction that leaves at least one pair on each side."
        )
    pairs = pairs[torch.randperm(len(pairs), generator=generator)]
    labels = _label(operation, pairs, modulus)
    noisy = round(label_noise * count)  # the first pairs are a random subset already
    labels[:noisy] = labels[torch.randperm(noisy, generator=generator)]

    basis: Literal["plain", "log"] | None = "plain"
    if operation in ("multiply", "divide"):
        basis = "log" if is_prime and modulus > 2 else None
    train, test = Examples(pairs[:count], labels[:count]), Examples(pairs[count:], labels[count:])
    return Task(train, test, modulus, basis)


def modular_addition(
    modulus: int = 59, *, train_fraction: float = 0.4, seed: int = 0, label_noise: float = 0.0
) -> Task:
    """The task (a + b) % modulus. The arguments are those of `modular_task`.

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
