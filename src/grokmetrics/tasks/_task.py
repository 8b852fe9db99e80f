"""Examples, and what follows from them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from grokmetrics._support.arithmetic import own_arithmetic
from grokmetrics._support.tensors import as_tensor
from grokmetrics.bases import MAX_CYCLIC_ORDER, Basis, BasisLike, as_basis
from grokmetrics.tasks._layout import Layout
from grokmetrics.tasks._objective import IGNORED, Loss, Objective


class Examples(NamedTuple):
    """`inputs` (n, ...) and their `labels` (n, ...). For a task on pairs, inputs are (n, 2)."""

    inputs: Tensor
    labels: Tensor


@dataclass(frozen=True, init=False)
class Task:
    """Training and test examples. Build one from your own data to `train` or `diagnose` on it.

    If exactly two tokens vary among the inputs, or they are two one-hot vectors, the task finds
    them: "a op b =", offset token ids and spare classes need no wrapper. If the answers are a
    group's, it finds the basis too, even from a sample of the pairs.

    Args:
        train: The inputs and labels to fit. Labels are classes, one-hot rows, or the floats of a
            regression.
        test: Those held out.
        modulus: The number of residues or group elements, if the inputs are plain pairs.
        basis: A `Basis`, "plain" or "log". By default it is taken from the answers.
        position: The position at which a model that returns logits for each gives its answer.
        loss: What to minimize and to report: "cross_entropy", "cross_entropy64" (computed in
            float64), "mse" (for classes, against one-hot rows), or a function of outputs and
            labels. By default it is the squared error for float targets and one-hot labels, and
            otherwise cross-entropy.

    Attributes:
        basis: The `Basis`, or None if the task has none.

    Examples:
        >>> a, b = torch.cartesian_prod(torch.arange(7), torch.arange(7)).T
        >>> equals = torch.zeros_like(a)
        >>> x, y = torch.stack([a + 2, equals + 1, b + 2, equals], 1), a * b % 7 + 2
        >>> Task(train=(x[:30], y[:30]), test=(x[30:], y[30:])).basis
        <Basis 'log' on 7 tokens, 5 components>
    """

    train: Examples
    test: Examples
    modulus: int | None
    basis: Basis | None
    position: int
    loss: str | Loss | None = None

    def __repr__(self) -> str:
        sizes = f"{len(self.train.labels):,} training and {len(self.test.labels):,} test examples"
        return f"<Task of {sizes}, with basis={self.basis!r}>"

    def __init__(
        self,
        train: tuple[Any, Any],
        test: tuple[Any, Any],
        modulus: int | None = None,
        basis: BasisLike | Literal["from the answers"] | None = "from the answers",
        position: int = -1,
        loss: str | Loss | None = None,
    ) -> None:
        fields = vars(self)
        fields.update(train=_examples("train", train), test=_examples("test", test))
        fields.update(modulus=modulus, position=position, basis=basis)
        if loss is not None:  # otherwise left to the class, so that stored descriptions still hold
            fields["loss"] = loss
        if basis == "from the answers":
            fields["basis"] = self._found_basis[0]
        elif isinstance(basis, str):
            if self.layout is None:
                raise ValueError(f"basis is {basis!r}, but the inputs are not pairs. Leave it out.")
            fields["basis"] = as_basis(basis, self.layout.size)

    @property
    def objective(self) -> Objective:
        """What the labels mean, the loss and the position."""
        labels = torch.cat([self.train.labels, self.test.labels.to(self.train.labels.device)])
        return replace(Objective.of(labels, self.loss, self.position), needs_positions=False)

    @property
    def has_group(self) -> bool:
        """Whether the answers are those of the group that the basis belongs to."""
        return self.basis is not None and self.basis.is_group

    @cached_property
    def layout(self) -> Layout | None:
        """Where the two operands stand in the inputs, or None if there are not two."""
        (inputs, labels), (test_inputs, test_labels) = self._with_classes()
        if (
            self.modulus is not None
            and inputs.shape[1:] == (2,)
            and int(inputs.max()) < self.modulus
        ):
            return Layout.plain(self.modulus)
        if inputs.shape[1:] != test_inputs.shape[1:] or inputs.ndim != 2 or labels.ndim != 1:
            return None
        return Layout.of(torch.cat([inputs, test_inputs]), torch.cat([labels, test_labels]))

    @property
    def why_no_basis(self) -> str:
        """A sentence, for a task whose `basis` is None."""
        return self._found_basis[1]

    @property
    def unmirrored_test(self) -> Examples:
        """The test pairs (a, b) whose mirror (b, a) was not trained on.

        A network that has learned only that the operation commutes scores on the others.

        Examples:
            >>> from grokmetrics import modular_addition
            >>> task = modular_addition(59)
            >>> len(task.test.labels), len(task.unmirrored_test.labels)
            (2089, 1276)
        """
        kept = self.is_unmirrored
        return Examples(self.test.inputs[kept], self.test.labels[kept])

    @property
    def is_unmirrored(self) -> Tensor:
        """For each test pair, whether it is among `unmirrored_test`."""
        if (layout := self.layout) is None:
            raise ValueError("This task's inputs are not pairs, and so have no mirrors.")
        (a, b), (c, d) = layout.pairs(self.train.inputs).T, layout.pairs(self.test.inputs).T
        return ~torch.isin(d * layout.size + c, a * layout.size + b)

    def _with_classes(self) -> list[Examples]:
        """Both sets, with classes in place of one-hot rows."""
        if self.train.labels.ndim != 2 or self.objective.labels_are != "one-hot":
            return [self.train, self.test]
        return [Examples(inputs, labels.argmax(1)) for inputs, labels in (self.train, self.test)]

    @cached_property
    @own_arithmetic
    def _found_basis(self) -> tuple[Basis | None, str]:
        if (layout := self.layout) is None:
            return None, "The inputs are not pairs of tokens with one class each."
        if layout.size > MAX_CYCLIC_ORDER:
            return None, f"It has over {MAX_CYCLIC_ORDER:,} tokens, which is the limit for a basis."
        inputs, labels = (
            torch.cat([a.cpu(), b.cpu()]) for a, b in zip(*self._with_classes(), strict=True)
        )
        inputs, labels = inputs[labels != IGNORED], labels[labels != IGNORED]
        pairs, given = layout.pairs(inputs).unbind(1), layout.answers(labels)
        answers = torch.full((layout.size, layout.size), -1).index_put_(pairs, given)
        if not torch.equal(answers[pairs], given):
            return None, "Some pair has two different answers, so they are no group's."
        try:
            return Basis.from_table(answers), "The task was made without its basis."
        except ValueError as error:
            return None, str(error)


def as_task(data: Any, loss: str | Loss | None = None) -> Task:
    """Anything with `.train` and `.test`, as a task. A `loss` replaces its own."""
    if not isinstance(data, Task):
        known = {name: getattr(data, name) for name in ("modulus", "basis") if hasattr(data, name)}
        data = Task(getattr(data, "train", None), getattr(data, "test", None), **known)  # type: ignore[arg-type]
    task: Task = data
    return task if loss is None else replace(task, loss=loss)


def built_on_cpu[**Arguments](make: Callable[Arguments, Task]) -> Callable[Arguments, Task]:
    """A seed then gives one split everywhere. The examples go to torch's default device."""

    @functools.wraps(make)
    def placed(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Task:
        task, default = own_arithmetic(make)(*args, **kwargs), torch.empty(0)
        if default.is_cpu:
            return task
        train, test = (
            Examples(*(each.to(default.device) for each in part))
            for part in (task.train, task.test)
        )
        return replace(task, train=train, test=test)

    return placed


def split(examples: Examples, train_fraction: float, count: int) -> tuple[Examples, Examples]:
    """The first `count` examples, and the rest."""
    inputs, labels = examples
    if not 0 < count < len(labels):
        raise ValueError(
            f"train_fraction is {train_fraction}, which trains on {count} of {len(labels)} pairs. "
            "Pass a fraction that leaves at least one pair on each side."
        )
    return Examples(inputs[:count], labels[:count]), Examples(inputs[count:], labels[count:])


def _examples(name: str, part: Any) -> Examples:
    if not isinstance(part, tuple | list) or len(part) != 2:
        raise TypeError(f"{name} is a {type(part).__name__}. Pass a pair: inputs and labels.")
    return Examples(*map(as_tensor, part))
