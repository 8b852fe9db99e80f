"""What counts as fitted and as generalized."""

import math
import re
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from grokmetrics._support import checks
from grokmetrics.analysis._series import first_step, if_present
from grokmetrics.history import Floats, History, Steps

ACCURACY_GOAL = 0.95

_LOSS_SHARE = 0.05
_LARGEST_UNTRAINED = 7.0  # the cross-entropy of guessing among a thousand classes
_LOW_LOSS = 0.1
_LOW_CHANCE = 0.1
_LOSS_NAME = re.compile(
    "loss|error|perplexity|cross.?entropy|(err|mse|mae|nll|ppl|bpb|bpc|(?<![a-z])(ce|wer))(?![a-z])"
)


class Curve(NamedTuple):
    """One split's column, with the `start` from which it is measured and the `goal` to reach."""

    name: str
    steps: Steps
    values: Floats
    start: float
    goal: float
    best: float
    why: str = ""  # where a goal that the user did not set comes from

    @property
    def is_accuracy(self) -> bool:
        return self.best == 1

    @property
    def progress(self) -> Floats:
        """0 at chance, and 1 when perfect."""
        return (self.values - self.start) / ((self.best - self.start) or 1)

    @property
    def reached(self) -> np.ndarray:
        """Whether each value meets the goal, allowing for 0.95 having passed through float32."""
        slack = 1e-7 * abs(self.goal)
        falls = self.best < self.start
        return self.values <= self.goal + slack if falls else self.values >= self.goal - slack

    @property
    def is_halfway(self) -> np.ndarray:
        """Whether each value is halfway from chance to perfect."""
        return self.progress >= 0.5 - 1e-7

    @property
    def words(self) -> str:
        return self.name.replace("_", " ")

    @property
    def rule(self) -> str:
        """The goal in words, as in "95% test accuracy"."""
        if self.is_accuracy:
            return f"{self.goal * 100:.4g}% {self.words}"
        return f"a {self.words} of {self.goal:.3g}{self.why}"

    @property
    def shortfall(self) -> str:
        """Why a curve does not count as having met its goal, to stand before that goal."""
        return "but has not yet sustained" if self.reached.any() else "short of"

    def show(self, value: float) -> str:
        return f"{value:.1%}".replace(".0%", "%") if self.is_accuracy else f"{value:.3g}"


@dataclass(frozen=True)
class Criterion:
    """What fitted and generalized mean, for every analysis, plot and report.

    By default a split is judged by its accuracy, which must reach 95%. Without one it is judged by
    its loss, which must fall to 5% of an untrained network's. Progress is measured from chance.

    Attributes:
        threshold: The test column's goal. Without `test`, it is an accuracy.
        test: Your own column for the held-out score. One whose name says loss or error must fall
            to the threshold. Any other must rise to it, unless `chance` lies above it.
        train: The same for the training set.
        train_threshold: The training column's goal, if it differs from `threshold`.
        chance: The score of a network that knows nothing. By default it is the first row's, if the
            network was untrained then.
        sustain: The evaluations in a row that must meet a goal, or "end" for all that remain.
        structure: The column that measures internal structure. By default it is `wave_share`, or
            else `concentration`.

    Examples:
        >>> from grokmetrics import History, grokking_times
        >>> run = History({"step": s, "rmse": e} for s, e in [(0, 9), (50, 4), (90, 0.2)])
        >>> grokking_times(run, criterion=Criterion(0.5, test="rmse")).generalized
        90
    """

    threshold: float | None = None
    test: str | None = None
    train: str | None = None
    train_threshold: float | None = None
    chance: float | None = None
    sustain: int | Literal["end"] = 1
    structure: str | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None and self.test is None:
            checks.number("threshold", self.threshold, 0, 1, above=True)
        if self.sustain != "end":
            checks.integer('sustain, unless "end",', self.sustain, 1)

    def curves(self, history: History) -> tuple[Curve | None, Curve | None]:
        """The training and the test curve of a run, each None if nothing shows it."""
        train, test = self._column(history, "train"), self._column(history, "test")
        is_alike = train is None or self.test is None or _kind(train) == _kind(self.test)
        train_goal = self.train_threshold
        if train_goal is None and is_alike and (self.test or "accuracy" in str(train)):
            train_goal = self.threshold
        test_goal = self.threshold if self.test or "accuracy" in str(test) else None
        return (
            None if train is None else self._curve(history, train, train_goal, is_test=False),
            None if test is None else self._curve(history, test, test_goal, is_test=True),
        )

    def structure_in(self, history: History) -> str:
        """The name of the column that measures structure."""
        has_no_waves = "concentration" in history and "wave_share" not in history
        return self.structure or ("concentration" if has_no_waves else "wave_share")

    def _column(self, history: History, split: str) -> str | None:
        if (own := self.train if split == "train" else self.test) is not None:
            history.series(own)  # raises, with the names that there are
        names = [own] if own else [f"{split}_accuracy", f"{split}_loss"]
        if split == "train" and not own:
            names = names[::-1] if self.test and _kind(self.test) == "loss" else names
            names += ["loss"]
        elif not own:
            names += ["test_margin_score"]
        # A share of the untrained loss means nothing for one that has no floor at 0.
        usable = (n for n in names if n == own or _kind(n) != "loss" or not _is_signed(history, n))
        return next((name for name in usable if len(if_present(history, name)[0])), None)

    def _curve(self, history: History, name: str, goal: float | None, *, is_test: bool) -> Curve:
        steps, values = if_present(history, name)
        kind, chance = _kind(name), self.chance
        if chance is not None and kind != _kind(self.test or "accuracy"):
            chance = None
        if kind == "loss" and not _is_signed(history, name) and (goal is None or goal > 0):
            return _loss_curve(history, name, goal, chance, is_test=is_test)
        if kind == "accuracy" and values.max() <= 1 + 1e-6:
            start = _chance_accuracy(history, name) if chance is None else chance
            return Curve(name, steps, values, start, goal or ACCURACY_GOAL, 1)
        is_margin = name == "test_margin_score"
        if goal is None and is_margin:
            goal = margin_goal(self.threshold or ACCURACY_GOAL)
        if goal is None:
            raise ValueError(f'The criterion names "{name}" but no threshold. Give it one.')
        if kind == "accuracy" and goal <= 1:
            raise ValueError(
                f'threshold is {goal}, but "{name}" reaches {values.max():.3g}. Give the threshold '
                "in the column's own units, such as 95 for percent."
            )
        if kind == "score" and is_test and not is_margin and chance is None and values[0] >= goal:
            raise ValueError(
                f'threshold is {goal}, and "{name}" starts above it, at {values[0]:.3g}, so which '
                "way is better cannot be told. Pass chance=, an untrained network's value."
            )
        way = -1 if kind == "loss" or (chance is not None and chance > goal) else 1
        start = way * float(min(way * values[0], way * goal - 1e-6)) if chance is None else chance
        # Its goal is taken to lie as far toward perfect as an accuracy's does.
        best = start + (goal - start) / ACCURACY_GOAL + way * 1e-9
        return Curve(name, steps, values, start, goal, best)


