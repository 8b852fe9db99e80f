"""Whether a run is worth continuing."""

from typing import Literal, NamedTuple

import numpy as np

from grokmetrics._support import checks
from grokmetrics.analysis._future.estimate import constants
from grokmetrics.analysis._future.forecast import STRANGE
from grokmetrics.analysis._future.outlook import (
    Outlook,
    gives_no_warning,
    has_diverged,
    odds,
    outlook_of,
)
from grokmetrics.analysis._future.signals import Signal
from grokmetrics.analysis._past.times import times_in
from grokmetrics.criterion import Criterion, Curve, criterion_of, if_present, is_current
from grokmetrics.history import Floats, History, Steps

Verdict = Literal[
    "keep going", "too early", "done", "hopeless", "diverged", "collapsed", "budget spent"
]

WAIT = 0.05  # the share of the budget that passes before any run is called hopeless
GRACE = 1.25  # times the budget, so that a run which would just make it is not lost
_OPEN_BUDGET = 50_000
_LONG_WAIT = 10_000  # further steps, which are several times what a search for a remedy takes
_REMEDY = (
    " find_remedy(model, optimizer, task) searches for a change that would make it generalize."
)
_OPENINGS = {
    "too early": "Too early to tell",
    "keep going": "Keep going",
    "done": "Done",
    "hopeless": "Stop, it is hopeless",
    "diverged": "Stop, it has diverged",
    "collapsed": "Stop, it has collapsed",
    "budget spent": "Stop, the budget is spent",
}


class Advice(NamedTuple):
    """Whether to stop. It prints as its reason.

    Attributes:
        stop: True if more steps are not worth paying for.
        reason: Why, in a sentence.
        verdict: "keep going" or "too early" to go on; "done", "hopeless", "diverged",
            "collapsed" or "budget spent" to stop.
    """

    stop: bool
    reason: str
    verdict: Verdict

    def __str__(self) -> str:
        return self.reason


def stopping_advice(
    history: History, *, budget: int | None = None, criterion: Criterion | None = None
) -> Advice:
    """Keep going, or stop because the run is done or hopeless.

    A run is hopeless when the estimate behind `forecast` leaves it almost no chance of generalizing
    within the budget and a quarter more. That must hold now and 15% of the run ago, so that no
    single reading decides. It never holds in the first 5% of the budget, with two classes, or while
    the test score is climbing or near its goal. A run in which nothing moves at all is hopeless
    too, even without test data. A run is done once it has generalized and leveled off.

    Args:
        history: The rows so far, with any of the standard columns.
        budget: The last step that you would pay for. None stands for 50,000 steps or five times
            the run so far, whichever is more. For a run that was given up, it is its own budget.
        criterion: What generalized means.

    Returns:
        The `Advice`.

    Examples:
        >>> flat = History({"step": 100 * i, "wave_share": 0.2, "test_loss": 9} for i in range(30))
        >>> stopping_advice(flat.until(400), budget=10_000).reason
        'Too early to tell: wait until step 500.'
        >>> stopping_advice(flat, budget=10_000).verdict
        'hopeless'
    """
    criterion = criterion_of(criterion)
    train, test = criterion.curves(history)
    if budget is not None:
        checks.integer("budget", budget, 1)
    elif history.ending is not None and history.ending.is_given_up:
        budget = history.ending.budget
    if not history:
        return _advice("too early", "there are no rows yet")
    now = history.row(-1)["step"]
    if has_diverged(history):
        return _advice("diverged", f"the run is not finite at step {now:,}")
    is_spent = budget is not None and now >= budget
    times = times_in(train, test, criterion.sustain)
    fallen = test if test is not None and test.reached.any() else train
    if times.collapsed is not None and fallen is not None:
        return _after_collapsing(fallen, times.collapsed, is_spent)
    if test is not None and times.generalized is not None:
        return _after_generalizing(test, times.generalized, now, is_spent)
    if is_spent:
        return _advice("budget spent", f"all {budget:,} steps are used", is_slow=test is not None)
    outlook = None if test is None else outlook_of(history, criterion, train, test)
    if isinstance(outlook, str):
        return _advice("too early", outlook)
    wait, horizon = round(WAIT * (budget or _OPEN_BUDGET)), budget or max(_OPEN_BUDGET, 5 * now)
    has_a_date = outlook is not None and outlook.has_a_date
    if now < wait and not has_a_date:
        return _advice("too early", f"wait until step {wait:,}")
    if outlook and outlook.is_strange:
        return _advice("keep going", f"{STRANGE}; {outlook.evidence}")
    if not has_a_date and _is_frozen(history, criterion, now / (budget or _OPEN_BUDGET), horizon):
        return _advice("hopeless", f"nothing improves fast enough to matter by step {horizon:,}")
    if outlook is None or test is None:
        return _advice("too early", "it takes a test_accuracy or test_loss column")
    return _by_chance(outlook, test, horizon, may_stop=now >= wait)


