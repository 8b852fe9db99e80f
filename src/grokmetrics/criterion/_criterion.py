"""What counts as fitted and as generalized."""

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Literal

from grokmetrics._support import checks
from grokmetrics.criterion._curve import ACCURACY_GOAL, Curve
from grokmetrics.criterion._series import if_present, is_current
from grokmetrics.history import History, meaning, quantity

_LOSS_SHARE = 0.05
_LARGEST_UNTRAINED = 7.0  # the cross-entropy of guessing among a thousand classes


@dataclass(frozen=True)
class Criterion:
    """What fitted and generalized mean, for every analysis, plot, report and diagnosis.

    By default a split is judged by its accuracy, which must reach 95%. Without one it is judged by
    its loss, which must fall to 5% of a constant prediction's or, if that was not logged, of the
    untrained network's. Progress is measured from chance.

    Attributes:
        threshold: The test column's goal. Without `test`, it is an accuracy.
        test: Your own column for the held-out score.
        train: The same for the training set.
        train_threshold: The training column's goal, if it differs from `threshold`.
        chance: The score of a network that knows nothing. For an accuracy, it is by default the
            lowest that the test accuracy has been, and at most a half.
        sustain: The evaluations in a row that must meet a goal, or "end" for all that remain.
        structure: The column that measures internal structure. By default it is `wave_share`, or
            else `concentration`.
        lower_is_better: Which way your own columns must go, unless `chance` shows it. By default
            one falls if its name ends in a word such as loss or rmse, and otherwise rises. That is
            checked against its first row, which must be short of the goal.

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
    lower_is_better: bool | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None and self.test is None:
            checks.number("threshold", self.threshold, 0, 1, above=True)
        if self.sustain != "end":
            checks.integer('sustain, unless "end",', self.sustain, 1)

    def curves(self, history: History) -> tuple[Curve | None, Curve | None]:
        """The training and the test curve of a run, each None if nothing shows it."""
        test = self._test_curve(history)
        train = self._train_curve(history, test)
        # One that has not met its goal may have done so unseen, after its end or before its start.
        is_silent = (
            train is not None
            and not train.reached.any()
            and (train.question or not is_current(train.steps, history.last_step))
        )
        return None if is_silent else train, test

    def structure_in(self, history: History) -> str:
        """The name of the column that measures structure."""
        has_no_waves = "concentration" in history and "wave_share" not in history
        return self.structure or ("concentration" if has_no_waves else "wave_share")

    def _test_curve(self, history: History) -> Curve | None:
        name = _column(history, self.test, ["test_accuracy", "test_loss", "test_margin_score"])
        if name is None:
            return None
        if self.test is None and name == "test_margin_score":
            return self._curve(history, name, margin_goal(self.threshold or ACCURACY_GOAL), None)
        for argument, value in (("threshold", self.threshold), ("chance", self.chance)):
            if self.test is None and name == "test_loss" and value is not None:
                raise ValueError(
                    f"{argument} is {value}, an accuracy, but this run has only losses. For a "
                    f"loss, pass Criterion({argument}={value}, test='test_loss')."
                )
        return self._curve(history, name, self.threshold, self.chance)

    def _train_curve(self, history: History, test: Curve | None) -> Curve | None:
        usual = ["train_accuracy", "train_loss"]
        usual = usual[::-1] if self.test and quantity(self.test) == "loss" else usual
        if (name := _column(history, self.train, [*usual, "loss"])) is None:
            return None
        # The threshold and chance are the test column's, and hold for this one if it is alike.
        kind = quantity(name)
        is_alike = kind == quantity(self.test or "accuracy") or (kind is None and bool(self.test))
        goal = self.threshold if is_alike and self.train_threshold is None else self.train_threshold
        rule = self
        if is_alike and test is not None and self.test:
            rule = replace(self, lower_is_better=test.best < test.start)
        return rule._curve(history, name, goal, self.chance if is_alike else None)  # noqa: SLF001

    def _curve(
        self, history: History, name: str, goal: float | None, chance: float | None
    ) -> Curve:
        steps, values = if_present(history, name)
        if quantity(name) == "accuracy" and values.max() <= 1 + 1e-6:
            start = _lowest_accuracy(history, name) if chance is None else chance
            return Curve(
                name, steps, values, min(start, (goal or 1) - 1e-6), goal or ACCURACY_GOAL, 1
            )
        if goal is None and quantity(name) == "loss" and not _is_signed(history, name):
            return _share_of_untrained(history, name, chance)
        if goal is None:
            raise ValueError(f'The criterion names "{name}" but no threshold. Give it one.')
        if quantity(name) == "accuracy" and goal <= 1:
            raise ValueError(
                f'threshold is {goal}, but "{name}" reaches {values.max():.3g}. Give the threshold '
                "in the column's own units, such as 95 for percent."
            )
        way = -1 if self._falls(name, float(values[0]), goal, chance) else 1
        if way < 0 and goal > 0 and not _is_signed(history, name):
            start = _share_of_untrained(history, name, chance).start
            return Curve(name, steps, values, max(start, 2 * goal), goal, 0)
        start = way * float(min(way * values[0], way * goal - 1e-6)) if chance is None else chance
        # Its goal is taken to lie as far toward perfect as an accuracy's does.
        best = start + (goal - start) / ACCURACY_GOAL + way * 1e-9
        return Curve(name, steps, values, start, goal, best)

    def _falls(self, name: str, first: float, goal: float, chance: float | None) -> bool:
        """Whether a column must fall to its goal."""
        if self.lower_is_better is not None and name in (self.test, self.train):
            return self.lower_is_better
        falls = quantity(name) == "loss"
        if meaning(name) is not None:
            return falls
        if chance is not None:
            return chance > goal
        if falls != (first > goal):
            raise ValueError(
                f'threshold is {goal}, and "{name}" starts {"below" if falls else "above"} it, at '
                f"{first:.3g}, so which way is better cannot be told. Pass chance=, an untrained "
                "network's value, or lower_is_better=."
            )
        return falls


def criterion_of(
    criterion: Criterion | None,
    threshold: float | None = None,
    sustain: int | Literal["end"] | None = None,
) -> Criterion:
    """The criterion that the short arguments stand for."""
    if not isinstance(criterion, Criterion | None):
        raise TypeError(f"criterion is {criterion!r}. Pass a Criterion, such as Criterion(0.9).")
    criterion = criterion or Criterion()
    criterion = criterion if threshold is None else replace(criterion, threshold=threshold)
    return criterion if sustain is None else replace(criterion, sustain=sustain)


def margin_goal(accuracy: float) -> float:
    """The margin score at this accuracy, if margins are normal."""
    return NormalDist().inv_cdf(min(accuracy, 0.999))


def _column(history: History, own: str | None, usual: list[str]) -> str | None:
    """The user's `own`, or the first of the `usual` that is still being logged, or ever was."""
    if own is not None:
        history.series(own)  # raises, with the names that there are
        return own if len(if_present(history, own)[0]) else None
    ended = None
    for name in usual:
        steps = if_present(history, name)[0]
        # A share of the untrained loss means nothing for one that has no floor at 0.
        if len(steps) and not (quantity(name) == "loss" and _is_signed(history, name)):
            if is_current(steps, history.last_step) or steps[-1] > history.last_step / 2:
                return name
            ended = ended or name
    return ended


