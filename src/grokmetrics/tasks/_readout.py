"""The one piece that turns a model and a batch into outputs, logits and a loss."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grokmetrics._support import randomness
from grokmetrics._support.modules import (
    BATCH_SIZE,
    Interceptor,
    batches,
    evaluating,
    unwrap,
)
from grokmetrics._support.tensors import Array, as_tensor, at_least_float32, float64
from grokmetrics.tasks._objective import IGNORED, Objective

_SQUASHES = ("sigmoid", "special_expit", "softmax", "special_softmax")


class _Form(NamedTuple):
    """What a model's outputs turned out to be."""

    gives: Literal["each class", "one class", "predictions"]
    position: int | None
    are_probabilities: bool
    end_in_a_spare_axis: bool


class Readout:
    """Runs a model, and reads what it returns by an objective.

    The first batch shows whether the outputs have positions, whether there is one for each class
    or one for two, and whether they are logits or come from a sigmoid or a softmax.
    """

    _form: _Form

    def __init__(self, model: nn.Module, objective: Objective) -> None:
        self.model, self.objective = unwrap(model), objective

    def __call__(self, inputs: Tensor, forward: Callable[[Tensor], Any] | None = None) -> Tensor:
        """The outputs at the answer's position. `forward` runs in place of the bare model."""
        returned = _tensor_in((self.model if forward is None else forward)(inputs))
        if not hasattr(self, "_form"):
            self._form = self._form_of(returned.detach(), inputs)
        return returned if self.position is None else returned[:, self.position]

    @property
    def position(self) -> int | None:
        """The position that is read, once the model has run."""
        return self._form.position

    def stream(self, inputs: Array, batch_size: int = BATCH_SIZE) -> Iterator[Tensor]:
        """The outputs, a batch at a time. Call it while `evaluating` the model."""
        return (self(batch).detach() for batch in batches(self.model, inputs, batch_size))

    def labeled(
        self, inputs: Array, labels: Array, batch_size: int = BATCH_SIZE
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """`stream`, beside the labels that count, with one row for each of them."""
        inputs, labels = as_tensor(inputs), as_tensor(labels)
        if labels.ndim == 0 or len(labels) != len(inputs):
            raise ValueError(
                f"labels have shape {tuple(labels.shape)} and inputs {tuple(inputs.shape)}. "
                "Pass one entry for each input."
            )
        stream = self.stream(inputs, batch_size)
        labels = aligned_labels(self.model, inputs, labels)
        low, high = (end.item() for end in labels.aminmax())
        is_skipping = low == IGNORED and not self.objective.is_regression
        if is_skipping:
            if high == IGNORED:
                raise ValueError(f"labels are all {IGNORED}. Pass at least one class.")
            low = labels[labels != IGNORED].min().item()
        for outputs, targets in zip(stream, labels.split(batch_size), strict=True):
            outputs, targets = self._in_rows(outputs, targets.to(outputs.device))
            if self.objective.labels_are == "classes" and (low < 0 or high >= outputs.shape[-1]):
                raise ValueError(
                    f"labels run from {low} to {high}, but the model has {outputs.shape[-1]} "
                    "classes. Number the labels from 0, and return a logit for each class."
                )
            if is_skipping:
                counts = (targets != IGNORED).flatten()
                outputs, targets = outputs[counts], targets[counts]
            if len(targets):
                yield outputs, targets

    def logits(self, outputs: Tensor) -> Tensor:
        """(..., classes). One logit z becomes [0, z], and probabilities their logarithms."""
        gives, _, are_probabilities, end_in_a_spare_axis = self._form
        if gives == "one class":
            higher = outputs[..., 0] if end_in_a_spare_axis else outputs
            lower = 1 - higher if are_probabilities else torch.zeros_like(higher)
            outputs = torch.stack([lower, higher], -1)
        if not are_probabilities:
            return outputs
        return at_least_float32(outputs).clamp_min(torch.finfo(torch.float32).tiny).log()

    def classified(self, outputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (..., classes), and the right classes (...)."""
        logits = self.logits(outputs)
        return logits, self.objective.classes(labels).reshape(logits.shape[:-1])

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The mean loss of a batch."""
        loss, (outputs, labels) = self.objective.loss, self._in_rows(outputs, labels)
        if callable(loss):
            return loss(outputs, labels if labels.is_floating_point() else labels.long())
        if self.objective.is_regression:
            return F.mse_loss(outputs.reshape(labels.shape), labels.to(outputs.dtype))
        logits, classes = self.classified(outputs, labels)
        if loss == "mse":
            return self._squared_error(outputs.reshape(len(classes), -1), classes)
        logits = float64(logits) if loss == "cross_entropy64" else logits
        return F.cross_entropy(logits, classes.to(logits.device))

    def _squared_error(self, outputs: Tensor, classes: Tensor) -> Tensor:
        """Against one-hot rows. One probability aims at 0 or 1, and one logit at -1 or 1."""
        wanted = classes[:, None].to(outputs.dtype)
        if self._form.gives == "each class":
            wanted = torch.zeros_like(outputs).scatter(-1, classes.clamp_min(0)[:, None], 1.0)
        elif not self._form.are_probabilities:
            wanted = 2 * wanted - 1
        counts = (classes != IGNORED)[:, None]
        return F.mse_loss(outputs.where(counts, wanted), wanted) * (len(counts) / counts.sum())

    def _in_rows(self, outputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Where each position has a class, each becomes a row of its own."""
        if self.objective.labels_are in ("one-hot", "targets") or labels.ndim == 1:
            return outputs, labels
        if self._form.gives == "each class":
            return outputs.flatten(0, -2), labels.flatten()
        if labels.shape[1:] == (1,):
            return outputs, labels
        return outputs.reshape(-1, *[1] * self._form.end_in_a_spare_axis), labels.flatten()

    def _form_of(self, returned: Tensor, inputs: Tensor) -> _Form:
        if returned.ndim == 3 and len(returned) != len(inputs) == returned.shape[1]:
            raise ValueError(
                f"The logits have shape {tuple(returned.shape)}, for {len(inputs)} examples. Put "
                "the examples first: have the model return logits.transpose(0, 1), or logits[-1]."
            )
        objective = self.objective
        labels, position = (len(inputs), *objective.label_shape), objective.position
        if not objective.needs_positions and (
            _gives(returned.shape, labels, objective) or not _has_positions(returned, inputs)
        ):
            position = None
        if position is not None:
            if returned.ndim < 2 + (objective.labels_are == "classes") or not (
                -returned.shape[1] <= position < returned.shape[1]
            ):
                raise ValueError(
                    f"position is {position}, but the logits have shape {tuple(returned.shape)}. "
                    "Pass it only for logits (examples, positions, classes), and within the "
                    "positions."
                )
            returned = returned[:, position]
        if (gives := _gives(returned.shape, labels, objective)) is None:
            raise ValueError(
                f"The logits have shape {tuple(returned.shape)} and labels {labels}, which are "
                f"{objective.labels_are}. Integer classes need the labels' shape and then the "
                "classes, and float targets their own shape. "
                + (
                    "To read one position of a sequence, pass position=-1."
                    if position is None
                    else "With a label for every position, leave position out."
                )
            )
        low, high = returned[:8].aminmax()
        could_be = gives != "predictions" and 0 <= low.item() <= high.item() <= 1
        are_probabilities = could_be and _ends_in_a_squash(self.model, inputs[:8])
        return _Form(gives, position, are_probabilities, returned.shape[1:][-1:] == (1,))


def _has_positions(values: Tensor, inputs: Tensor) -> bool:
    """Whether axis 1 runs over positions. A model may add tokens, or return only the last."""
    if values.ndim < 3 or inputs.ndim < 2:
        return False
    is_of_tokens = values.ndim == 3 and not inputs.is_floating_point()
    return values.shape[1] == inputs.shape[1] or (
        is_of_tokens and values.shape[2] != inputs.shape[1]
    )


def aligned_labels(model: nn.Module, inputs: Tensor, labels: Tensor) -> Tensor:
    """Shifted by one, if a language model has its inputs for labels, as in the Trainer."""
    predicts_next = (
        labels.ndim == 2
        and labels.shape == inputs.shape
        and any(hasattr(module, "generate") for module in model.modules())
        and bool(((labels == inputs.to(labels.device)) | (labels == IGNORED)).all())
    )
    return F.pad(labels[:, 1:], (0, 1), value=IGNORED) if predicts_next else labels


def _gives(
    outputs: tuple[int, ...], labels: tuple[int, ...], objective: Objective
) -> Literal["each class", "one class", "predictions"] | None:
    """What outputs of this shape are, beside labels of that, or None if they do not fit."""
    are_paired = outputs in (labels, (*labels, 1)) or (*outputs, 1) == labels
    if objective.is_regression:
        return "predictions" if are_paired else None
    if objective.labels_are == "one-hot":
        return "each class" if outputs == labels else None
    if objective.labels_are == "two classes" and are_paired:
        return "one class"
    return "each class" if outputs[:-1] == labels else None


def _tensor_in(output: Any) -> Tensor:
    """The logits in a tensor, a tuple that starts with them, a mapping or an output object."""
    if isinstance(output, Tensor):
        return output
    if isinstance(output, Mapping):
        logits = output.get("logits")
    else:
        logits = getattr(output, "logits", output[0] if isinstance(output, tuple | list) else None)
    if not isinstance(logits, Tensor):
        raise TypeError(
            f"The model returned a {type(output).__name__} without logits. Return a tensor, a "
            'tuple that starts with one, or something that holds it as "logits".'
        )
    return logits


def _ends_in_a_squash(model: nn.Module, inputs: Tensor) -> bool:
    """Whether the outputs are those of a sigmoid or a softmax, as a module or as a function."""
    squashed: list[Tensor] = []

    def watch(name: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if name in _SQUASHES:
            squashed[:] = [result]
        return result

    with randomness.preserved(), evaluating(model), Interceptor(watch):
        outputs = _tensor_in(model(inputs))
    return any(torch.isin(outputs.float(), each.to(outputs).float()).all() for each in squashed)
