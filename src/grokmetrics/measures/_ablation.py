"""Running a model on some of the components at a site."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from grokmetrics._support import checks, randomness
from grokmetrics._support.modules import (
    BATCH_SIZE,
    batches,
    evaluating,
    logits_of,
    private_copy,
    unwrap,
)
from grokmetrics._support.results import WithExtras
from grokmetrics._support.tensors import Array, as_tensor
from grokmetrics.bases import Basis
from grokmetrics.history import Floats
from grokmetrics.measures._evaluation import scored_batches
from grokmetrics.measures._objectives import Objective, count_correct
from grokmetrics.measures._spectrum import drop_frequencies, fixed, keep_frequencies, ranked
from grokmetrics.sites import Site

DRAWS = 5

_SAMPLE = 4096  # so that an accuracy's standard error is under 0.008
_EXACT_WORK = 600_000  # examples times components

MatrixEdit = Callable[[Tensor, Basis], Tensor]


def ablate(
    model: nn.Module,
    table: Site,
    *,
    keep: Iterable[int] | None = None,
    drop: Iterable[int] | None = None,
) -> nn.Module:
    """A copy of the model that has only the components `keep` at a site, or all but `drop`.

    In a table the constant stays, and so do rows that are not residues. Tied weights stay tied, so
    a readout that shares the table is ablated with it. Among activations, the neurons or heads
    that go are set to zero; `keep=[]` silences a whole layer. Source: Nanda et al. (2023).

    Args:
        model: Any module. It is left as it is.
        table: An `EmbeddingTable`, or `Activations`.
        keep: Frequencies, a group's components, neurons or heads.
        drop: The same, in place of `keep`.

    Returns:
        The copy.

    Examples:
        >>> from grokmetrics import EmbeddingTable, wave_share
        >>> model, table = nn.Embedding(59, 8), EmbeddingTable("weight", 59)
        >>> round(wave_share(table(ablate(model, table, keep=[3, 7])), k=2), 6)
        1.0
    """
    if (keep is None) == (drop is None):
        raise ValueError(f"keep is {keep} and drop is {drop}. Pass exactly one of them.")
    rebuild, given = (drop_frequencies, drop) if keep is None else (keep_frequencies, keep)
    chosen: Any = list(given) if isinstance(given, Iterable) else given
    twin = private_copy(model)
    table.patch(twin, _edit(table, lambda matrix, basis: rebuild(matrix, chosen, basis=basis)))
    return twin


class _AblationCurve(NamedTuple):
    keep: Floats
    drop: Floats
    keep_control: Floats
    drop_control: Floats


class AblationCurve(WithExtras, _AblationCurve):
    """Accuracies (components + 1,), indexed by k. It unpacks to the first four.

    Attributes:
        keep: With only the k strongest components.
        drop: Without them.
        keep_control: With only a random part of the same dimension: the mean over several draws.
        drop_control: Without that part.
        keep_spread: The standard deviation of `keep_control` over the draws.
        drop_spread: That of `drop_control`.
        unseen_confidence: How sure the model is on pairs that were not given, as a share of how
            sure it is on the given ones. A lookup table is not sure. It is NaN unless inputs are
            tokens.
    """

    extras: ClassVar[dict[str, Any]] = {
        "keep_spread": None,
        "drop_spread": None,
        "unseen_confidence": math.nan,
    }
    keep_spread: Floats | None
    drop_spread: Floats | None
    unseen_confidence: float


def ablation_curve(
    model: nn.Module,
    table: Site,
    inputs: Array,
    labels: Array,
    *,
    seed: int = 0,
    draws: int = DRAWS,
    exact: bool | None = None,
    batch_size: int = BATCH_SIZE,
    position: int | None = None,
) -> AblationCurve:
    """The accuracy with the k strongest components kept, and dropped, for every k.

    A rule needs few components and beats its random controls; a lookup table does neither.

    Args:
        model: Any classifier. It is left as it is.
        table: An `EmbeddingTable`, or `Activations` to rank neurons or heads by their power.
        inputs: As for `evaluate`, like `labels`, `batch_size` and `position`.
        labels: Their classes.
        seed: Draws the controls.
        draws: The number of random controls.
        exact: Whether to score every k on every example. By default that is done while examples
            times components is at most 600,000. Past that, 4,096 examples are scored, and k is
            refined only where the curve bends, which is right to within 0.03.
        batch_size: The examples in one forward pass.
        position: The position to read.

    Returns:
        An `AblationCurve`.

    Examples:
        >>> from grokmetrics import EmbeddingMLP, EmbeddingTable, modular_addition
        >>> table = EmbeddingTable("embed.weight", 11)
        >>> curve = ablation_curve(EmbeddingMLP(11), table, *modular_addition(11).test)
        >>> len(curve.keep), bool(curve.keep[-1] == curve.drop[0])
        (6, True)
    """
    model, inputs, labels = unwrap(model), as_tensor(inputs), as_tensor(labels)
    confidence = _unseen_confidence(model, inputs, position, batch_size)
    basis, order = _strongest_first(model, table, inputs, batch_size)
    is_exact = len(labels) * len(order) <= _EXACT_WORK if exact is None else exact
    if not is_exact and len(labels) == len(inputs):
        sample = torch.randperm(len(labels), generator=randomness.generator(seed))[:_SAMPLE]
        inputs, labels = inputs[sample], labels[sample]
    dimensions = np.cumsum([0, *(basis.dimensions[each] for each in order)]).tolist()

    def part(k: int, draw: int | None, matrix: Tensor) -> Tensor:
        if draw is None:
            return basis.project(matrix, order[:k])
        return basis.control(matrix, dimensions[k], seed + draw)

    def accuracy(k: int, draw: int | None, is_kept: bool) -> float:
        def rebuilt(matrix: Tensor, _: Basis) -> Tensor:
            chosen = part(k, draw, matrix)
            return chosen + basis.project(matrix, fixed(basis)) if is_kept else matrix - chosen

        with table.patched(model, _edit(table, rebuilt)):
            return accuracy_of(model, inputs, labels, position, batch_size)

    nothing, everything = accuracy(0, None, True), accuracy(0, None, False)
    curves = []
    for is_kept, ends in ((True, (nothing, everything)), (False, (everything, nothing))):
        each = (
            partial(accuracy, draw=d, is_kept=is_kept)
            for d in (None, *range(checks.integer("draws", draws, 1)))
        )
        curves.append(np.array([_traced(f, len(order), ends, is_exact) for f in each]))
    keep, drop = curves
    spreads = {"keep_spread": keep[1:].std(0), "drop_spread": drop[1:].std(0)}
    return AblationCurve(
        keep[0],
        drop[0],
        keep[1:].mean(0),
        drop[1:].mean(0),
        **spreads,
        unseen_confidence=confidence,
    )


def accuracy_of(
    model: nn.Module,
    inputs: Tensor,
    labels: Tensor,
    position: int | None,
    batch_size: int = BATCH_SIZE,
) -> float:
    objective, hits, count = Objective(labels), 0.0, 0
    if objective.is_regression:
        raise ValueError("labels are a regression's targets, which have no accuracy. Pass classes.")
    with evaluating(model):
        for batch in scored_batches(model, inputs, labels, batch_size, position, objective):
            logits, classes = objective.as_classes(*batch)
            hits, count = (
                hits + count_correct(logits, classes).sum().item(),
                count + classes.numel(),
            )
    return hits / count


def _edit(site: Site, rebuild: MatrixEdit) -> Callable[[Tensor], Tensor]:
    """Applies a function of a matrix along the axis on which a site's values split."""

    def edit(values: Tensor) -> Tensor:
        basis, axis = site.basis_of(values)
        moved = values.movedim(axis, 0)
        matrix = rebuild(moved.reshape(len(moved), -1), basis)
        return matrix.reshape(moved.shape).movedim(0, axis).to(values.dtype)

    return edit