def _is_signed(history: History, name: str) -> bool:
    return bool((if_present(history, name)[1] < -1e-6).any())


def _lowest_accuracy(history: History, name: str) -> float:
    """To the nearest percent. A network that has fitted is still at chance on the test set."""
    is_shown_by_test = name == "train_accuracy" and len(if_present(history, "test_accuracy")[0])
    values = if_present(history, "test_accuracy" if is_shown_by_test else name)[1]
    return min(round(float(values.min()), 2), 0.5)


def _share_of_untrained(history: History, name: str, chance: float | None) -> Curve:
    """A loss, whose goal is a share of what a network gets that knows nothing."""
    steps, values = if_present(history, name)
    test, is_standard = if_present(history, "test_loss")[1], meaning(name) is not None
    constant = if_present(history, "test_chance_loss")[1] if is_standard else values[:0]
    start, whose, question = float(values[0]), "an untrained network's", ""
    if chance is not None:
        start, whose = chance, "chance"
    elif len(constant):
        start, whose = float(constant[-1]), "a constant prediction's"
    elif steps[0] > 1:
        start = max(start, *test[:1]) if is_standard and len(test) else start
        whose = "the first that was logged"
        question = (
            f"Its {name.replace('_', ' ')} starts at step {steps[0]:,}, so what an untrained "
            "network gets is unknown. Give a Criterion that column, and its threshold or chance."
        )
    why = f", {_LOSS_SHARE:.0%} of {whose}"
    if chance is None and not len(constant) and start > _LARGEST_UNTRAINED and len(test):
        # Such a first loss may be a large initialization's, and 5% of it is still guessing.
        # Both splits take the same bar, or a delay would come from the bars alone.
        start, question = _LARGEST_UNTRAINED, ""
        why = " (the default for a cross-entropy; for another loss, set a Criterion)"
    return Curve(name, steps, values, max(start, 1e-300), _LOSS_SHARE * start, 0, why, question)
