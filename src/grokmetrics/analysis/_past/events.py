"""What happened during a run, and when."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np

from grokmetrics._support import checks
from grokmetrics.analysis._past.spikes import SPIKE_STEPS, loss_interval, spikes
from grokmetrics.analysis._past.times import (
    GrokkingTimes,
    latest,
    loss_of_fit,
    rise_since,
    times_in,
)
from grokmetrics.criterion import Criterion, Curve, criterion_of, first_step, if_present, is_current
from grokmetrics.history import History

Kind = Literal[
    "memorization",
    "circuit formation",
    "cleanup",
    "slingshot",
    "norm inflation",
    "ungrokking",
    "collapse",
    "decline",
]


class Event(NamedTuple):
    """Something of a `kind` from step `start` to `end`, which is None if it was still going on."""

    kind: Kind
    start: int
    end: int | None
    detail: str

    def __str__(self) -> str:
        end = "onward" if self.end is None else f"to {self.end:,}"
        return f"{self.kind.capitalize()}, step {self.start:,} {end}: {self.detail}."


@dataclass(frozen=True)
class Events:
    """The `events` in order, and `notes` on what this history cannot show."""

    events: tuple[Event, ...]
    notes: tuple[str, ...]

    def of(self, kind: Kind) -> list[Event]:
        """The events of one kind."""
        checks.one_of("kind", kind, get_args(Kind))
        return [event for event in self.events if event.kind == kind]

    def __str__(self) -> str:
        return "\n".join([*map(str, self.events), *self.notes])


def find_events(history: History, *, criterion: Criterion | None = None) -> Events:
    """A run's phases, slingshots, norm inflation, decline and ungrokking.

    - Memorization ends when the training set is fitted.
    - Circuit formation runs from there until the test score is halfway from chance to perfect.
      Short of that, it is under way if the measure of structure has risen by 10% since the fit,
      and any test loss is 10% off its peak.
    - Cleanup runs from halfway until the run generalizes, if the test score rose after the fit.
      The names are those of Nanda et al. (2023); the boundaries are conventions.
    - A slingshot (Thilak et al. 2022) is a spike of the fitted training loss: to 0.01 and 1,000
      times its median since the last one, or to 0.5 and 20 times that. One that starts where
      `decay_per_step` more than doubles is that change's doing, and is left out.
    - Norm inflation is a final norm at least 20% above the norm at the fit.
    - Ungrokking (Varma et al. 2023) is a collapse while the training set stays fitted.
    - A collapse is a fall of the fitted training score, halfway to chance and for good.
    - A decline is any other lasting fall of the test score, by a tenth of the way or more.

    Args:
        history: A run with any of the standard columns.
        criterion: What fitted and generalized mean.

    Returns:
        The `Events`.

    Examples:
        >>> rows = [(0, 0.0, 0.0), (100, 1.0, 0.0), (5000, 1.0, 0.6), (8000, 1.0, 1.0)]
        >>> names = ("step", "train_accuracy", "test_accuracy")
        >>> print(find_events(History(dict(zip(names, row)) for row in rows)).of("cleanup")[0])
        Cleanup, step 5,000 to 8,000: test accuracy goes from 60% to 100%.
    """
    criterion = criterion_of(criterion)
    train, test = criterion.curves(history)
    times = times_in(train, test, criterion.sustain)
    events = [] if test is None else list(_falls(train, test, times))
    if train is None:
        note = f"The fit and the phases cannot be told. {how_to_show_the_fit(history)}"
        return Events(tuple(events), (note,))
    fitted, first = times.memorized, int(train.steps[0])
    if fitted is None:
        last, goal = train.show(train.values[-1]), train.show(train.goal)
        detail = f"{train.words} is {last}, {train.shortfall} {goal}"
        return Events((Event("memorization", first, None, detail), *events), ())

    if fitted > first:
        events.append(Event("memorization", first, fitted, "the network fits its training set"))
    lost = loss_of_fit(train)
    if lost is not None:
        detail = f"{train.words} falls to {train.show(train.values[-1])}"
        events.append(Event("collapse", lost, None, detail))
    events += [Event("slingshot", *each) for each in spikes(history, fitted) if each[1] or not lost]
    events += _inflation(history, fitted)
    if test is not None:
        events += _later_phases(history, test, times, criterion.structure_in(history))
    events.sort(key=lambda event: (event.start, event.kind != "memorization"))
    return Events(tuple(events), tuple(_notes(history, test, fitted, events)))


def how_to_show_the_fit(history: History) -> str:
    """For a run whose criterion finds no training curve."""
    for name in ("train_accuracy", "train_loss", "loss"):
        if len(steps := if_present(history, name)[0]):
            words = name.replace("_", " ")
            if not is_current(steps, history.last_step):
                return f"Its {words} ends at step {steps[-1]:,}. Name another as Criterion(train=)."
            return (
                f"What {words} counts as fitted is unknown, so log train_accuracy, or give a "
                "Criterion its train_threshold."
            )
    return "To tell the delay, log train_accuracy or train_loss."


def _notes(history: History, test: Curve | None, fitted: int, events: list[Event]) -> Iterator[str]:
    if test is None:
        yield "Without test_accuracy or test_loss, the later phases cannot be told."
    for name, what in (("train_loss", "slingshots"), ("weight_norm", "norm inflation")):
        if name not in history:
            yield f"Without {name}, {what} cannot be ruled out."
    if any(event.kind == "cleanup" and event.start == event.end for event in events):
        yield "The test score jumped between two rows: too coarse to time the cleanup."
    interval = loss_interval(history, fitted)
    if interval is not None and interval > SPIKE_STEPS:
        yield (
            f"The training loss is logged every {interval:,} steps, too coarse to rule out or "
            f"count slingshots. Log it every {SPIKE_STEPS} steps or less."
        )


def _later_phases(
    history: History, test: Curve, times: GrokkingTimes, structure: str
) -> Iterator[Event]:
    fitted, done = times.memorized or 0, times.generalized
    if done is not None and done <= fitted:
        return  # no delay, so no phases to tell apart
    half = first_step(test.steps, test.is_halfway & (test.steps >= fitted))
    if half is None:
        at, values = if_present(history, structure)
        loss = if_present(history, "test_loss")[1]
        is_worsening = len(loss) and loss[-1] > 0.9 * loss.max()
        before = np.interp(fitted, at, values) if len(at) else np.nan
        if len(at) and values[-1] - before >= 0.1 * abs(before) > 0 and not is_worsening:
            detail = (
                f"{structure.replace('_', ' ')} has risen from {before:.2g} to {values[-1]:.2g}"
            )
            yield Event("circuit formation", fitted, None, detail)
        return
    best = int(test.steps[test.progress.argmax()]) if done is None else done
    at_fit, at_best = np.interp([fitted, best], test.steps, test.progress)
    if done is None and (best < fitted or at_best - at_fit < 0.1):
        return  # it was there at the fit already, as in plain overfitting
    start, end = (test.show(value) for value in np.interp([half, best], test.steps, test.values))
    if half > fitted:
        yield Event("circuit formation", fitted, half, f"{test.words} gets halfway from chance")
    if done is None and rise_since(test, fitted) < at_best - max(at_fit, 0) - 0.1:
        done = best  # a decline follows
    detail = (
        f"{test.words} reaches {end}"
        if start == end
        else f"{test.words} goes from {start} to {end}"
    )
    yield Event("cleanup", min(half, best), done, detail)


def _inflation(history: History, fitted: int) -> Iterator[Event]:
    steps, norm = if_present(history, "weight_norm")
    if len(steps) and norm[-1] >= 1.2 * (before := np.interp(fitted, steps, norm)) > 0:
        end = first_step(steps, (steps > fitted) & (norm >= 0.99 * norm[-1]))
        detail = f"after fitting, the norm grows from {before:.3g} to {norm[-1]:.3g}"
        yield Event("norm inflation", fitted, end, detail)


def _falls(train: Curve | None, test: Curve, times: GrokkingTimes) -> Iterator[Event]:
    last = test.show(test.values[-1])
    if times.collapsed is not None:
        if train is not None and train.reached[-1]:
            start = int(test.steps[test.reached][-1])
            detail = f"{test.words} falls to {last} while the training set stays fitted"
            yield Event("ungrokking", start, times.collapsed, detail)
        return
    # Below chance there is nothing left to lose.
    progress = test.progress.clip(0)
    peak = len(progress) - 1 - int(progress[::-1].argmax())
    after = progress[peak + 1 :]
    if len(after) < 3 or progress[peak] - latest(progress) < 0.1:
        return
    # It must hold for most of the way down, and not be one lucky reading or one late dip.
    earlier, later = (np.median(half) for half in np.array_split(after, 2))
    is_sliding, was_held = earlier - later >= 0.05, peak > 0 and progress[peak - 1] - later >= 0.1
    is_steady = progress[peak] - later >= 0.075 and (is_sliding or was_held)
    if is_steady:
        detail = f"{test.words} goes from {test.show(test.values[peak])} to {last}"
        yield Event("decline", int(test.steps[peak]), None, detail)
