"""Composition in a finite group."""

import itertools
import math
import re

import torch
from torch import Tensor

from grokmetrics._support import checks, randomness
from grokmetrics._support.tensors import Array, as_tensor
from grokmetrics.bases import MAX_ORDER, Basis
from grokmetrics.tasks._task import Examples, Task, built_on_cpu, split


@built_on_cpu
def group_task(group: str | Array, *, train_fraction: float = 0.5, seed: int = 0) -> Task:
    """Every pair (a, b) of a group's elements, labeled with their product.

    Source: Power et al. (2022), and Chughtai, Chan and Nanda (2023), arXiv:2302.03025.

    Args:
        group: "C12" (cyclic), "D7" (dihedral, of order 14), "S5" (symmetric), "A5" (alternating),
            "Q8" (dicyclic, of that order), or a table of answers (n, n) in any labeling. The
            order may be up to 1,024, which takes in S6.
        train_fraction: The share of pairs to train on.
        seed: Decides the split.

    Returns:
        A task whose `modulus` is the group's order, and whose `basis` is the group's.

    Raises:
        ValueError: If a table is no group's.

    Examples:
        >>> task = group_task("S4")
        >>> task.modulus, task.basis.dimensions
        (24, [1, 1, 4, 9, 9])
    """
    table = _named(group) if isinstance(group, str) else as_tensor(group).cpu()
    basis, order = Basis.from_table(table), len(table)
    pairs = torch.cartesian_prod(torch.arange(order), torch.arange(order))
    pairs = pairs[torch.randperm(len(pairs), generator=randomness.generator(seed))]
    examples = Examples(pairs, table[pairs.unbind(1)].long())
    if table.min() < 0 or table.max() >= order:
        raise ValueError(f"group holds answers up to {table.max()}. Number them 0 to {order - 1}.")
    count = int(checks.number("train_fraction", train_fraction, 0, 1) * order * order)
    return Task(*split(examples, train_fraction, count), order, basis)


def _named(group: str) -> Tensor:
    match = re.fullmatch(r"([CDSAQ])(\d{1,9})", group.strip().upper())
    if match is None:
        raise ValueError(f'group is {group!r}. Pass "C12", "D7", "S5", "A5", "Q8" or a table.')
    family, n = match[1], int(match[2])
    arrangements = math.factorial(min(n, 20))
    order = {"D": 2 * n, "S": arrangements, "A": arrangements // 2}.get(family, n)
    checks.integer(f"The order of {group}", order, 2, MAX_ORDER)
    if family == "C":
        return (torch.arange(n)[:, None] + torch.arange(n)) % n
    if family in "SA":
        return _permutations(n, even_only=family == "A")
    if family == "Q" and n % 4:
        raise ValueError(f"group is {group!r}. A dicyclic group's order is a multiple of 4.")
    return _turns_and_flips(order // 2, two_flips=0 if family == "D" else order // 4)


def _turns_and_flips(turns: int, two_flips: int) -> Tensor:
    """Element k + turns * f is r^k s^f, where s r = r⁻¹ s and s² = r^two_flips."""
    flip, turn = torch.arange(2 * turns) // turns, torch.arange(2 * turns) % turns
    left_flip, left_turn = flip[:, None], turn[:, None]
    turned = left_turn + (1 - 2 * left_flip) * turn + two_flips * left_flip * flip
    return turned % turns + turns * (left_flip ^ flip)


def _permutations(n: int, *, even_only: bool) -> Tensor:
    """In lexicographic order, with (a * b)(i) = a(b(i))."""
    elements = torch.tensor(list(itertools.permutations(range(n))))
    if even_only:
        inversions = (elements[:, :, None] > elements[:, None, :]).triu().sum((1, 2))
        elements = elements[inversions % 2 == 0]
    place_values = n ** torch.arange(n).flip(0)
    return torch.searchsorted(elements @ place_values, elements[:, elements] @ place_values)
