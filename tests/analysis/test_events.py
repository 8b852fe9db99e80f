"""Phases, spikes and falls."""

import numpy as np
import pytest
from helpers import FITTED, STEPS, accuracies, from_corners, history_of, made_up_run

import grokmetrics as gm
from grokmetrics.analysis.internal import headline


def phases(history):
    return {event.kind: (event.start, event.end) for event in gm.find_events(history).events}


def spans(history):
    return [(event.kind, event.start, event.end) for event in gm.find_events(history).events]


def spiky(every=1):
    steps = np.arange(5001)
    loss = 4 * np.exp(-steps / 30) + 1e-8
    loss[1210:1240], loss[1220], loss[4990:] = 3, 1e-7, 2
    return history_of(
        steps[::every], train_loss=loss[::every], weight_norm=80 + steps[::every] / 50
    )


def test_two_classes_are_recognized_after_a_lucky_first_reading():
    test = [(0, 0.62), (100, 0.5), (6000, 0.5), (7000, 1)]
    history = from_corners(train_accuracy=[(0, 0.5), (300, 1)], test_accuracy=test)
    assert gm.find_events(history).of("cleanup")[0].start == 6500


def test_a_goal_that_is_met_but_not_sustained_is_not_called_missed():
    history = from_corners(
        [0, 100], train_accuracy=[(0, 0), (100, 1)], test_accuracy=[(0, 0), (100, 1)]
    )
    text = str(gm.find_events(history, criterion=gm.Criterion(sustain=5)))
    assert "100%, but has not yet sustained 95%" in text


@pytest.mark.parametrize(
    "test", [0.505 + 0.015 * np.sin(STEPS), np.where(STEPS, 0.86, 0.1)], ids=["coin", "overfitting"]
)
def test_no_progress_is_no_cleanup(test):
    history = history_of(STEPS, train_accuracy=FITTED.clip(test[0]), test_accuracy=test)
    assert list(phases(history)) == ["memorization"]
    assert "no progress" in headline(history, gm.Criterion())


def test_phases_are_measured_from_chance():
    test = np.interp(STEPS, [0, 3200, 4200], [0.5, 0.55, 1])
    history = history_of(STEPS, train_accuracy=FITTED.clip(0.5), test_accuracy=test)
    assert phases(history)["cleanup"] == (3700, 4100)


def test_a_decline_is_no_cleanup():
    history = history_of(
        STEPS,
        train_accuracy=FITTED,
        test_accuracy=np.interp(STEPS, [3000, 7700, 10_000], [0, 0.85, 0.62]),
    )
    assert (phases(history)["cleanup"][1], phases(history)["decline"]) == (7700, (7700, None))


def test_phases():
    run = made_up_run(4000)
    assert spans(run) == [
        ("memorization", 0, 100),
        ("circuit formation", 100, 4000),
        ("cleanup", 4000, 5000),
    ]
    assert spans(run.until(3500))[1:] == [("circuit formation", 100, None)]
    assert spans(made_up_run()) == [("memorization", 0, 100)]
    assert spans(accuracies([0, 1], train=[0, 1])) == [("memorization", 0, 100)]


def test_slingshots_and_inflation():
    assert spans(spiky())[1:] == [
        ("norm inflation", 90, 4910),
        ("slingshot", 1210, 1240),
        ("slingshot", 4990, None),
    ]
    assert "coarse" not in str(gm.find_events(spiky()))
    assert "every 100 steps, too coarse" in str(gm.find_events(spiky(100)))


def test_the_jump_that_a_raised_decay_causes_is_no_slingshot():
    remedied = gm.History(
        row | {"decay_per_step": 1e-2 if row["step"] >= 1210 else 1e-5} for row in spiky()
    )
    assert [each.start for each in gm.find_events(remedied).of("slingshot")] == [4990]


def test_mini_batch_noise_is_no_slingshot():
    noise = 0.005 * np.random.default_rng(0).lognormal(size=5000)
    assert not gm.find_events(history_of(range(5000), train_loss=noise)).of("slingshot")


def test_ungrokking_is_a_lasting_fall_with_the_training_set_fitted():
    assert spans(accuracies([1, 1, 0.7, 0.2, 0.1])) == [("ungrokking", 100, 300)]
    assert not spans(accuracies([1, 0.1, 1]))
    assert not spans(accuracies([1, 0.1], train=[1, 0.1]))
