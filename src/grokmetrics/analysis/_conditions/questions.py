"""The four questions that "The fading slate" puts to any claim of delayed generalization."""

import itertools
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from grokmetrics.analysis._conditions.seeds import summarize_times
from grokmetrics.analysis._past.spikes import SPIKE_STEPS, loss_interval, spikes
from grokmetrics.analysis._past.times import GrokkingTimes, grokking_times, latest
from grokmetrics.criterion import Criterion, criterion_of, first_step, if_present
from grokmetrics.history import History, Run, Runs, conditions, named_runs


class _Run(NamedTuple):
    settings: Mapping[str, Any]
    history: History
    times: GrokkingTimes
    criterion: Criterion


class Answer(NamedTuple):
    """A `question`, its `answer` and the `evidence`; if "unknown", the `next_run` to make."""

    question: str
    answer: Literal["yes", "no", "mixed", "unknown"]
    evidence: str
    next_run: str | None = None

    def __str__(self) -> str:
        advice = f" Next: {self.next_run}" if self.next_run else ""
        return f"{self.question} {self.answer.capitalize()}. {self.evidence}{advice}"


def four_questions(
    runs: Runs,
    *,
    norm_limits: Collection[str] = ("weight_decay", "decay", "l2", "norm"),
    data_size: Collection[str] = ("train_fraction", "fraction", "train_size"),
    structure: str | None = None,
    criterion: Criterion | None = None,
) -> list[Answer]:
    """Answers on the norm limit, early structure, data size and optimizer instability.

    Runs are compared only where their other settings agree, "seed" and "steps" aside, and a run
    that ended early counts only as far as it went. Source: Mahapatra (2026), part 7.

    Args:
        runs: A history, a sweep's results, or a list or dict of those.
        norm_limits: The settings that limit the norm. 0, None or absence means no limit.
        data_size: The settings that give the amount of training data.
        structure: Short for `Criterion(structure=)`.
        criterion: What fitted and generalized mean.

    Returns:
        Four `Answer`s.

    Examples:
        >>> run = History([{"step": 900, "train_accuracy": 1, "test_accuracy": 1}])
        >>> four_questions(run)[2].next_run
        'Repeat the run with a larger and a smaller training set.'
    """
    criterion = criterion_of(criterion)
    given = list(named_runs(runs).values())
    times = {id(run.history): grokking_times(run.history, criterion=criterion) for run in given}

    def with_times(group: Iterable[Run]) -> list[_Run]:
        return [_Run(run.settings, run.history, times[id(run.history)], criterion) for run in group]

    def matched(names: Collection[str]) -> list[list[_Run]]:
        return list(map(with_times, conditions(given, apart_from=[*names, "steps"]).values()))

    timed = with_times(given)
    limits, sizes = ([n] if isinstance(n, str) else n for n in (norm_limits, data_size))
    return [
        _norm_limit(matched(limits), limits),
        _structure(timed, structure or criterion.structure_in(timed[0].history)),
        _data_size(matched(sizes), sizes),
        _instability(timed),
    ]


def _agreement(findings: list[bool]) -> Literal["yes", "no", "mixed"]:
    return "yes" if all(findings) else "mixed" if any(findings) else "no"


def _norm_limit(groups: list[list[_Run]], names: Collection[str]) -> Answer:
    runs = [run for group in groups for run in group]
    question = "Does generalization need a limit on the norm?"
    needed: list[bool] = []
    undecided = 0
    wait = max((run.times.generalized or 0 for run in runs), default=0)
    for group in groups:
        limited = [r for r in group if any(map(r.settings.get, names))]
        free = [r for r in group if not any(map(r.settings.get, names))]
        if not any(name in run.settings for run in group for name in names):
            continue  # nothing says whether these had a limit
        times = [r.times.generalized for r in limited if r.times.generalized is not None]
        for control in free:
            if control.times.generalized is not None:
                needed.append(False)
            elif times and control.times.last_step >= max(times) and _is_stuck(control):
                needed.append(True)
            else:
                undecided += bool(times)
    if needed == [True]:
        evidence = "One run without a limit did not generalize, which is too few to be sure."
        return Answer(
            question, "unknown", evidence, "Repeat the run without a limit, on other seeds."
        )
    if needed:
        evidence = (
            f"Runs without a limit: {needed.count(False)} generalized, and {sum(needed)} did not, "
            "though trained for as long as matching runs with a limit needed."
        )
        return Answer(question, _agreement(needed), evidence)
    if not any(run.times.generalized is not None for run in runs):
        return Answer(question, "unknown", "No run generalized.", "Train longer, with decay.")
    evidence = "No run without a limit is there to serve as the control."
    if undecided:
        evidence = "The runs without a limit never fitted, ended too soon or were still improving."
    elif any(r.settings for r in runs) and not any(n in r.settings for r in runs for n in names):
        evidence = f"No setting is named {' or '.join(names)}; if another limits the norm, "
        evidence += "name it in norm_limits."
    first = next(run for run in runs if run.times.generalized is not None)
    steps, norm = if_present(first.history, "weight_norm")
    if len(steps) and first.times.delay:
        ends = np.interp([first.times.memorized or 0, first.times.generalized or 0], steps, norm)
        evidence += f" During the delay the norm went from {ends[0]:.3g} to {ends[1]:.3g}."
    advice = f"Repeat the run with no decay and no held norm, for over {wait:,} steps."
    return Answer(question, "unknown", evidence, advice)


