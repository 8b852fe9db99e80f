"""Runs whose scale, direction or gaps could lead to a false sentence."""

import math

import numpy as np
import pytest

import grokmetrics as gm

STEPS = np.arange(0, 10_001, 100)


def run(steps=STEPS, **curves):
    """Each curve is a list of corners (step, value)."""
    columns = {name: np.interp(steps, *zip(*each, strict=True)) for name, each in curves.items()}
    return gm.History(
        {"step": int(step), **{name: float(v[i]) for name, v in columns.items()}}
        for i, step in enumerate(steps)
    )


def test_a_fall_from_a_large_initialization_to_guessing_is_neither_fit_nor_generalization():
    curve = [(0, 225), (100, math.log(23))]
    times = gm.grokking_times(run(train_loss=curve, test_loss=curve))
    assert (times.memorized, times.generalized) == (None, None)
    assert "untrained" not in times.rule
    assert "0.35" in times.rule


@pytest.mark.parametrize("scale", [1e-3, 1, 1e4])
def test_equal_curves_have_no_delay_in_any_units(scale):
    curve = [(0, 300 * scale), (100, 4.6 * scale), (4000, 1e-6 * scale)]
    assert gm.grokking_times(run(train_loss=curve, test_loss=curve)).delay == 0


def test_a_negative_loss_must_fall_to_its_threshold():
    history = run(test_nll=[(0, -1), (10_000, -3)])
    times = gm.grokking_times(history, criterion=gm.Criterion(-2.5, test="test_nll"))
    assert (times.generalized, times.collapsed) == (7500, None)


def test_a_negative_loss_has_no_default_goal():
    assert gm.stopping_advice(run(test_loss=[(0, -1), (10_000, -0.2)])).verdict != "done"


@pytest.mark.parametrize("name", ["test_ce", "cross_entropy", "test_ppl", "val_bpb", "test_wer"])
def test_usual_names_of_losses_must_fall(name):
    history = run(**{name: [(0, 50), (10_000, 20)]})
    assert gm.grokking_times(history, criterion=gm.Criterion(1.5, test=name)).generalized is None


def test_a_name_that_only_contains_a_loss_word_must_rise():
    history, rule = run(terrain=[(0, 0), (10_000, 1)]), gm.Criterion(0.8, test="terrain")
    assert gm.grokking_times(history, criterion=rule).generalized == 8000


def test_an_unknown_direction_is_asked_for():
    history = run(distance=[(0, 50), (10_000, 0)])
    with pytest.raises(ValueError, match="Pass chance="):
        gm.grokking_times(history, criterion=gm.Criterion(5, test="distance"))
    rule = gm.Criterion(5, test="distance", chance=50)
    assert gm.grokking_times(history, criterion=rule).generalized == 9000


def test_a_fraction_is_refused_as_the_threshold_of_percentages():
    history = run(top1_acc=[(0, 2), (10_000, 99)])
    with pytest.raises(ValueError, match="95 for percent"):
        gm.grokking_times(history, criterion=gm.Criterion(0.95, test="top1_acc"))


def test_two_classes_are_recognized_after_a_lucky_first_reading():
    test = [(0, 0.62), (100, 0.5), (6000, 0.5), (7000, 1)]
    history = run(train_accuracy=[(0, 0.5), (300, 1)], test_accuracy=test)
    assert gm.find_events(history).of("cleanup")[0].start == 6500


def test_one_reading_on_the_way_up_is_no_plateau():
    history = run(
        [0, 200, 9000],
        train_accuracy=[(0, 0), (200, 0.6), (9000, 1)],
        test_accuracy=[(200, 0), (9000, 1)],
    )
    assert gm.grokking_times(history).memorized == 9000


def test_a_goal_that_is_met_but_not_sustained_is_not_called_missed():
    history = run([0, 100], train_accuracy=[(0, 0), (100, 1)], test_accuracy=[(0, 0), (100, 1)])
    text = str(gm.find_events(history, criterion=gm.Criterion(sustain=5)))
    assert "100%, but has not yet sustained 95%" in text


def instability(history):
    return gm.four_questions([history])[3].answer


def test_instability_is_unknown_where_the_loss_log_ends_early():
    test = [(4000, 0), (5000, 1)]
    rows = run(
        np.arange(0, 6000, 5),
        train_accuracy=[(0, 0), (100, 1)],
        test_accuracy=test,
        train_loss=[(0, 4), (100, 0.01)],
    )
    cut = ({n: v for n, v in r.items() if n != "train_loss" or r["step"] <= 325} for r in rows)
    assert (instability(rows), instability(gm.History(cut))) == ("no", "unknown")


def test_a_spike_above_a_high_floor_shows_in_the_accuracy():
    history = run(
        np.arange(0, 6000, 5),
        train_accuracy=[(0, 0), (100, 1), (2000, 1), (2010, 0.3), (2050, 1)],
        train_loss=[(0, 4), (100, 0.78), (2000, 0.78), (2010, 3.5), (2050, 0.78)],
        test_accuracy=[(4000, 0), (5000, 1)],
    )
    assert instability(history) == "yes"


@pytest.mark.parametrize("early", [[], [10]])
def test_runs_that_were_cut_off_at_once_give_no_upper_end(early):
    times = [gm.analysis.GrokkingTimes(1, step, None, 50) for step in [None] * 5 + early + [1000]]
    assert gm.summarize_times(times).high is None
