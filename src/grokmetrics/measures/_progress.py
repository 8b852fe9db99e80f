"""The progress measures of Nanda et al. (2023)."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Literal, NamedTuple, overload

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grokmetrics._support import checks
from grokmetrics._support.modules import BATCH_SIZE
from grokmetrics._support.tensors import Array, as_tensor, float64
from grokmetrics.bases import BasisLike, as_basis
from grokmetrics.measures._ablation import DRAWS
from grokmetrics.measures._keys import key_components
from grokmetrics.measures._logits import as_pairs, checked_logits, pair_logits
from grokmetrics.measures._scores import example_scores
from grokmetrics.measures._similarity import basis_of
from grokmetrics.measures._spectrum import checked_components
from grokmetrics.tasks import Task
from grokmetrics.tasks.internal import as_task


class ControlledScore(NamedTuple):
    """A score for the chosen components, and for random controls.

    Attributes:
        loss: For the chosen components, like `accuracy`.
        control_loss: The mean over random parts of the same dimension, like `control_accuracy`.
            They hold some of the given components only if the others are too few.
        loss_spread: The controls' standard deviation, like `accuracy_spread`.
    """

    loss: float
    accuracy: float
    control_loss: float
    control_accuracy: float
    loss_spread: float
    accuracy_spread: float


@overload
def restricted_loss(
    model: nn.Module,
    task: Task,
    frequencies: Iterable[int] | None = None,
    *,
    on: Literal["train", "test"] = "test",
    seed: int = 0,
    draws: int = DRAWS,
) -> ControlledScore: ...
@overload
def restricted_loss(
    logits: Array,
    frequencies: Iterable[int],
    inputs: Array,
    labels: Array,
    *,
    basis: BasisLike = "plain",
    difference: bool = False,
    seed: int = 0,
    draws: int = DRAWS,
) -> ControlledScore: ...
def restricted_loss(
    *arguments: Any, seed: int = 0, draws: int = DRAWS, **options: Any
) -> ControlledScore:
    """The score when each class's logits keep only their mean and some components of the answer.

    Call it as `restricted_loss(model, task, frequencies)`, which scores the test set unless `on` is
    "train". The `frequencies` are components of the task's basis, by default the model's
    `key_components` of the moment. Those change what the curve means from step to step, while
    fixing them from the final model uses hindsight, as `trace` does. While none is key, the score
    equals its control.

    For addition, the logits are projected on cos and sin of `2πk(a + b) / p` for each k: two
    directions per frequency, as in the code of Nanda et al. (2023). The projection averages over
    all pairs, which leaks training answers into test cells, so that even a lookup table scores
    well. Only the gap to the control is evidence of a circuit. The `seed` picks `draws` controls,
    from the other components as far as there are enough.

    If you have the `pair_logits` (p, p, classes) already, pass those, the frequencies, and the
    pairs (n, 2) and labels (n,) to score. The `basis` is then a `Basis`, "plain" or "log", and
    `difference` asks for waves in a - b.

    Returns:
        A `ControlledScore`.

    Examples:
        >>> from grokmetrics import EmbeddingMLP, modular_addition
        >>> task = modular_addition(11)
        >>> round(restricted_loss(EmbeddingMLP(11), task, [3]).loss, 1)  # log(11), for guessing
        2.4
        >>> a, b, c = torch.meshgrid(*[torch.arange(11)] * 3, indexing="ij")
        >>> clock = torch.cos(2 * torch.pi * 3 * (a + b - c) / 11)
        >>> restricted_loss(clock, [3], *task.test).accuracy
        1.0
    """
    split, frequencies = _asked(arguments, options, "test")
    return split.controlled(split.restricted, frequencies, seed, draws)


@overload
def excluded_loss(
    model: nn.Module,
    task: Task,
    frequencies: Iterable[int] | None = None,
    *,
    on: Literal["train", "test"] = "train",
    seed: int = 0,
    draws: int = DRAWS,
) -> ControlledScore: ...
@overload
def excluded_loss(
    logits: Array,
    frequencies: Iterable[int],
    inputs: Array,
    labels: Array,
    *,
    basis: BasisLike = "plain",
    difference: bool = False,
    seed: int = 0,
    draws: int = DRAWS,
) -> ControlledScore: ...
def excluded_loss(
    *arguments: Any, seed: int = 0, draws: int = DRAWS, **options: Any
) -> ControlledScore:
    """The score when the components that `restricted_loss` keeps are all removed. Means stay.

    It takes the same arguments, but scores the training set: there it rises as the network comes
    to rely on those components. Source: Nanda et al. (2023).

    Returns:
        A `ControlledScore`.

    Examples:
        >>> from grokmetrics import modular_addition
        >>> a, b, c = torch.meshgrid(*[torch.arange(11)] * 3, indexing="ij")
        >>> clock = torch.cos(2 * torch.pi * 3 * (a + b - c) / 11)
        >>> score = excluded_loss(clock, [3], *modular_addition(11).train)
        >>> round(score.loss, 4), score.control_accuracy  # log(11), and unharmed
        (2.3979, 1.0)
    """
    split, frequencies = _asked(arguments, options, "train")
    return split.controlled(split.excluded, frequencies, seed, draws)


def _asked(
    arguments: tuple[Any, ...], options: dict[str, Any], usual_set: str
) -> tuple[Split, Iterable[int]]:
    if isinstance(arguments[0] if arguments else options.get("model"), nn.Module):
        if unknown := options.keys() - {"model", "task", "frequencies", "on"}:
            raise TypeError(
                f"{min(unknown)} is given beside a model, whose task decides it. Leave it out."
            )
        options.setdefault("on", usual_set)
        return _of_a_model(*arguments, **options)
    return _of_logits(*arguments, **options)


def _of_a_model(
    model: nn.Module, task: Task, frequencies: Iterable[int] | None = None, *, on: str
) -> tuple[Split, Iterable[int]]:
    if not hasattr(task, "test"):
        raise TypeError(f"task is a {type(task).__name__}. After a model, pass its Task.")
    checks.one_of("on", on, ("train", "test"))
    basis, examples = basis_of(task := as_task(task)), getattr(as_pairs(task), on)
    chosen = key_components(model, task) if frequencies is None else frequencies
    return Split(pair_logits(model, task), examples.inputs, examples.labels, basis), chosen


def _of_logits(
    logits: Array, frequencies: Iterable[int], inputs: Array, labels: Array, **options: Any
) -> tuple[Split, Iterable[int]]:
    return Split(logits, inputs, labels, **options), frequencies


class Split:
    """Some pairs' logits, to be split into a part that depends only on the answer, and the rest."""

    def __init__(
        self,
        logits: Array,
        inputs: Array,
        labels: Array,
        basis: BasisLike = "plain",
        difference: bool = False,
    ) -> None:
        cube = checked_logits(logits)
        basis = as_basis(basis, len(cube), difference=difference)
        answer_of = basis.answers().flatten().to(cube.device)
        cells, labels = _checked_cells(cube, inputs, labels)
        inside = answer_of[cells] >= 0
        self._flat, self._basis = cube.flatten(0, 1), basis.of("answer")
        self._cells, self._labels = cells[inside], labels[inside]
        self._answers = answer_of[self._cells]

        # A function of the answer sees only the mean over the pairs that have that answer.
        order, answers = len(basis.tokens), self._basis.tokens.sort().values
        with_each_answer = answer_of.argsort(stable=True)[-(order**2) :].view(order, order)
        self._means = cube.new_zeros(basis.size, cube.shape[2])
        self._means[answers] = F.embedding_bag(with_each_answer, self._flat, mode="sum") / order

    def controlled(
        self,
        totals: Callable[[Tensor], Tensor],
        frequencies: Iterable[int],
        seed: int = 0,
        draws: int = DRAWS,
    ) -> ControlledScore:
        basis, seeds = self._basis, range(seed, seed + checks.integer("draws", draws, 1))
        chosen = checked_components(frequencies, basis)
        dimension = sum(basis.dimensions[each] for each in chosen)
        parts = [basis.control(self._means, dimension, each, avoid=chosen) for each in seeds]
        controls = torch.stack([totals(part) for part in parts]) / len(self._cells)
        scores = totals(basis.project(self._means, chosen)) / len(self._cells)
        means, spreads = controls.mean(0), controls.std(0, correction=0)
        return ControlledScore(*torch.cat([scores, means, spreads]).tolist())

    @cached_property
    def _constant(self) -> Tensor:
        return self._basis.project(self._means, [0])

    def restricted(self, part: Tensor) -> Tensor:
        """The total loss and hits with only this part (answers, classes), and the constant."""
        kept = float64(part + self._constant)
        answers, labels = self._answers.to(kept.device), self._labels.to(kept.device)
        loss = -kept.log_softmax(1).take(answers * kept.shape[1] + labels).sum()
        return torch.stack([loss, (kept.argmax(1).take(answers) == labels).sum()])

    def excluded(self, part: Tensor) -> Tensor:
        """The same without this part."""
        pieces = (each.split(BATCH_SIZE) for each in (self._cells, self._answers, self._labels))
        sums = [
            example_scores(
                self._flat.index_select(0, cells).sub_(part.index_select(0, answers)), labels
            )[:2].sum(1)
            for cells, answers, labels in zip(*pieces, strict=True)
        ]
        return torch.stack(sums).sum(0)


def _checked_cells(cube: Tensor, inputs: Array, labels: Array) -> tuple[Tensor, Tensor]:
    pairs, answers = as_tensor(inputs).to(cube.device), as_tensor(labels).to(cube.device)
    if answers.ndim != 1 or not len(answers) or pairs.shape != (len(answers), 2):
        raise ValueError(
            f"inputs have shape {tuple(pairs.shape)} and labels {tuple(answers.shape)}. "
            "Pass pairs (n, 2) and labels (n,)."
        )
    for name, values, size in (("inputs", pairs, len(cube)), ("labels", answers, cube.shape[2])):
        for end in values.aminmax():
            checks.integer(f"One of {name}", end.item(), 0, size - 1)
    return pairs[:, 0].long() * len(cube) + pairs[:, 1], answers.long()
