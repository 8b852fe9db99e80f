"""Ablations for every number of components, beside random controls."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from grokmetrics._support import checks, randomness
from grokmetrics._support.arithmetic import own_arithmetic
from grokmetrics._support.modules import (
    BATCH_SIZE,
    evaluating,
)
from grokmetrics._support.tensors import Array, as_tensor
from grokmetrics.bases import Basis
from grokmetrics.history import Floats
from grokmetrics.measures._ablation import DRAWS, SAMPLE, ablated_accuracy, sampled
from grokmetrics.measures._spectrum import ranked
from grokmetrics.sites import Site
from grokmetrics.tasks import Examples
from grokmetrics.tasks.internal import Objective, Readout

_EXACT_WORK = 100_000  # examples times components


class AblationCurve(NamedTuple):
    """Accuracies (components + 1,), indexed by k.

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

    keep: Floats
    drop: Floats
    keep_control: Floats
    drop_control: Floats
    keep_spread: Floats | None = None
    drop_spread: Floats | None = None
    unseen_confidence: float = math.nan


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
            times components is at most 100,000. Past that, at most 8,192 examples are scored,
            which the controls share between them, and k is refined only where the curve bends.
            That is right to within 0.03.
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
    inputs, labels = as_tensor(inputs), as_tensor(labels)
    readout = Readout(model, Objective.of(labels, position=position))
    confidence = _unseen_confidence(readout, inputs, batch_size)
    _check_is_read(readout, table, inputs[:2])
    basis, order = _strongest_first(model, table, inputs, batch_size)
    is_exact = len(labels) * len(order) <= _EXACT_WORK if exact is None else exact
    draws, given = checks.integer("draws", draws, 1), Examples(inputs, labels)
    scored = dict.fromkeys([None, *range(draws)], given)  # by the control's number
    if not is_exact and len(labels) == len(inputs):
        share = math.ceil(SAMPLE / draws)
        scored = {None: sampled(given, SAMPLE, seed)}
        scored |= {draw: sampled(given, share, seed + draw) for draw in range(draws)}
    dimensions = np.cumsum([0, *(basis.dimensions[each] for each in order)]).tolist()

    def accuracy(k: int, draw: int | None, is_kept: bool) -> float:
        def part(matrix: Tensor, basis: Basis) -> Tensor:
            if draw is None:
                return basis.project(matrix, order[:k])
            return basis.control(matrix, dimensions[k], seed + draw)

        return ablated_accuracy(
            readout, table, part, scored[draw], is_kept=is_kept, batch_size=batch_size
        )

    def curves(ends: tuple[float, float], is_kept: bool) -> tuple[Floats, Floats]:
        """That of the strongest components, and those of the controls."""
        strongest, *controls = (
            _traced(partial(accuracy, draw=draw, is_kept=is_kept), len(order), ends, is_exact)
            for draw in scored
        )
        return strongest, np.array(controls)

    nothing, everything = accuracy(0, None, is_kept=True), accuracy(0, None, is_kept=False)
    keep, keep_controls = curves((nothing, everything), is_kept=True)
    drop, drop_controls = curves((everything, nothing), is_kept=False)
    return AblationCurve(
        keep,
        drop,
        keep_controls.mean(0),
        drop_controls.mean(0),
        keep_spread=keep_controls.std(0),
        drop_spread=drop_controls.std(0),
        unseen_confidence=confidence,
    )


def _check_is_read(readout: Readout, site: Site, inputs: Tensor) -> None:
    """NaN gets through even a weight of zero, so it shows whether the outputs depend on a site."""
    with evaluating(readout.model):
        next(readout.stream(inputs))  # the first batch shows what kind of outputs they are
        with site.patched(readout.model, lambda values: torch.full_like(values, torch.nan)):
            is_read = next(readout.stream(inputs)).isnan().any()
    if not is_read:
        raise ValueError(f"The outputs do not depend on {site}. Pass a site that the model reads.")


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


def _unseen_confidence(readout: Readout, inputs: Tensor, batch_size: int) -> float:
    """The median lead of the top logit on recombined tokens, over that on the given inputs."""
    if inputs.is_floating_point() or inputs.ndim != 2 or not len(inputs):
        return math.nan
    given = inputs.cpu().long()
    seen, unseen = _seen_and_unseen(given)
    if not len(unseen):
        return math.nan

    def median_lead(tokens: Tensor) -> Tensor:
        logits = map(readout.logits, readout.stream(tokens.to(inputs.dtype), batch_size))
        tops = torch.cat([each.topk(min(2, each.shape[-1])).values for each in logits]).float()
        return (tops[..., 0] - tops[..., -1]).median()

    with evaluating(readout.model):
        return (median_lead(unseen) / median_lead(seen)).item()


@own_arithmetic
def _seen_and_unseen(given: Tensor) -> tuple[Tensor, Tensor]:
    """A sample of these token sequences, and of new ones made by shuffling each position."""
    generator = randomness.generator(0)
    picks = torch.randint(len(given), (SAMPLE, given.shape[1]), generator=generator)
    hash_weights = torch.randint(2**40, given.shape[1:], generator=generator)
    mixed = given.gather(0, picks)

    def is_new(ours: Tensor, theirs: Tensor) -> Tensor:
        return ~torch.isin(ours @ hash_weights, theirs @ hash_weights)

    # A mirrored pair is as good as seen, to a network that knows only that order does not matter.
    unmirrored = mixed[is_new(mixed.sort(1).values, given.sort(1).values)]
    return given[picks[:, 0]], unmirrored if len(unmirrored) >= 20 else mixed[is_new(mixed, given)]
