"""Where in a network the answer appears."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from grokmetrics._support import randomness
from grokmetrics._support.modules import unwrap
from grokmetrics._support.tensors import at_least_float32, float64
from grokmetrics.measures._layers import Layers
from grokmetrics.sites import Activations, watch
from grokmetrics.tasks import Task

_EXAMPLES, _FOR_EACH_CLASS, _BATCH = 8192, 50, 1024


class AnswerShares(NamedTuple):
    """The `share` at each site, by name in the order in which they run, and by `chance`."""

    share: dict[str, float]
    chance: float


def answer_shares(model: nn.Module, task: Task) -> AnswerShares:
    """At each module's output, the share of the held-out variance that the answer explains.

    It is the variance of the classes' means over the whole variance, or for a regression the R² of
    a line in the target. Of a sequence, the answer's position is read. It needs no basis. A
    large test set is sampled: 8,192 examples, or 50 for each class if that is more.

    Returns:
        `AnswerShares`, whose chance is `(classes - 1) / (examples - 1)`. A site that never varies
        is left out.

    Examples:
        >>> from grokmetrics import EmbeddingMLP, modular_addition
        >>> list(answer_shares(EmbeddingMLP(23), modular_addition(23)).share)
        ['embed', 'hidden', 'activation', 'readout']
    """
    model, (inputs, labels), objective = unwrap(model), task.test, task.objective
    is_regression = objective.is_regression
    labels = labels if is_regression else objective.classes(labels)
    if not is_regression and labels.numel() != len(labels):
        raise ValueError(
            f"The task's labels have shape {tuple(labels.shape)}. Pass one class each."
        )
    size = _EXAMPLES if is_regression else max(_EXAMPLES, _FOR_EACH_CLASS * len(labels.unique()))
    sample = randomness.sample(len(labels), size)
    inputs, answers = inputs[sample], _Answers(labels[sample].cpu(), is_regression)

    sums: dict[Activations, _Variance] = {}
    sites = Layers(model, task).sites

    def see(site: Activations, rows: slice, values: Tensor) -> None:
        flat = at_least_float32(values.reshape(len(values), -1)).cpu()
        if site not in sums:
            sums[site] = _Variance(answers, flat)
        sums[site].add(rows, flat)

    for start in range(0, len(inputs), _BATCH):
        rows = slice(start, start + _BATCH)
        watch(model, inputs[rows], {site: partial(see, site, rows) for site in sites})
    shares: dict[str, float] = {}
    for site, variance in sums.items():
        share = variance.explained()
        is_repeat = site.name == "" and shares and abs(share - list(shares.values())[-1]) < 1e-9
        if 0 <= share <= 1.001 and not is_repeat:
            shares[str(site)] = min(share, 1)
    return AnswerShares(shares, (answers.rank - 1) / max(len(inputs) - 1, 1))


class _Answers:
    """The functions of the answer: any of its class, or those linear in the target."""

    def __init__(self, labels: Tensor, is_regression: bool) -> None:
        self._lines = None
        if is_regression:
            targets = float64(labels).reshape(len(labels), -1)
            with_constant = torch.cat([torch.ones_like(targets[:, :1]), targets], 1)
            self._lines = torch.linalg.qr(with_constant).Q
        _, self._classes, self._counts = labels.flatten().unique(
            return_inverse=True, return_counts=True
        )
        self.rank = len(self._counts) if self._lines is None else self._lines.shape[1]

    def add(self, coefficients: Tensor, rows: slice, values: Tensor) -> None:
        if self._lines is None:
            coefficients.index_add_(0, self._classes[rows], values)
        else:
            coefficients.addmm_(self._lines[rows].T.to(values.dtype), values)

    def power(self, coefficients: Tensor) -> Tensor:
        squares = float64(coefficients).square().sum(1)
        return (squares / self._counts if self._lines is None else squares).sum()


class _Variance:
    def __init__(self, answers: _Answers, first: Tensor) -> None:
        self._answers, self._origin, self.count = answers, first[0].clone(), 0
        self._coefficients = first.new_zeros(answers.rank, first.shape[1])
        self._sum, self._squares = float64(first.new_zeros(first.shape[1])), 0.0

    def add(self, rows: slice, values: Tensor) -> None:
        values = values - self._origin
        self._answers.add(self._coefficients, rows, values)
        self._sum += values.sum(0)
        self._squares += float64(values.square_().sum(1)).sum().item()
        self.count += len(values)

    def explained(self) -> float:
        mean_power = self._sum.square().sum() / self.count
        between = (self._answers.power(self._coefficients) - mean_power).clamp_min(0)
        return (between / (self._squares - mean_power)).item()
