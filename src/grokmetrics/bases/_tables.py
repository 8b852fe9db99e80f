"""Finding the group in a table of answers, however its rows, columns and answers are labeled."""

from typing import NamedTuple

import torch
from torch import Tensor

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
    first, second = _without_zero(answers), _without_zero(answers.T)
    square = answers[first][:, second]
    if not _is_latin(square):
        raise _no_basis("some row or column does not hold each answer exactly once")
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
        raise _no_basis("its operation is not associative under any relabeling")
    if len(product) > MAX_ORDER:
        raise ValueError(
            f"answers is a group of order {len(product):,}, over the limit of {MAX_ORDER:,} for "
            "one that is not cyclic. Pass a smaller group."
        )
    return Group(product), labeling


def _no_basis(reason: str) -> ValueError:
    return ValueError(f"These answers are no group's, and so have no basis: {reason}.")


def _without_zero(answers: Tensor) -> Tensor:
    """The rows, less one that always gives the same answer or none, as zero does in a product."""
    known = answers.where(answers >= 0, answers.amax(1, keepdim=True))
    is_zero = known.amin(1) == known.amax(1)
    return torch.arange(len(answers))[~is_zero if is_zero.sum() == 1 else slice(None)]


def _is_latin(square: Tensor) -> bool:
    values = square[0].sort().values
    if square.shape != (len(values),) * 2 or len(values) < 2 or values[0] < 0:
        return False
    is_sorted_alike = (bool((each.sort(1).values == values).all()) for each in (square, square.T))
    return bool((values.diff() > 0).all()) and all(is_sorted_alike)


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
