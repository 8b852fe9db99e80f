"""A run's outcome in a sentence or two."""

import numpy as np

from grokmetrics._support import checks
from grokmetrics.analysis._past.events import how_to_show_the_fit
from grokmetrics.analysis._past.times import GrokkingTimes, rise_since, times_in
from grokmetrics.criterion import ACCURACY_GOAL, Criterion, Curve
from grokmetrics.history import History


def headline(history: History, criterion: Criterion, *, has_a_date: bool = False) -> str:
    """Beside a forecast's date it does not speak of a standstill, which other signs have belied."""
    train, test = criterion.curves(history)
    times = times_in(train, test, criterion.sustain)
    if test is None:
        fitted = "" if times.memorized is None else f", and was fitted by step {times.memorized:,}"
        ending = " ".join(filter(None, [f"{fitted}.", _collapse(train, times)]))
        return (
            f"Ran to step {history.steps[-1]:,}{ending} Whether it generalized cannot be told "
            f"from {checks.listing(history.columns, 12)}. Log test_accuracy or test_loss, or name "
            "your held-out column with columns= or --column."
        )
    if times.generalized is None:
        collapse = "" if test.reached.any() else _collapse(train, times)
        sentences = [_short_of_it(test, times, has_a_date), collapse, test.question]
    else:
        sentences = [_timing(history, test, times), _afterwards(test, times), _rule(test)]
    return " ".join(filter(None, sentences))


def _collapse(train: Curve | None, times: GrokkingTimes) -> str:
    if train is None or times.collapsed is None:
        return ""
    last = train.show(train.values[-1])
    return f"It collapsed at step {times.collapsed:,}, and {train.words} ends at {last}."


def _timing(history: History, test: Curve, times: GrokkingTimes) -> str:
    fitted, done, delay = times.memorized, times.generalized, times.delay
    if done == test.steps[0] > 0:
        return f"Generalized by step {done:,}, its first row, so a delay cannot be told."
    if not times.has_training_score:
        return f"Generalized at step {done:,}. {how_to_show_the_fit(history)}"
    if delay is None:
        return f"Generalized at step {done:,}, though its training score never met the threshold."
    if delay <= 0:
        return f"Generalized by step {done:,}, with no delay that its rows can show."
    if times.starts_fitted:
        return (
            f"Memorized by step {fitted:,}, its first row, and generalized at step {done:,}. The "
            f"delay is unknown, and at least {delay:,} steps."
        )
    return (
        f"Memorized by step {fitted:,} and generalized at step {done:,}, a delay of {delay:,} "
        "steps."
    )


def _afterwards(test: Curve, times: GrokkingTimes) -> str:
    last = test.show(test.values[-1])
    if times.collapsed is not None:
        return f"It collapsed at step {times.collapsed:,}, and {test.words} ends at {last}."
    if times.dips:
        dips = "a dip" if times.dips == 1 else f"{times.dips} dips"
        return f"It had {dips} afterward, and {test.words} ends at {last}."
    return "" if test.reached[-1] else f"Its {test.words} ends at {last}."


def _short_of_it(test: Curve, times: GrokkingTimes, has_a_date: bool) -> str:
    fitted, end, last = times.memorized, times.last_step, test.show(test.values[-1])
    short = f"{test.shortfall} {test.show(test.goal) if test.is_accuracy else test.rule}"
    opening = f"Memorized by step {fitted:,}. " if fitted is not None else ""
    if fitted is None and times.has_training_score:
        opening = "The training score has not held its threshold. "
    before = test.show(float(np.interp(fitted or test.steps[0], test.steps, test.values)))
    if times.has_risen:
        rise = "a delayed rise" if fitted is not None else "a rise"
        return (
            f"{opening}By step {end:,}, {test.words} went from {before} to {last}: {rise}, {short}."
        )
    best = int(test.progress.argmax())
    if test.progress[best] - max(test.progress[-1], 0) >= 0.1 and best > 0:
        peak = f"{test.show(test.values[best])} at step {test.steps[best]:,}"
        return (
            f"{opening}Its {test.words} was best at {peak}, and is {last} at step {end:,}, {short}."
        )
    is_flat = fitted is not None and fitted < end and rise_since(test, fitted) < 0.05
    since = ", with no progress in it since the fit" if is_flat and not has_a_date else ""
    return f"{opening}At step {end:,}, {test.words} is {last}, {short}{since}."


def _rule(test: Curve) -> str:
    is_usual = test.name == "test_accuracy" and test.goal == ACCURACY_GOAL
    return "" if is_usual else f"Generalized means {test.rule}."
