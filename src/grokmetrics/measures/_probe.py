"""What a linear probe can read from a layer."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grokmetrics._support import randomness
from grokmetrics._support.arithmetic import own_arithmetic
from grokmetrics._support.tensors import Array, as_tensor, float64
from grokmetrics.measures._layers import Layers
from grokmetrics.measures._linear_probe import WIDEST, LinearProbe
from grokmetrics.sites import Activations, Passage, watch
from grokmetrics.tasks import Examples, Task
from grokmetrics.tasks.internal import IGNORED, Objective

_EXAMPLES, _FOR_EACH_CLASS, _BATCH = 8192, 30, 1024


class Probe(NamedTuple):
    """Scores on the test set: accuracies, or for float targets the share of variance explained.

    Attributes:
        accuracy: That of the probe on the site.
        control: That of the same probe on the inputs themselves, with tokens one-hot.
        chance: That of always giving the commonest label, or 0 for float targets.
    """

    accuracy: float
    control: float
    chance: float


def probe(
    model: nn.Module,
    task: Task,
    site: Passage | str,
    *,
    labels: tuple[Array, Array] | None = None,
) -> Probe:
    """Fits a linear probe to a site on the training set, and scores it on the test set.

    For classes it is linear discriminant analysis: `x · S⁻¹ m - m · S⁻¹ m / 2 + log n` for each
    class, with its mean m and size n, and the covariance S within the classes. For floats it is a
    ridge regression. A layer has computed something only where it beats the control, since any
    layer passes on what is plain in the input. Where the operation commutes, a mirrored pair gives
    its answer away, so pass a task whose test set is `unmirrored_test`.

    Source: Alain and Bengio (2016), arXiv:1610.01644.

    Each set is sampled down to 8,192 examples, or 30 for each class if that is more. A site wider
    than 1,024 is projected to that width at random.

    Args:
        model: Any module.
        task: Its examples.
        site: `Activations` or a module's name, which is read at the answer's position unless it
            names another. Or `Heads`.
        labels: Other labels for the training and the test examples, such as an intermediate result.

    Returns:
        A `Probe`.

    Examples:
        >>> from grokmetrics import EmbeddingMLP, modular_addition
        >>> model, task = EmbeddingMLP(11), modular_addition(11, train_fraction=0.8)
        >>> first_operand = task.train.inputs[:, 0], task.test.inputs[:, 0]
        >>> probe(model, task, "hidden").accuracy
        0.0
        >>> probe(model, task, "hidden", labels=first_operand)[:2]
        (1.0, 1.0)
    """
    sets = [task.train, task.test]
    if labels is not None:
        if not isinstance(labels, tuple | list) or len(labels) != 2:
            raise TypeError(
                f"labels is a {type(labels).__name__}. Pass a pair: train's and test's."
            )
        sets = [
            Examples(each.inputs, as_tensor(own)) for each, own in zip(sets, labels, strict=True)
        ]
    if not isinstance(site, Passage | str):
        raise TypeError(f"site is {site!r:.60}. Pass Activations, Heads or a module's name.")
    if isinstance(site, Activations | str):
        site = Layers(model, task).place(site)
    return probes(model, [site], sets[0], sets[1])[0]


def probes(
    model: nn.Module, sites: Sequence[Passage], train: Examples, test: Examples
) -> list[Probe]:
    """A probe for each site, in one pass over each set."""
    train, test, classes = _with_targets(train, test)
    control, *fitted = (LinearProbe(classes) for _ in range(len(sites) + 1))
    encode = _encoding(train.inputs)
    for inputs, targets in _in_batches(train):
        control.add(encode(inputs), targets)
        takers = [partial(each.add, targets=targets) for each in fitted]
        watch(model, inputs, dict(zip(sites, takers, strict=True)))
    for each in (control, *fitted):
        each.fit()

    guesses: list[list[Tensor]] = [[] for _ in range(len(sites) + 1)]

    def guess(index: int, values: Tensor) -> None:
        guesses[index].append((control, *fitted)[index].predict(values))

    for inputs, _ in _in_batches(test):
        guess(0, encode(inputs))
        watch(model, inputs, {site: partial(guess, i) for i, site in enumerate(sites, 1)})
    on_inputs, *scores = (_score(torch.cat(each), test.labels) for each in guesses)
    chance = 0.0 if classes is None else test.labels.bincount().max().item() / len(test.labels)
    return [Probe(score, on_inputs, chance) for score in scores]


def _with_targets(train: Examples, test: Examples) -> tuple[Examples, Examples, int | None]:
    """Samples of both sets, with classes from 0 and their number, or with float64 targets."""
    for inputs, labels in (train, test):
        if labels.ndim == 0 or len(labels) != len(inputs):
            raise ValueError(
                f"labels has shape {tuple(labels.shape)}, for {len(inputs)} inputs. Pass one each."
            )
    labels = torch.cat([train.labels.cpu(), test.labels.cpu()])
    objective, classes, size = Objective.of(labels), None, _EXAMPLES
    if objective.is_regression:
        labels = float64(labels).reshape(len(labels), -1)
    else:
        if (labels := objective.classes(labels)).numel() != len(labels):
            raise ValueError(f"labels has shape {tuple(labels.shape)}. Pass one class each.")
        names, numbers = labels.flatten().unique(return_inverse=True)
        labels, classes = numbers.where(labels.flatten() != IGNORED, IGNORED), len(names)
        size = max(size, _FOR_EACH_CLASS * classes)

    def sampled(inputs: Tensor, own: Tensor) -> Examples:
        rows = randomness.sample(len(own), size)
        rows = rows if classes is None else rows[own[rows] != IGNORED]
        return Examples(inputs.cpu()[rows], own[rows])

    first, second = labels.tensor_split([len(train.labels)])
    return sampled(train.inputs, first), sampled(test.inputs, second), classes


def _in_batches(examples: Examples) -> Iterator[tuple[Tensor, Tensor]]:
    return zip(examples.inputs.split(_BATCH), examples.labels.split(_BATCH), strict=True)


@own_arithmetic
def _encoding(inputs: Tensor) -> Callable[[Tensor], Tensor]:
    """Floats stay as they are. Each token at each position gets a feature, as far as they go."""
    if inputs.is_floating_point():
        return lambda batch: batch
    positions = torch.arange(inputs[0].numel())
    seen = (inputs.reshape(len(inputs), -1) * len(positions) + positions).unique()

    def one_hot(batch: Tensor) -> Tensor:
        codes = batch.reshape(len(batch), -1) * len(positions) + positions
        features = torch.searchsorted(seen, codes) % (8 * WIDEST)
        hot = batch.new_zeros(len(batch), min(len(seen) + 1, 8 * WIDEST), dtype=torch.float32)
        return hot.scatter_add_(1, features, torch.isin(codes, seen).float())

    return one_hot


def _score(guesses: Tensor, targets: Tensor) -> float:
    if not targets.is_floating_point():
        return (guesses == targets).sum().item() / len(targets)
    return 1 - (F.mse_loss(float64(guesses), targets) / targets.var(0, correction=0).mean()).item()
