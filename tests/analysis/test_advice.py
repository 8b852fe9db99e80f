"""Whether to keep going."""

import numpy as np
import pytest
from helpers import FITTED, STEPS, from_corners, history_of, made_up_run

import grokmetrics as gm


def first_stop(history, budget=10_000):
    return next(
        (s for s in history.steps if gm.stopping_advice(history.until(s), budget=budget).stop), None
    )


EARLY = np.arange(0, 3001, 100)


def test_a_run_that_generalized_past_the_budget_is_done():
    assert gm.stopping_advice(made_up_run(25_000, steps=60_000), budget=20_000).verdict == "done"


@pytest.mark.slow
@pytest.mark.parametrize("every", [10, 100, 500])
def test_advice_holds_for_any_interval(every):
    assert 500 <= first_stop(made_up_run(every=every)) <= max(1000, 4 * every)  # five rows
    grokking = made_up_run(6000, every=every)
    assert first_stop(grokking) >= gm.grokking_times(grokking).generalized


@pytest.mark.parametrize(
    ("columns", "verdict"),
    [
        ({"weight_norm": 90 - EARLY / 200}, "too early"),
        ({"weight_norm": 90, "train_accuracy": EARLY / 9000}, "too early"),
        ({"weight_norm": 90}, "hopeless"),
        ({"train_loss": 1}, "too early"),
        ({"test_accuracy": EARLY / 4000}, "keep going"),
        ({"test_accuracy": 0.95 + EARLY / 1e5}, "keep going"),
        ({"test_accuracy": 0.97}, "done"),
        ({"weight_norm": np.nan}, "diverged"),
        ({"weight_norm": np.where(EARLY % 200, 90 - EARLY / 200, np.nan)}, "too early"),
        ({"weight_norm": 90, "test_loss": np.where(EARLY % 3000, np.nan, 9)}, "too early"),
    ],
)
def test_advice_uses_the_columns_that_are_there(columns, verdict):
    advice = gm.stopping_advice(history_of(EARLY, **columns), budget=10_000)
    assert (advice.verdict, advice.stop) == (verdict, verdict in ("done", "hopeless", "diverged"))


def test_advice_at_either_end():
    assert "Too early" in gm.stopping_advice(gm.History()).reason
    assert "spent" in gm.stopping_advice(made_up_run(9000), budget=10_000).reason


@pytest.mark.parametrize("budget", [10_000, 100_000, None])
def test_a_run_that_generalized_and_collapsed_is_not_done(budget):
    test = np.where((STEPS >= 600) & (STEPS < 1200), 1, 0.02)
    advice = gm.stopping_advice(
        history_of(STEPS, train_accuracy=FITTED, test_accuracy=test), budget=budget
    )
    assert (advice.verdict, advice.stop) == ("collapsed", True)
    assert "step 1,200" in advice.reason


def test_a_run_that_is_recovering_from_a_collapse_goes_on():
    history = from_corners(test_accuracy=[(500, 0), (600, 1), (1200, 1), (1300, 0), (10_000, 0.4)])
    assert not gm.stopping_advice(history, budget=30_000).stop


@pytest.mark.parametrize(("start", "end"), [(0.02, 0.12), (0.3, 0.4), (0.72, 0.76)])
def test_a_run_that_is_climbing_is_never_hopeless(start, end):
    accuracy = np.interp(STEPS, [0, 100, 10_000], [0, start, end])
    history = history_of(STEPS, train_accuracy=FITTED, test_accuracy=accuracy, weight_norm=50)
    for step in (6000, 8000, 9900):
        assert gm.stopping_advice(history.until(step), budget=10_000).verdict == "keep going"


@pytest.mark.parametrize("level", [0.01, 0.3, 0.5])
def test_noise_in_the_accuracy_stops_no_plateau(level):
    steps = np.arange(0, 7001, 250)
    for noise in np.random.default_rng(0).normal(0, 0.01, (7, len(steps))):
        accuracy = (level * (steps > 0) + noise).clip(0)
        history = history_of(steps, train_accuracy=1.0 * (steps > 0), test_accuracy=accuracy)
        assert first_stop(history) is None
