"""What can be said of a run's future. Forecast and advice both ask here, and so cannot disagree."""

from typing import NamedTuple

import numpy as np

from grokmetrics.analysis._future.estimate import FARTHEST, Estimate, constants, estimate
from grokmetrics.analysis._future.signals import (
    MIN_ROWS,
    TEST_SIGNALS,
    Signal,
    features,
    signals_in,
)
from grokmetrics.analysis._past.times import crossing
from grokmetrics.criterion import Criterion, Curve, is_current
from grokmetrics.history import History

LOOKS = np.array([1, 0.85])  # the moments that are looked at, as shares of the run so far

_LEAST_CHANCE = 0.25
_TOO_STRANGE = 4
_UNDER_WAY = 0.2  # progress on the test set


class Outlook(NamedTuple):
    """A run that can be judged: its `estimate` at the `LOOKS`, and the `evidence` as a clause.

    Attributes:
        standstill: Why it has no date whatever the estimate says, if it has none.
        blindness: Why the estimate's chance is not to be quoted, if it is not.
    """

    signals: dict[str, Signal]
    estimate: Estimate
    evidence: str
    standstill: str
    blindness: str

    @property
    def horizon(self) -> int:
        return FARTHEST * int(self.estimate.at[0])

    @property
    def chance(self) -> float:
        """Of generalizing by the horizon."""
        return float(self.estimate.chance_by(self.horizon)[0])

    @property
    def is_strange(self) -> bool:
        return not self.standstill and bool(self.estimate.strangeness[0] > _TOO_STRANGE)

    @property
    def has_a_date(self) -> bool:
        return not self.standstill and not self.is_strange and self.chance >= _LEAST_CHANCE


def outlook_of(
    history: History, criterion: Criterion, train: Curve | None, test: Curve
) -> Outlook | str:
    """The outlook or, as a clause, why there is none."""
    if not is_current(test.steps, history.last_step):
        return (
            f"the run is at step {history.last_step:,}, and {test.words} was last logged at step "
            f"{test.steps[-1]:,}"
        )
    if test.question:
        return test.question[0].lower() + test.question[1:].removesuffix(".")
    if not (signals := signals_in(history, criterion, train, test)):
        return f"it needs {MIN_ROWS} rows of {test.words}, spread over the run"
    at = test.steps[-1] * LOOKS
    found = estimate(features(signals, at), at, constants())
    blindness = gives_no_warning(test)
    if blindness and Signal(test.steps, test.progress).levels(at)[0, 0] >= _UNDER_WAY:
        blindness = ""
    standstill = _standstill(signals, train, test)
    return Outlook(signals, found, _evidence(signals, test), standstill, blindness)


def odds(chance: float) -> str:
    if chance < 0.05:
        return "under 5%"
    return "over 95%" if chance > 0.95 else f"about {round(20 * chance) / 20:.0%}"


def has_diverged(history: History) -> bool:
    for name in ("weight_norm", "train_loss"):
        finite = np.isfinite(history.series(name)[1] if name in history else [0.0])
        # NaN followed by numbers is a gap, as in rows that came through pandas.
        if not finite[-1] and (finite[:-1] >= finite[1:]).all():
            return True
    return False


def gives_no_warning(test: Curve) -> str:
    """Why flat outputs mean little, if they do. Sparse parity's progress shows in the weights."""
    if not test.is_accuracy or test.start <= 0.4:
        return ""
    return (
        f"{test.words} looks like that of two classes, where a run can generalize without warning"
    )


def _standstill(signals: dict[str, Signal], train: Curve | None, test: Curve) -> str:
    if train is not None and crossing(train, 1) is None and all(map(_has_stalled, (train, test))):
        level = train.show(train.values[-1])
        return f"it has never fitted its training set, and {train.words} has stalled at {level}"
    now = test.steps[-1:].astype(float)
    if all(np.ptp(signals[name].levels(now)) < 0.01 for name in signals.keys() & TEST_SIGNALS):
        return _evidence(signals, test)
    return ""


def _has_stalled(curve: Curve) -> bool:
    """Whether the last third of the run is no better than the one before."""
    third = curve.steps * 3 // max(curve.steps[-1] + 1, 1)
    earlier, later = curve.progress[third == 1], curve.progress[third == 2]
    return min(len(earlier), len(later)) > 1 and bool(np.median(later) - np.median(earlier) < 0.01)


def _evidence(signals: dict[str, Signal], test: Curve) -> str:
    """The course of the test score over the last third, and of the best other sign."""
    start = int(test.steps[test.steps <= max(2 * test.steps[-1] / 3, test.steps[0])][-1])

    def ends(curve: Curve | Signal) -> tuple[float, float]:
        return float(np.interp(start, curve.steps, curve.values)), float(curve.values[-1])

    clause = f"since step {start:,}, {test.words} has {_course(*map(test.show, ends(test)))}"
    if "margin" in signals and test.name != "test_margin_score":
        course = _course(*(f"{value:.2f}" for value in ends(signals["margin"])))
        return f"{clause}, and the margin score has {course}"
    if signals.keys() >= {"accuracy", "plain loss"}:
        before, after = ends(signals["plain loss"])
        change = after / before - 1
        moved = f"{'risen' if change > 0 else 'fallen'} by {abs(change):.0%}"
        return f"{clause}, and the test loss has {moved if abs(change) > 0.005 else 'not moved'}"
    return clause


def _course(before: str, after: str) -> str:
    return f"stayed at {after}" if before == after else f"gone from {before} to {after}"
