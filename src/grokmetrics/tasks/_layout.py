"""Where the two operands stand in a task's inputs."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from grokmetrics._support.arithmetic import own_arithmetic
from grokmetrics.tasks._objective import IGNORED


@dataclass(frozen=True, eq=False)
class Layout:
    """How the pair (a, b) becomes an input, and its answer a class. Each is counted from 0.

    Attributes:
        template: One input, whose other entries are the same in all.
        columns: Where the two operands stand in it, or None if they are one-hot.
        tokens: Each operand's token ids, or its one-hot columns: (2, size).
        classes: The label of each answer.
    """

    template: Tensor
    columns: tuple[int, int] | None
    tokens: Tensor
    classes: Tensor

    @classmethod
    @own_arithmetic
    def plain(cls, size: int, suffix: Iterable[int] = ()) -> Layout:
        """The inputs [a, b, *suffix]."""
        tokens = torch.arange(size)
        return cls(torch.tensor([0, 0, *suffix]), (0, 1), tokens.expand(2, -1), tokens)

    @classmethod
    @own_arithmetic
    def of(cls, inputs: Tensor, labels: Tensor) -> Layout | None:
        """The layout of examples in which exactly two tokens vary, or else None."""
        if inputs.ndim != 2 or labels.ndim != 1 or labels.is_floating_point() or not len(labels):
            return None
        inputs, labels = inputs.cpu(), labels.cpu().long()
        if inputs.is_floating_point():
            columns, operands = None, _hot_columns(inputs)
        else:
            varying = (inputs != inputs[0]).any(0).nonzero()[:, 0].tolist()
            if len(varying) == 3 and (inputs[:, varying[2]] == labels).all():
                del varying[2]  # the sequence goes on to spell its answer
            if len(varying) != 2:
                return None
            columns, operands = (varying[0], varying[1]), inputs[:, varying].long()
        if operands is None:
            return None
        first, second = operands[:, 0].unique(), operands[:, 1].unique()
        if columns is None:
            first, second = torch.arange(inputs.shape[1]).chunk(2)
        elif torch.isin(second, first).any():
            first = second = operands.unique()
        if len(first) != len(second):
            return None
        return cls(
            inputs[0].clone(),
            columns,
            torch.stack([first, second]),
            labels[labels != IGNORED].unique(),
        )

    @property
    def size(self) -> int:
        return self.tokens.shape[1]

    def inputs(self, pairs: Tensor) -> Tensor:
        """The inputs (n, ...) for pairs (n, 2)."""
        tokens = self.tokens.T.gather(0, pairs)
        if self.columns is None:
            return self.template.new_zeros(len(pairs), len(self.template)).scatter_(1, tokens, 1)
        inputs = self.template.repeat(len(pairs), 1)
        inputs[:, self.columns] = tokens.to(inputs.dtype)
        return inputs

    def pairs(self, inputs: Tensor) -> Tensor:
        """The pairs (n, 2) in inputs (n, ...)."""
        inputs = inputs.cpu()
        if self.columns is None:
            return inputs.reshape(len(inputs), 2, -1).argmax(2)
        tokens = inputs[:, self.columns].long().T.contiguous()
        return torch.searchsorted(self.tokens.contiguous(), tokens).T

    def answers(self, labels: Tensor) -> Tensor:
        """Each label's place among the `classes`."""
        return torch.searchsorted(self.classes, labels.cpu().long().contiguous())

    @own_arithmetic
    def all_pairs(self) -> Tensor:
        """Every pair, in row-major order."""
        return torch.cartesian_prod(torch.arange(self.size), torch.arange(self.size))


def _hot_columns(inputs: Tensor) -> Tensor | None:
    """The columns (n, 2) of the two ones, if each half of every input is one-hot."""
    if inputs.shape[1] % 2 or inputs.shape[1] < 4 or inputs[0].count_nonzero() != 2:
        return None
    halves = inputs.reshape(len(inputs), 2, -1)
    if not ((halves.count_nonzero(2) == 1) & (halves.amax(2) == 1)).all():
        return None
    return halves.argmax(2) + torch.tensor([0, halves.shape[2]])
