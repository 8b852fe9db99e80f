"""Which algorithm a network runs: the measures of Zhong et al. (2023), arXiv:2306.17844."""

import math
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from grokmetrics._support import checks, randomness
from grokmetrics._support.arithmetic import autocast_only_on, own_arithmetic
from grokmetrics._support.modules import evaluating, private_copy
from grokmetrics._support.tensors import Array, float64
from grokmetrics.bases import BasisLike, as_basis
from grokmetrics.measures._logits import checked_logits, layout_and_readout, pair_logits
from grokmetrics.measures._spectrum import wave_share, with_basis
from grokmetrics.sites import EmbeddingTable
from grokmetrics.tasks import Task


def distance_irrelevance(
    logits: Array, *, basis: BasisLike = "plain", difference: bool = False
) -> float:
    """How little the correct logit depends on a - b: near 0 for Pizza, near 1 for Clock.

    The mean over d of the correct logit's deviation among pairs with a - b = d, divided by its
    deviation over all pairs. These are population deviations of the uncentered correct logit,
    as in the values that Zhong et al. (2023) publish. It is NaN if that logit never varies.

    Args:
        logits: (p, p, classes), indexed [a, b].
        basis: "log" for multiplication and division.
        difference: For subtraction and division, where a + b and a - b swap roles.

    Returns:
        The ratio.

    Examples:
        >>> a, b, c = torch.meshgrid(*[torch.arange(11)] * 3, indexing="ij")
        >>> angle = 2 * torch.pi / 11
        >>> pizza = torch.cos(angle * (a - b) / 2).abs() * torch.cos(angle * (a + b - c))
        >>> round(distance_irrelevance(pizza), 4)
        0.0
    """
    cube = checked_logits(logits)
    correct = float64(cube[_by_distance(cube, basis, difference)])
    return (correct.std(1, correction=0).mean() / correct.std(correction=0)).item()


def gradient_symmetricity(
    model: nn.Module,
    table: EmbeddingTable,
    task: Task | None = None,
    *,
    samples: int = 100,
    seed: int = 0,
    suffix: tuple[int, ...] = (),
    position: int | None = None,
) -> float:
    """The mean cosine between a logit's gradients with respect to the two operands' embeddings.

    The mean is over random (a, b, class) with a ≠ b, where the gradients of the table's rows a
    and b are the operands' own. A model that sums its embeddings gives 1 by construction.
    The `task` says how a pair becomes an input; without one, `suffix` and `position` do, as in
    `pair_logits`. Source: Zhong et al. (2023).

    Returns:
        The mean cosine, from -1 to 1.

    Examples:
        >>> model = nn.Sequential(nn.EmbeddingBag(7, 4, mode="sum"), nn.Tanh(), nn.Linear(4, 7))
        >>> round(gradient_symmetricity(model, EmbeddingTable("0.weight", 7)), 4)
        1.0
    """
    twin = private_copy(model)
    blocks = table.blocks(twin)
    first, second = blocks[0], blocks[-1]
    sources = [first.tensor.requires_grad_(), second.tensor.requires_grad_()]
    uses = sum(p is first.tensor for _, p in twin.named_parameters(remove_duplicate=False))
    if uses > 1:
        raise ValueError(
            f'"{first.name}" is tied to another parameter, so its gradient is not the operands\' '
            "alone. Pass a copy of the model with the weights untied."
        )
    layout, readout = layout_and_readout(twin, task or table.modulus, suffix, position)
    pairs, answers = _drawn(
        table.basis.tokens, layout.classes, checks.integer("samples", samples, 1), seed
    )
    cosines = []
    with evaluating(twin), torch.enable_grad():
        for (a, b), tokens, answer in zip(pairs, layout.inputs(pairs), answers, strict=True):
            logit = readout.logits(readout(tokens[None].to(first.tensor.device)))[0, answer]
            with autocast_only_on(()):
                left, right = torch.autograd.grad(logit, sources)
            left, right = float64(first.read(left)[a]), float64(second.read(right)[b])
            cosines.append(left @ right / (left.norm() * right.norm()))
    return torch.stack(cosines).nanmean().item()  # a zero gradient has no direction


@own_arithmetic
def _drawn(tokens: Tensor, classes: Tensor, count: int, seed: int) -> tuple[Tensor, list[int]]:
    """Pairs (count, 2) of distinct tokens, and a class for each."""
    generator, pairs, answers = randomness.generator(seed), [], []
    for _ in range(count):
        pairs.append(tokens[torch.randperm(len(tokens), generator=generator)[:2]])
        answers.append(int(classes[torch.randint(len(classes), (), generator=generator)]))
    return torch.stack(pairs), answers


