"""Filling in a group's table from some of its cells.

In such a table, whatever takes the answer x to y within a column takes each row to one other row,
and each answer to one other answer, in every column alike. So known cells imply others, and two
that disagree show that there is no group.
"""

import torch
from torch import Tensor

_TRIES = 64  # fruitless ones in a row, after which the cells are too few
_REPEATS = "some row or column does not hold each answer exactly once"


class NoGroupError(ValueError):
    """The answers are shown to be no group's."""

    def __init__(self, reason: str = _REPEATS) -> None:
        super().__init__(f"These answers are no group's, and so have no basis: {reason}.")


def latin_square(answers: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The rows and columns that belong to the group, and their whole square. Gaps are -1."""
    table = _without_zero(answers)
    rows, columns = ((table >= 0).any(axis) for axis in (1, 0))
    values = table[table >= 0].unique()
    square = torch.searchsorted(values, table[rows][:, columns].contiguous())
    square = _filled(square.where(table[rows][:, columns] >= 0, -1), len(values))
    table[rows[:, None] & columns] = square.flatten()
    # A token that is never one of the operands has the answers that the others leave.
    for lines, others, view, given in (
        (columns, rows, table, answers),
        (rows, columns, table.T, answers.T),
    ):
        is_unused = (given < 0).all(0)
        # Of several, the one that the other operand has in the group, as zero is no divisor.
        unused = (is_unused & others if is_unused.sum() > 1 else is_unused).nonzero()[:, 0]
        if len(unused) == 1 and lines.sum() == len(values) - 1 and (square >= 0).all():
            view[others, unused] = sum(range(len(values))) - view[others][:, lines].sum(1)
            lines[unused] = True
    square = table[rows][:, columns]
    if len(values) < 2 or square.shape != (len(values),) * 2 or (square < 0).any():
        if (answers >= 0).all() and len(values) <= len(answers):
            raise NoGroupError
        raise ValueError(
            "The examples are too few to show whether the answers are a group's, or some of its "
            "elements are never operands. If you know the basis, pass it to Task."
        )
    return rows.nonzero()[:, 0], columns.nonzero()[:, 0], values[square]


def _without_zero(answers: Tensor) -> Tensor:
    """Less an answer that fills a row or a column, as zero does in a product."""
    repeated = torch.cat([_repeated(answers), _repeated(answers.T)]).unique()
    if len(repeated) > 1:
        raise NoGroupError
    is_zero = torch.isin(answers, repeated)
    rest = answers.where(~is_zero, -1)
    if (is_zero & (rest >= 0).any(1, keepdim=True) & (rest >= 0).any(0)).any():
        raise NoGroupError
    return rest


def _repeated(table: Tensor) -> Tensor:
    ordered = table.sort(1).values
    repeated: Tensor = ordered[:, 1:][(ordered.diff() == 0) & (ordered[:, 1:] >= 0)].unique()
    return repeated


def _filled(square: Tensor, count: int) -> Tensor:
    """With every cell that follows from the others. The answers are numbered below `count`."""
    if (square >= 0).all():
        return square
    commonest, *others = square[square >= 0].bincount().argsort(descending=True).tolist()
    fruitless, turn, row_of = 0, 0, _row_of(square, count)
    while fruitless < min(_TRIES, len(others)) and (square < 0).any():
        to_row, to_answer = _shift(square, row_of, commonest, others[turn % len(others)])
        sources = (to_row >= 0).nonzero()[:, 0]
        implied, present = to_answer[square[sources]], square[to_row[sources]]
        fruitless, turn = fruitless + 1, turn + 1
        if ((implied >= 0) & (present < 0)).any():
            square[to_row[sources]] = torch.maximum(present, implied)
            fruitless, row_of = 0, _row_of(square, count)
    return square


def _row_of(square: Tensor, count: int) -> Tensor:
    """The row in which each column has each answer, (answers, columns)."""
    if len(_repeated(square)) or len(_repeated(square.T)):
        raise NoGroupError("the pairs that are there imply one answer twice in a row or a column")
    row_of = torch.full((count + 1, square.shape[1]), -1)
    rows = torch.arange(len(square))[:, None].expand_as(square)
    return row_of.scatter_(0, square % (count + 1), rows)[:count]


def _shift(square: Tensor, row_of: Tensor, x: int, y: int) -> tuple[Tensor, Tensor]:
    """Where rows and answers go under the shift that takes x to y, or -1 where nothing shows it."""
    # With a spare entry at the end, so that a gap's -1 finds -1.
    to_row, to_answer = torch.full((len(square),), -1), torch.full((len(row_of) + 1,), -1)
    to_answer[x], known = y, 0
    while len(answers := (to_answer >= 0).nonzero()[:, 0]) > known:
        known = len(answers)
        _learn(to_row, row_of[answers], row_of[to_answer[answers]])
        rows = (to_row >= 0).nonzero()[:, 0]
        _learn(to_answer, square[rows], square[to_row[rows]])
    return to_row, to_answer


def _learn(mapping: Tensor, sources: Tensor, targets: Tensor) -> None:
    are_known = (sources >= 0) & (targets >= 0)
    sources, targets = sources[are_known], targets[are_known]
    mapping[sources] = torch.where(mapping[sources] < 0, targets, mapping[sources])
    if (mapping[sources] != targets).any():
        raise NoGroupError("its operation is not associative under any relabeling")