def margin_goal(accuracy: float) -> float:
    """The margin score at this accuracy, if margins are normal."""
    return NormalDist().inv_cdf(min(accuracy, 0.999))


def _kind(name: str) -> str:
    if _LOSS_NAME.search(name.lower()):
        return "loss"
    return "accuracy" if "acc" in name.lower() else "score"


def _is_signed(history: History, name: str) -> bool:
    return bool((if_present(history, name)[1] < -1e-6).any())


def _starts_late(steps: Steps, run_length: int) -> bool:
    return bool(steps[0] > max(1, min(run_length / 1000, 50)))


def _chance_accuracy(history: History, name: str) -> float:
    """The first row's accuracy if untrained. Later, the test accuracy may still be at a coin's."""
    steps, values = if_present(history, name)
    test = if_present(history, "test_accuracy")[1] if name == "train_accuracy" else values
    first = float(test[0] if len(test) else values[0])
    settled = np.median(test[:5]) if len(test) and abs(first - 0.5) <= 0.2 else first
    if min(abs(first - 0.5), abs(settled - 0.5)) <= 0.06:
        return 0.5
    if first > 0.6 or first < _LOW_CHANCE:
        return 0.0
    return 0.0 if _starts_late(steps, history.steps[-1]) else first


def _loss_curve(
    history: History, name: str, goal: float | None, chance: float | None, *, is_test: bool
) -> Curve:
    steps, values = if_present(history, name)
    test = if_present(history, "test_loss")[1]
    is_late, start = _starts_late(steps, history.steps[-1]), float(values[0])
    if is_late and not is_test and len(test):
        start = max(start, float(test[0]))
    why = f", {_LOSS_SHARE:.0%} of an untrained network's"
    if chance is not None:
        start = chance
    elif start > _LARGEST_UNTRAINED and len(test):
        # Such a first loss may be a large initialization's, and 5% of it is still guessing.
        # Both splits take the same bar, or a delay would come from the bars alone.
        start = _LARGEST_UNTRAINED
        why = " (the default for a cross-entropy; for another loss, set a Criterion)"
    if goal is not None:
        return Curve(name, steps, values, max(start, 2 * goal), goal, 0)
    if is_late and first_step(steps, values <= _LOSS_SHARE * start) is None and start < math.log(2):
        # The untrained loss was never logged, and no classifier's is under log 2.
        return Curve(name, steps, values, math.log(2), _LOW_LOSS, 0)
    return Curve(name, steps, values, max(start, 1e-300), _LOSS_SHARE * start, 0, why)
