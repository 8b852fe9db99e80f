"""What a search found, and how it is told."""

from dataclasses import dataclass, field
from typing import NamedTuple

from torch import nn

from grokmetrics.branching._learner import Change
from grokmetrics.branching._search import Find, Search
from grokmetrics.branching._trial import Candidate
from grokmetrics.criterion import Criterion, Curve
from grokmetrics.history import History
from grokmetrics.tasks import Examples


class Trial(NamedTuple):
    """One trial of a search.

    Attributes:
        name: Its rate and decay, or "no change".
        history: Its rows, whose test columns are of the half that chooses.
        error: Why it was dropped, if it diverged or raised.
    """

    name: str
    history: History
    error: str


@dataclass(frozen=True, repr=False)
class Remedy:
    """What `find_remedy` found. It prints as the advice, the lines to paste and the trials.

    Attributes:
        change: A function of a model and its optimizer that runs `code`. It is None if nothing
            worked, and if no change is needed.
        code: The lines to run once, before the next step of your own loop.
        model: The copy that generalized, or None.
        step: The further steps that it took, or None if nothing worked.
        score: Its test accuracy, or what the criterion names, on the examples that had no say.
        spent: The steps of all trials together.
        trials: What was tried, in order.
        summary: The outcome, in a few sentences.
        criterion: What generalized meant.
    """

    change: Change | None
    code: str
    model: nn.Module | None
    step: int | None
    score: float | None
    spent: int
    trials: tuple[Trial, ...]
    summary: str
    criterion: Criterion
    _table: str = field(default="", compare=False)

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, [self.summary, self.code, self._table]))


def remedy_from(search: Search, reporting: Examples, *, is_interrupted: bool) -> Remedy:
    """The only look at the second half. A remedy is claimed if both together meet the goal."""
    trials = tuple(
        Trial(str(each.prescription or "no change"), each.history, each.error)
        for each in search.candidates
    )
    cost, table, found = search.spent, _table(search), search.best
    criterion = search.bench.criterion
    if found is None:
        summary = _nothing_worked(search, is_interrupted)
        return Remedy(None, "", None, None, None, cost, trials, summary, criterion, table)

    chosen = search.bench.curves(found.history)[1]
    score = search.bench.scores(found.model, test=reporting)[chosen.name]
    sizes = [len(each.labels) for each in (search.bench.scored["test"], reporting)]
    whole = (sizes[0] * chosen.values[-1:] + sizes[1] * score) / sum(sizes)
    outcome = (
        f"{chosen.words} is {chosen.show(score)} on the {sizes[1]:,} test examples that had no say "
        f"in the search, and {chosen.show(chosen.values[-1])} on the other {sizes[0]:,}"
    )
    if not chosen._replace(values=whole).reached[0]:
        summary = (
            f"No remedy is confirmed. After {found.step:,} steps of the best trial, {outcome}. "
            f"Together, that is short of {chosen.rule}."
        )
        return Remedy(None, "", None, None, None, cost, trials, summary, criterion, table)
    change, summary = found.prescription, _advice(search, found, outcome)
    code = "" if change is None else change.code
    return Remedy(
        change, code, found.model, found.step, score, cost, trials, summary, criterion, table
    )


def _advice(search: Search, found: Find, outcome: str) -> str:
    if found.prescription is None:
        return f"No change is needed. After {found.step:,} more steps as it is, {outcome}."
    size = search.bench.batch_size
    batches = "the full batch" if size is None else f"batches of {size:,}"
    scheduling = ", and stop stepping your scheduler" * search.has_had_a_scheduler
    return (
        f"A copy generalized after {found.step:,} more steps on {batches}, with "
        f"{found.prescription}. Its {outcome}. So high a rate is noisy: if your run hovers near "
        "the goal, or once it is there, divide the rate by four.\n"
        f"Run these lines once before your next step{scheduling}:"
    )


def _nothing_worked(search: Search, is_interrupted: bool) -> str:
    rule = search.bench.curves(search.start)[1].rule
    if is_interrupted:
        return f"The search was interrupted before any trial reached {rule}."
    if all(each.error for each in search.candidates if each.prescription) and search.candidates[1:]:
        return "No remedy was found, since every trial of a change diverged or raised."
    return (
        f"No trial reached {rule}, so no remedy was found. It may need more training data, more "
        "steps, or a change other than the rate and the decay."
    )


def _table(search: Search) -> str:
    def reached(candidate: Candidate) -> str:
        test: Curve = search.bench.curves(candidate.history)[1]
        return candidate.error or (test.show(test.values[-1]) if test.steps[-1] else "not scored")

    if not search.candidates:
        return ""
    start = search.bench.curves(search.start)[1]
    names = [each.name for each in search.candidates]
    heading = (
        f"The search took {search.spent:,} steps in all. On the half that guides it, {start.words} "
        f"went from {start.show(start.values[0])} to:"
    )
    lines = [
        f"  {name:{max(map(len, names))}}  {each.steps:>6,} steps  {reached(each)}"
        for name, each in zip(names, search.candidates, strict=True)
    ]
    return "\n".join([heading, *lines])