def _is_stuck(run: _Run) -> bool:
    """Whether it fitted, and its test score is neither far along nor still climbing."""
    test = run.criterion.curves(run.history)[1]
    if test is None or run.times.memorized is None:
        return False
    now, earlier = (
        latest(test.progress),
        np.interp(2 / 3 * test.steps[-1], test.steps, test.progress),
    )
    return bool(now < 0.75 and max(now, 0) - max(earlier, 0) < 0.05)


def _structure(runs: list[_Run], column: str) -> Answer:
    question = "Does internal structure move before accuracy?"
    delayed = [run for run in runs if (run.times.delay or 0) > 0]
    if not delayed:
        advice = "Train longer, or on less data if accuracy rose at once."
        return Answer(question, "unknown", "No run generalized after a delay.", advice)
    changes = []
    for run in delayed:
        fitted = run.times.memorized or 0
        test = run.criterion.curves(run.history)[1]
        assert test is not None  # it has a delay
        at_fit = max(np.interp(fitted, test.steps, test.progress), 0)
        rising = first_step(test.steps, (test.steps > fitted) & (test.progress > at_fit + 0.1))
        at, values = if_present(run.history, column)
        quiet = values[(at >= fitted) & (at < (rising or 0))]
        if len(quiet) >= 2 and quiet[0]:
            changes.append(quiet[-1] / quiet[0] - 1)
    if not any(column in run.history for run in delayed):
        advice = "Repeat the run with Tracker(embedding=), or trace its checkpoints."
        return Answer(question, "unknown", f"{column} was not logged.", advice)
    if not changes:
        evidence = f"{column} has no two rows between memorizing and the rise of the test score."
        return Answer(question, "unknown", evidence, f"Repeat the run, logging {column} densely.")
    moved = [abs(change) >= 0.05 for change in changes]
    evidence = (
        f"Between memorizing and the first tenth of the test score's rise, {column} moved by 5% or "
        f"more in {sum(moved)} of {len(moved)} runs (median {np.median(changes):+.0%})."
    )
    return Answer(question, _agreement(moved), evidence)


def _data_size(groups: list[list[_Run]], names: Collection[str]) -> Answer:
    question = "Does more data make it generalize sooner?"
    sooner, example = [], ""
    for group in groups:
        by_size: dict[float, list[GrokkingTimes]] = {}
        for run in group:
            for name in set(names).intersection(run.settings):
                by_size.setdefault(run.settings[name], []).append(run.times)
        if len(by_size) < 2:
            continue
        # Each size's median lies between two steps: equal if it was reached, else open above.
        spans = {}
        for size, times in sorted(by_size.items()):
            median, last = summarize_times(times).median, max(t.censored_at for t in times)
            spans[size] = (last + 1, np.inf) if median is None else (median, median)
        for less, more in itertools.combinations(spans.values(), 2):
            if more[1] < less[0] or less[1] <= more[0]:
                sooner.append(more[1] < less[0])
                example = "; ".join(
                    f"{f'{low:,}' if low == high else f'over {low - 1:,}'} at {size:g}"
                    for size, (low, high) in spans.items()
                )
    if not sooner:
        evidence = "No two matching runs of different size can be ranked."
        advice = "Repeat the run with a larger and a smaller training set."
        return Answer(question, "unknown", evidence, advice)
    evidence = (
        f"The larger set was sooner in {sum(sooner)} of {len(sooner)} comparisons "
        f"(median steps, in one series: {example})."
    )
    return Answer(question, _agreement(sooner), evidence)


def _instability(runs: list[_Run]) -> Answer:
    question = "Does optimizer instability come before generalization?"
    judged = [run for run in runs if run.times.generalized is not None] or runs
    unstable = []
    for run in judged:
        end = run.times.generalized or run.times.last_step
        interval = loss_interval(run.history, run.times.memorized or 0, end)
        fitted = run.times.memorized
        if fitted is not None and any(start <= end for start, *_ in spikes(run.history, fitted)):
            unstable.append(True)
        elif run.times.memorized is not None and interval is not None and interval <= SPIKE_STEPS:
            unstable.append(False)
    if not unstable:
        evidence = (
            "No slingshot shows, but no fitted run logs its loss often enough to rule one out."
        )
        advice = f"Repeat the run, logging train_loss every {SPIKE_STEPS} steps or less."
        return Answer(question, "unknown", evidence, advice)
    evidence = f"Slingshots show in {sum(unstable)} of the {len(unstable)} runs that can tell."
    if judged[0].times.generalized is None:
        return Answer(question, "unknown", f"{evidence} None generalized.", "Train longer.")
    advice = "Repeat with SGD or a float64 loss, to see if generalization survives without them."
    return Answer(question, _agreement(unstable), evidence, advice if any(unstable) else None)
