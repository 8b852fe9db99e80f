"""Finding the group in a table of answers, however its rows, columns and answers are labeled."""

from typing import NamedTuple

import torch
from torch import Tensor

from grokmetrics._support import checks
from grokmetrics.bases._completion import NoGroupError, latin_square
from grokmetrics.bases._cyclic import Cyclic
from grokmetrics.bases._group import Group
from grokmetrics.bases._transform import Transform

MAX_ORDER = 1024
MAX_CYCLIC_ORDER = 4096


class Labeling(NamedTuple):
    """The token of each group element: `answers[first[g], second[h]] == answer[g * h]`."""

    first: Tensor
    second: Tensor
    answer: Tensor


def group_in(answers: Tensor) -> tuple[Transform, Labeling]:
    try:
        first, second, square = latin_square(answers)
    except ValueError:
        # Too few cells to fill in the rest may still be enough to tell a usual operation.
        if (usual := usual_labeling_in(answers)) is None:
            raise
        return Cyclic(len(usual.first)), usual
    # Element g is row g. Its answer is the one in column 0, and its column has that in row 0.
    answer = square[:, 0]
    element_of = torch.empty(int(answer.max()) + 1, dtype=torch.long)
    element_of[answer] = torch.arange(len(square))
    columns = element_of[square[0]].argsort()
    product, labeling = element_of[square[:, columns]], Labeling(first, second[columns], answer)

    if (powers := _powers_of_a_generator(product)) is not None:
        cyclic = Cyclic(len(product))
        if torch.equal(product[powers][:, powers], powers[cyclic.product()]):
            return cyclic, Labeling(*(tokens[powers] for tokens in labeling))
    if not _is_associative(product):
        raise NoGroupError("its operation is not associative under any relabeling")
    if len(product) > MAX_ORDER:
        raise ValueError(
            f"answers is a group of order {len(product):,}, over the limit of {MAX_ORDER:,} for "
            "one that is not cyclic. Pass a smaller group."
        )
    return Group(product), labeling


def _powers_of_a_generator(product: Tensor) -> Tensor | None:
    """1, g, g², ... for the first g whose powers are every element."""
    elements = torch.arange(len(product))
    powers = [torch.zeros_like(elements)]
    for _ in range(len(product) - 1):
        powers.append(product[powers[-1], elements])
    table = torch.stack(powers)
    generators = (table[1:] != 0).all(0).nonzero()
    return table[:, generators[0, 0]] if len(generators) else None


def _is_associative(product: Tensor) -> bool:
    """Light's test: (x g) y = x (g y) need hold only for the g in a generating set."""
    reached = torch.arange(len(product)) == 0
    while not reached.all():
        g = int(reached.int().argmin())
        if not torch.equal(product[product[:, g]], product[:, product[g]]):
            return False
        reached[g] = True
        reached = _generated_by(reached, product)
    return True


def _generated_by(members: Tensor, product: Tensor) -> Tensor:
    """For each element, whether it is some product of the `members`."""
    grown = members.index_fill(0, product[members][:, members].flatten(), True)
    return members if torch.equal(grown, members) else _generated_by(grown, product)


def usual_labeling(name: str, size: int, *, difference: bool) -> Labeling:
    """That of addition ("plain") or multiplication ("log"), or of their inverses."""
    tokens = torch.arange(size) if name == "plain" else _powers_of_a_root(size)
    inverses = tokens[-torch.arange(len(tokens)) % len(tokens)]
    return Labeling(tokens, inverses if difference else tokens, tokens)


def usual_labeling_in(answers: Tensor) -> Labeling | None:
    """The one of the four usual operations that gives every known answer, if they are enough."""
    size, (a, b) = len(answers), (answers >= 0).nonzero().T
    given, is_field = answers[a, b], size > 2 and checks.is_prime(size)
    fits = {
        ("plain", False): (a + b) % size == given,
        ("plain", True): (a - b) % size == given,
        ("log", False): (a * b % size == given) & is_field,
        ("log", True): (given * b % size == a) & is_field,
    }
    found = [each for each, is_right in fits.items() if is_right.all()]
    if len(found) != 1 or len(given) < size:
        return None
    return usual_labeling(found[0][0], size, difference=found[0][1])


def _powers_of_a_root(modulus: int) -> Tensor:
    if modulus < 3 or not checks.is_prime(modulus):
        raise ValueError(f'modulus is {modulus}, but basis "log" needs an odd prime.')
    cycles = (
        [pow(root, power, modulus) for power in range(modulus - 1)] for root in range(2, modulus)
    )
    return torch.tensor(next(cycle for cycle in cycles if cycle.count(1) == 1))