def circularity(matrix: Array, *, basis: BasisLike = "plain") -> float:
    """The strongest frequency's share of power, averaged over four principal components.

    It is 1 when each of the leading components of the matrix (modulus, width) is a pure wave.
    A matrix of lower rank averages over those that it has. Pass the task's `basis` unless the
    operation is addition. Source: Zhong et al. (2023).

    Returns:
        The mean share, or NaN for a constant or non-finite matrix.

    Examples:
        >>> angles = torch.arange(11.0) * 2 * torch.pi / 11
        >>> round(circularity(torch.stack([angles.cos(), angles.sin()], 1)), 4)
        1.0
    """
    tokens, basis = with_basis(matrix, basis)
    rows = float64(tokens[basis.tokens])  # in the order in which they form waves
    if not rows.isfinite().all() or (rows == rows[0]).all():
        return math.nan
    components, sizes, _ = torch.linalg.svd(rows - rows.mean(0), full_matrices=False)
    count = int((sizes[:4] > 1e-6 * sizes[0]).sum())
    return sum(wave_share(components[:, [i]], k=1) for i in range(count)) / count


class Algorithm(NamedTuple):
    """The verdict of `clock_or_pizza`, with its reason and the numbers behind it."""

    name: Literal["clock", "pizza", "undetermined"]
    reason: str
    accuracy: float
    circularity: float
    distance_irrelevance: float
    gradient_symmetricity: float


def clock_or_pizza(
    model: nn.Module,
    table: EmbeddingTable,
    task: Task | None = None,
    *,
    difference: bool = False,
    seed: int = 0,
    suffix: tuple[int, ...] = (),
    position: int | None = None,
) -> Algorithm:
    """Clock, Pizza or undetermined, by the thresholds of Zhong et al. (2023).

    Only a network that gets every pair right, with circularity of at least 0.995, is judged.
    Pizza has distance irrelevance under 0.4 and symmetricity over 0.98. Clock has irrelevance
    over 0.6, where their phase diagrams split, and symmetricity of at most 0.98. Most networks
    are neither, and the thresholds were not calibrated on MLPs that concatenate.

    In a `Tracker`, record the numbers: the verdict is text. Pass the `task` if the inputs are
    anything but [a, b], such as "a op b =".

    Returns:
        An `Algorithm`.

    Examples:
        >>> from grokmetrics import EmbeddingMLP
        >>> clock_or_pizza(EmbeddingMLP(7), EmbeddingTable("embed.weight", 7)).name
        'undetermined'
    """
    logits = pair_logits(model, task or table.modulus, suffix=suffix, position=position).cpu()
    basis = table.basis if task is None or task.basis is None else task.basis
    a, b, answer = _by_distance(logits, basis, difference)
    accuracy = float64(logits.argmax(2)[a, b] == answer).mean().item()
    circular = circularity(table.read(model), basis=basis)
    irrelevance = distance_irrelevance(logits, basis=basis, difference=difference)
    symmetry = gradient_symmetricity(
        model, table, task, seed=seed, suffix=suffix, position=position
    )
    evidence = f"irrelevance is {irrelevance:.2f} and symmetricity {symmetry:.2f}"

    name: Literal["clock", "pizza", "undetermined"] = "undetermined"
    if accuracy < 1:
        reason = f"accuracy over all pairs is {accuracy:.4f}, not 1"
    elif not circular >= 0.995:
        reason = f"circularity is {circular:.3f}, under 0.995"
    elif irrelevance < 0.4 and symmetry > 0.98:
        name, reason = "pizza", evidence
    elif irrelevance > 0.6 and symmetry <= 0.98:
        name, reason = "clock", evidence
    else:
        reason = f"{evidence}, which fits neither"
    return Algorithm(name, reason, accuracy, circular, irrelevance, symmetry)


def _by_distance(cube: Tensor, basis: BasisLike, difference: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Every a, b and answer, arranged so that each row holds the pairs of one distance."""
    if cube.shape[2] < len(cube):
        raise ValueError(
            f"logits have shape {tuple(cube.shape)}. Pass at least {len(cube)} classes."
        )
    return as_basis(basis, len(cube), difference=difference).by_distance()
