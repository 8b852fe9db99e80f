"""When a run fitted, generalized and collapsed, and its headline."""

import numpy as np
import pytest
from helpers import FITTED, STEPS, accuracies, from_corners, history_of, said

import grokmetrics as gm


def test_one_reading_on_the_way_up_is_no_plateau():
    history = from_corners(
        [0, 200, 9000],
        train_accuracy=[(0, 0), (200, 0.6), (9000, 1)],
        test_accuracy=[(200, 0), (9000, 1)],
    )
    assert gm.grokking_times(history).memorized == 9000


@pytest.mark.parametrize("test", [[0, 1, 0.3, 1, 1], [0, 1, 0.3, 0.2, 1, 0.3]])
def test_a_dip_is_no_collapse(test):
    history = history_of(range(len(test)), train_accuracy=1, test_accuracy=test)
    assert gm.grokking_times(history).status == "generalized"
    assert "dip" in said(history)


def test_a_delayed_rise_short_of_the_threshold():
    history = history_of(
        STEPS, train_accuracy=FITTED, test_accuracy=np.interp(STEPS, [6000, 9000], [0.14, 0.57])
    )
    assert gm.grokking_times(history).status == "partly generalized"
    assert "from 14% to 57%: a delayed rise, short of 95%" in said(history)


@pytest.mark.parametrize("later", [0.9, 0.96])
def test_label_noise_hides_no_delay(later):
    train = np.where(STEPS >= 8000, later, 0.9 * FITTED)
    history = history_of(STEPS, train_accuracy=train, test_accuracy=(STEPS >= 8000) * 1.0)
    assert "a delay of 7,900 steps" in said(history)


def test_a_log_that_starts_fitted_only_bounds_the_delay():
    history = history_of([5000, 6000], train_accuracy=1, test_accuracy=[0.1, 1])
    assert "unknown, and at least 1,000 steps" in said(history)


def test_a_test_accuracy_alone_gives_the_rise_and_the_fall(tmp_path):
    history_of(STEPS, val_acc=np.where((STEPS >= 5900) & (STEPS < 8000), 1, 0.02)).save(
        tmp_path / "a.csv"
    )
    text = said(gm.History.load(tmp_path / "a.csv"))
    assert "Generalized at step 5,900" in text
    assert "collapsed at step 8,000" in text


@pytest.mark.parametrize(
    ("sustain", "step"), [(1, 100), (2, 300), (3, 600), ("end", 600), (4, None)]
)
def test_first_and_sustained_crossings(sustain, step):
    history = accuracies([0, 1, 0.9, 1, 1, 0.9, 1, np.float32(0.95), 1])
    assert gm.grokking_times(history, sustain=sustain).generalized == step


@pytest.mark.parametrize(
    ("history", "expected", "status"),
    [
        (accuracies([0, 0], train=0.5), (None, None, None, None), "never memorized"),
        (accuracies([0, 0.2]), (0, None, None, None), "not generalized yet"),
        (accuracies([0, np.nan, 1, 0.8], train=[0, 1, 1, 1]), (100, 200, 100, None), "generalized"),
        (accuracies([0, 1, 0.1]), (0, 100, 100, 200), "collapsed"),
    ],
)
def test_outcomes(history, expected, status):
    times = gm.grokking_times(history)
    assert (times.memorized, times.generalized, times.delay, times.collapsed) == expected
    assert times.status == status


@pytest.mark.parametrize("column", ["train_accuracy", "train_loss"])
def test_a_lasting_loss_of_the_fit_is_a_collapse_with_its_step(column):
    fit = np.where(STEPS < 5000, FITTED, 0.01)
    train = {"train_accuracy": fit, "train_loss": 4.001 - 4 * fit}[column]
    history = history_of(STEPS, **{column: train}, test_accuracy=0.01)
    times, advice = gm.grokking_times(history), gm.stopping_advice(history, budget=50_000)
    assert (times.collapsed, times.status, advice.verdict) == (5000, "collapsed", "collapsed")
    assert "It collapsed at step 5,000" in gm.Report(history).summary
    assert gm.find_events(history).of("collapse")[0].start == 5000
    assert gm.forecast(history).step is None
    assert gm.grokking_times(history.until(5000)).collapsed is None  # it may be a slingshot
    assert not gm.stopping_advice(history.until(5500), budget=50_000).stop
