"""What a task's labels mean, and what is to be minimized."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from grokmetrics._support import checks

Loss = Callable[[Tensor, Tensor], Tensor]

IGNORED = -100  # torch's and Hugging Face's label for a position that does not count

_LOSSES = ("cross_entropy", "cross_entropy64", "mse")


@dataclass(frozen=True)
class Objective:
    """Everything about scoring that does not depend on the model. A `Readout` adds the rest.

    Attributes:
        labels_are: Integers are "classes", and "two classes" if all are 0 and 1, or -1 and 1. So
            are such floats, unless the loss is a regression's. Rows with a single 1 are "one-hot",
            and any other floats are "targets".
        label_shape: That of one example's label.
        loss: A name or a function. By default it is the squared error for one-hot labels and
            targets, and otherwise cross-entropy.
        position: Where a model that has outputs for each position gives its answer.
        needs_positions: Whether outputs without positions are an error.
    """

    labels_are: Literal["classes", "two classes", "one-hot", "targets"] = "classes"
    label_shape: tuple[int, ...] = ()
    loss: str | Loss = "cross_entropy"
    position: int | None = None
    needs_positions: bool = True

    @classmethod
    def of(
        cls, labels: Tensor, loss: str | Loss | None = None, position: int | None = None
    ) -> Objective:
        if not (loss is None or callable(loss)):
            checks.one_of("loss", loss, _LOSSES)
        shape, is_two_valued = tuple(labels.shape[1:]), _is_two_valued(labels)
        if not labels.is_floating_point():
            loss = loss or "cross_entropy"
            return cls("two classes" if is_two_valued else "classes", shape, loss, position)
        is_squared = loss in ("mse", F.mse_loss) or isinstance(loss, torch.nn.MSELoss)
        if is_two_valued and labels.numel() == len(labels) and not is_squared:
            return cls("two classes", shape, loss or "cross_entropy", position)
        if is_two_valued and _is_one_hot(labels):
            return cls("one-hot", shape, loss or "mse", position)
        if loss in ("cross_entropy", "cross_entropy64"):
            raise ValueError(
                f'loss is "{loss}", but the labels are floats of shape {tuple(labels.shape)}. Pass '
                "integer classes, as by labels.argmax(-1) or labels.long(), or leave loss out."
            )
        return cls("targets", shape, loss or "mse", position)

    def at(self, position: int | None) -> Objective:
        """With a position that the caller names, if they name one."""
        return self if position is None else replace(self, position=position, needs_positions=True)

    @property
    def is_regression(self) -> bool:
        return self.labels_are == "targets"

    def classes(self, labels: Tensor) -> Tensor:
        """The class, from 0, that each label stands for."""
        if self.labels_are == "one-hot":
            return labels.argmax(-1)
        if self.labels_are == "two classes":
            return (labels > 0).long().where(labels != IGNORED, IGNORED)
        return labels.long()


def _is_two_valued(labels: Tensor) -> bool:
    """Whether those that count are all 0 and 1, or all -1 and 1."""
    if labels.numel() and labels.max().item() > 1:
        return False
    is_free = (labels == 1) | (labels == IGNORED)
    return bool((is_free | (labels == 0)).all() or (is_free | (labels == -1)).all())


def _is_one_hot(labels: Tensor) -> bool:
    is_matrix = labels.ndim == 2 and labels.shape[1] > 1
    return is_matrix and bool((labels >= 0).all() and (labels.sum(1) == 1).all())