def is_promising(test: Curve, at: Floats) -> np.ndarray:
    """At each step: whether the test score is climbing, or lately stood near its goal."""
    levels = Signal(test.steps, test.progress).levels(at)
    is_climbing = levels[:, :2].mean(1) - levels[:, 3] >= 0.02
    return np.asarray(is_climbing | (levels[:, :4].max(1) >= 0.75 * test.goal_progress))


def _by_chance(outlook: Outlook, test: Curve, horizon: int, *, may_stop: bool) -> Advice:
    estimate, by_then = outlook.estimate, f"of generalizing by step {horizon:,}"
    bar = float(constants()["hopeless"])
    is_unlikely = may_stop and estimate.chance_by(GRACE * horizon).max() < bar
    if is_unlikely and (why := gives_no_warning(test)):
        return _advice("keep going", f"{why}; {outlook.evidence}", is_slow=True)
    if is_unlikely and not is_promising(test, estimate.at[:1])[0]:
        chance = f"under a {np.ceil(100 * bar):.0f}% chance {by_then}"
        return _advice("hopeless", f"it has {chance}; {outlook.evidence}")
    if outlook.standstill:
        return _advice(
            "keep going", f"it may yet start to move; {outlook.standstill}", is_slow=True
        )
    chance = estimate.chance_by(horizon)[0]
    doubt = ", which is not sure enough to stop on" * bool(chance < 0.05)
    why = outlook.blindness or f"its chance {by_then} is {odds(chance)}{doubt}"
    is_slow = may_stop and (chance < 0.5 or estimate.quantile(0.5)[0] > estimate.at[0] + _LONG_WAIT)
    return _advice("keep going", f"{why}; {outlook.evidence}", is_slow=bool(is_slow))


def _advice(verdict: Verdict, why: str, *, is_slow: bool = False) -> Advice:
    stop = verdict not in ("keep going", "too early")
    pointer = _REMEDY if verdict == "hopeless" or is_slow else ""
    return Advice(stop, f"{_OPENINGS[verdict]}: {why}.{pointer}", verdict)


def _after_collapsing(curve: Curve, step: int, is_spent: bool) -> Advice:
    """It is given up once it has been down for a fifth of the run, with no sign of recovering."""
    state = f"{curve.words} fell at step {step:,}, and is now {curve.show(curve.values[-1])}"
    since = curve.progress[curve.steps >= step]
    has_lasted = len(since) >= 3 and step <= 0.8 * curve.steps[-1]
    if is_spent or (has_lasted and since[-1] - since.min() < 0.05):
        return _advice("collapsed", state)
    return _advice("keep going", f"it has collapsed, and may yet recover; {state}")


def _after_generalizing(test: Curve, step: int, now: int, is_spent: bool) -> Advice:
    state = f"it generalized at step {step:,}, and {test.words} is now {test.show(test.values[-1])}"
    if not is_current(test.steps, now):
        state = f"it generalized at step {step:,}"
    recent = test.steps >= min(0.9 * test.steps[-1], test.steps[-2:][0])
    progress = test.progress[recent]
    has_leveled = test.reached[recent][-2:].all() and progress[-1] - progress[0] < 0.002
    is_perfect = test.reached[-1] and progress[-1] >= 0.99 - 1e-7
    return _advice("done" if is_spent or has_leveled or is_perfect else "keep going", state)


def _is_frozen(history: History, criterion: Criterion, spent: float, horizon: int) -> bool:
    """Whether no column would change by 2% within the budget."""
    inside = ("weight_norm", criterion.structure_in(history), "test_margin_score")
    scores = (criterion.test, criterion.train, "test_loss", "test_accuracy", "train_accuracy")
    series = {name: if_present(history, name) for name in (*inside, *filter(None, scores))}
    logged = {name: each for name, each in series.items() if len(each[0])}
    if not all(is_current(steps, history.last_step) for steps, _ in logged.values()):
        return False
    sees_inside = not logged.keys().isdisjoint(inside)
    if logged.keys() <= {"train_accuracy"} or spent < (0.08 if sees_inside else 0.5):
        return False
    return all(_is_flat(*each, horizon) for each in logged.values())


def _is_flat(steps: Steps, values: Floats, horizon: int) -> bool:
    start = 2 * steps[-1] / 3
    if len(steps) < 2 or steps[-2] < steps[-1] / 2 or steps[0] > start:
        return False
    recent = np.interp(np.linspace(start, steps[-1], 16), steps, values)
    change = np.ptp(recent) * max((horizon - steps[-1]) / (steps[-1] - start), 1)
    return bool(change <= 0.02 * max(abs(recent[-1]), 0.1))
