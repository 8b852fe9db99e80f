"""Why a run ended, and how a file says so."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, get_args

from grokmetrics.history._columns import Series

Reason = Literal["budget spent", "done", "hopeless", "diverged", "collapsed", "interrupted"]
REASONS: tuple[Reason, ...] = get_args(Reason)


class Ending(NamedTuple):
    """Why a run ended.

    A file holds it as one number in the last row, such as `ended_hopeless` = 10000.

    Attributes:
        reason: "interrupted", or a verdict of `stopping_advice` that stops a run: "budget spent",
            "done", "hopeless", "diverged" or "collapsed".
        budget: The step to which it was allowed to run.

    Examples:
        >>> Ending("hopeless", 10_000).is_given_up, Ending("interrupted", 10_000).is_given_up
        (True, False)
    """

    reason: Reason
    budget: int

    @property
    def is_given_up(self) -> bool:
        """Whether it was stopped because it would not have generalized within its budget."""
        return self.reason in ("hopeless", "diverged", "collapsed")


def as_cell(ending: Ending | None) -> dict[str, int]:
    return {} if ending is None else {_column(ending.reason): ending.budget}


def split_off(columns: Mapping[str, Series], last: int) -> tuple[Ending | None, dict[str, Series]]:
    """The ending that a file's last row holds, and the other columns."""
    for reason in REASONS:
        if (name := _column(reason)) in columns:
            steps, values = columns[name]
            # A column of the user's own may have such a name, but not this one value.
            if steps.tolist() == [last] and values.shape == (1,) and last <= values[0] < 2**53:
                others = {other: series for other, series in columns.items() if other != name}
                return Ending(reason, int(values[0])), others
    return None, dict(columns)


def _column(reason: Reason) -> str:
    return f"ended_{reason.replace(' ', '_')}"