def _strongest_first(
    model: nn.Module, site: Site, inputs: Tensor, batch_size: int
) -> tuple[Basis, list[int]]:
    powers = []
    for values in site.stream(model, inputs, batch_size=batch_size):
        basis, axis = site.basis_of(values)
        powers.append(basis.varying_power(values.movedim(axis, 0).reshape(basis.size, -1)))
    return basis, ranked(torch.stack(powers).sum(0), basis)


def _traced(
    f: Callable[[int], float], last: int, ends: tuple[float, float], is_exact: bool
) -> Floats:
    """f at 0 to `last`. Unless exact, a stretch is halved only while its ends are far apart."""
    known, stretches = {0: ends[0], last: ends[1]}, [(0, last)]
    for low, high in stretches:
        middle = (low + high) // 2
        is_flat = abs(known[high] - known[low]) <= 0.02 and high - low <= last / 4
        if middle == low or (is_flat and not is_exact):
            continue
        known[middle] = f(middle)
        on_line = np.interp(middle, (low, high), (known[low], known[high]))
        is_straight = (
            abs(known[middle] - on_line) <= 0.005 and abs(known[high] - known[low]) <= 0.08
        )
        if is_exact or not is_straight or high - low > last / 4:
            stretches += [(low, middle), (middle, high)]
    return np.interp(np.arange(last + 1), sorted(known), [known[k] for k in sorted(known)])


def _unseen_confidence(
    model: nn.Module, inputs: Tensor, position: int | None, batch_size: int
) -> float:
    """The median lead of the top logit on recombined tokens, over that on the given inputs."""
    if inputs.is_floating_point() or inputs.ndim != 2 or not len(inputs):
        return math.nan
    generator, given = randomness.generator(0), inputs.cpu().long()
    picks = torch.randint(len(given), (_SAMPLE, given.shape[1]), generator=generator)
    keys = torch.randint(2**40, given.shape[1:], generator=generator)
    mixed = given.gather(0, picks)
    # A mirrored pair is as good as seen, to a network that knows only that order does not matter.
    unseen = mixed[~torch.isin(mixed.sort(1).values @ keys, given.sort(1).values @ keys)]
    if len(unseen) < 20:
        unseen = mixed[~torch.isin(mixed @ keys, given @ keys)]
    leads = []
    with evaluating(model):
        for each in (unseen, given[picks[:, 0]]) if len(unseen) else ():
            logits = (
                logits_of(model(b), position)
                for b in batches(model, each.to(inputs.dtype), batch_size)
            )
            tops = torch.cat([z.topk(min(2, z.shape[-1])).values for z in logits]).float()
            leads.append((tops[..., 0] - tops[..., -1]).median())
    return (leads[0] / leads[1]).item() if leads else math.nan
