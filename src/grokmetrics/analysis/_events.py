"""What happened during a run, and when."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np

from grokmetrics._support import checks
from grokmetrics.analysis._series import first_step, if_present, reaches
from grokmetrics.analysis._times import grokking_times
from grokmetrics.history import History

Kind = Literal[
    "memorization", "circuit formation", "cleanup", "slingshot", "norm inflation", "ungrokking"
]

_SPIKE_LOSS, _SPIKE_RATIO = 0.01, 1000
SPIKE_STEPS = 10  # most slingshots last a few tens of steps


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


def find_events(history: History) -> Events:
    """A run's phases, slingshots, norm inflation and ungrokking.

    - Memorisation ends at 95% training accuracy.
    - Circuit formation runs from there to 50% test accuracy. Short of that, it is reported as
      under way if the wave share has risen by 10% since, and any test loss is 10% off its peak.
    - Cleanup runs from 50% to 95% test accuracy. The names are those of Nanda et al. (2023); the
      boundaries are conventions, read from accuracies.
    - A slingshot (Thilak et al. 2022) is a rise of the fitted training loss to 0.01 or more, and
      to 1,000 times its median since the last one.
    - Norm inflation is a final norm at least 20% above the norm at memorisation.
    - Ungrokking (Varma et al. 2023) is a fall from 95% test accuracy to under half of that, for
      good, while the training set stays fitted.

    Examples:
        >>> rows = [(0, 0.0, 0.0), (100, 1.0, 0.0), (5000, 1.0, 0.6), (8000, 1.0, 1.0)]
        >>> names = ("step", "train_accuracy", "test_accuracy")
        >>> print(find_events(History(dict(zip(names, row)) for row in rows)).of("cleanup")[0])
        Cleanup, step 5,000 to 8,000: test accuracy goes from 50% to 95%.
    """
    steps, train = if_present(history, "train_accuracy")
    fitted = first_step(steps, reaches(train, 0.95))
    if not len(steps):  # with a loss alone, fitted means below the level of a spike
        steps, loss = if_present(history, "train_loss")
        fitted = first_step(steps, loss < _SPIKE_LOSS)
    if not len(steps):
        return Events((), ("Events need a train_accuracy or train_loss column.",))
    if fitted is None:
        ongoing = Event("memorization", int(steps[0]), None, "the training set is not fitted")
        return Events((ongoing,), ())

    events = [Event("memorization", int(steps[0]), fitted, "the network fits its training set")]
    events = events if fitted > steps[0] else []
    events += [*_slingshots(history, fitted), *_inflation(history, fitted)]
    notes = [
        f"Without {name}, {what} cannot be told."
        for name, what in (
            ("test_accuracy", "the later phases"),
            ("train_loss", "slingshots"),
            ("weight_norm", "norm inflation"),
        )
        if name not in history
    ]
    if "test_accuracy" in history:
        events += _later_phases(history, fitted)
        if any(event.kind == "cleanup" and event.start == event.end for event in events):
            notes.append("Test accuracy jumped between two rows: too coarse to time the cleanup.")
        if "train_accuracy" in history:
            events += _ungrokking(history)
    interval = loss_interval(history, fitted)
    if interval is not None and interval > SPIKE_STEPS:
        notes.append(
            f"The training loss is logged every {interval:,} steps, too coarse to rule out or "
            f"count slingshots. Log it every {SPIKE_STEPS} steps or less."
        )
    return Events(tuple(sorted(events, key=lambda event: event.start)), tuple(notes))


def loss_interval(history: History, start: int, end: float = np.inf) -> int | None:
    """The gap between logged losses, such that gaps up to it cover 90% of these steps."""
    steps = if_present(history, "train_loss")[0]
    gaps = np.sort(np.diff(steps[(steps >= start) & (steps <= end)]))
    return int(gaps[np.searchsorted(gaps.cumsum(), 0.9 * gaps.sum())]) if len(gaps) else None


def _later_phases(history: History, fitted: int) -> Iterator[Event]:
    steps, test = if_present(history, "test_accuracy")
    half, done = (first_step(steps, reaches(test, level)) for level in (0.5, 0.95))
    if done is not None and done <= fitted:
        return  # no delay, so no phases to tell apart
    if half is None:
        at, share = if_present(history, "wave_share")
        loss = if_present(history, "test_loss")[1]
        is_worsening = len(loss) and loss[-1] > 0.9 * loss.max()
        before = np.interp(fitted, at, share) if len(at) else np.nan
        if len(at) and share[-1] >= 1.1 * before and not is_worsening:
            detail = f"the wave share has risen from {before:.2f} to {share[-1]:.2f}"
            yield Event("circuit formation", fitted, None, detail)
        return
    if half > fitted:
        yield Event("circuit formation", fitted, half, "test accuracy climbs to 50%")
    detail = "test accuracy " + ("is past 50%" if done is None else "goes from 50% to 95%")
    yield Event("cleanup", max(half, fitted), done, detail)


def _slingshots(history: History, fitted: int) -> Iterator[Event]:
    steps, loss = if_present(history, "train_loss")
    steps, loss = steps[steps >= fitted], loss[steps >= fitted]
    rises, falls = (
        np.flatnonzero(np.diff(loss >= _SPIKE_LOSS, prepend=0, append=0)).reshape(-1, 2).T
    )
    # A spike may dip for a few steps and still be one spike.
    dips = np.flatnonzero(steps[rises[1:]] - steps[falls[:-1]] < SPIKE_STEPS)
    calm_from = 0
    for rise, fall in zip(np.delete(rises, dips + 1), np.delete(falls, dips), strict=True):
        peak, calm = loss[rise:fall].max(), loss[calm_from:rise]
        # The minimum is a cheap bound on the median, which noisy losses would ask for often.
        bar = peak / _SPIKE_RATIO
        if len(calm) and calm.min() <= bar and np.median(calm) <= bar:
            end = int(steps[fall]) if fall < len(steps) else None
            yield Event("slingshot", int(steps[rise]), end, f"the training loss hits {peak:.2g}")
        calm_from = int(fall)


def _inflation(history: History, fitted: int) -> Iterator[Event]:
    steps, norm = if_present(history, "weight_norm")
    if len(steps) and norm[-1] >= 1.2 * (before := np.interp(fitted, steps, norm)) > 0:
        end = first_step(steps, (steps > fitted) & (norm >= 0.99 * norm[-1]))
        detail = f"after fitting, the norm grows from {before:.3g} to {norm[-1]:.3g}"
        yield Event("norm inflation", fitted, end, detail)


def _ungrokking(history: History) -> Iterator[Event]:
    steps, test = if_present(history, "test_accuracy")
    train = if_present(history, "train_accuracy")[1]
    if grokking_times(history).collapsed is not None and test[-1] < 0.475 and train[-1] >= 0.95:
        start = int(steps[reaches(test, 0.95)][-1])
        end = first_step(steps, (steps > start) & (test < 0.475))
        detail = f"test accuracy falls to {test[-1]:.0%} while the training set stays fitted"
        yield Event("ungrokking", start, end, detail)
