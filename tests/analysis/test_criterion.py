"""What counts as fitted and as generalized, and when it asks."""

import math

import numpy as np
import pytest
import torch
from helpers import FITTED, STEPS, accuracies, from_corners, history_of, made_up_run, said

import grokmetrics as gm


def test_a_fall_from_a_large_initialization_to_guessing_is_neither_fit_nor_generalization():
    curve = [(0, 225), (100, math.log(23))]
    times = gm.grokking_times(from_corners(train_loss=curve, test_loss=curve))
    assert (times.memorized, times.generalized) == (None, None)
    assert "untrained" not in times.rule
    assert "0.35" in times.rule


@pytest.mark.parametrize("scale", [1e-3, 1, 1e4])
def test_equal_curves_have_no_delay_in_any_units(scale):
    curve = [(0, 300 * scale), (100, 4.6 * scale), (4000, 1e-6 * scale)]
    assert gm.grokking_times(from_corners(train_loss=curve, test_loss=curve)).delay == 0


def test_a_negative_loss_must_fall_to_its_threshold():
    history = from_corners(test_nll=[(0, -1), (10_000, -3)])
    times = gm.grokking_times(history, criterion=gm.Criterion(-2.5, test="test_nll"))
    assert (times.generalized, times.collapsed) == (7500, None)


def test_a_negative_loss_has_no_default_goal():
    assert gm.stopping_advice(from_corners(test_loss=[(0, -1), (10_000, -0.2)])).verdict != "done"


@pytest.mark.parametrize("name", ["test_ce", "cross_entropy", "test_ppl", "val_bpb", "test_wer"])
def test_usual_names_of_losses_must_fall(name):
    history = from_corners(**{name: [(0, 50), (10_000, 20)]})
    assert gm.grokking_times(history, criterion=gm.Criterion(1.5, test=name)).generalized is None


def test_a_name_that_only_contains_a_loss_word_must_rise():
    history, rule = from_corners(terrain=[(0, 0), (10_000, 1)]), gm.Criterion(0.8, test="terrain")
    assert gm.grokking_times(history, criterion=rule).generalized == 8000


def test_an_unknown_direction_is_asked_for():
    history = from_corners(distance=[(0, 50), (10_000, 0)])
    with pytest.raises(ValueError, match="Pass chance="):
        gm.grokking_times(history, criterion=gm.Criterion(5, test="distance"))
    rule = gm.Criterion(5, test="distance", chance=50)
    assert gm.grokking_times(history, criterion=rule).generalized == 9000


def test_a_fraction_is_refused_as_the_threshold_of_percentages():
    history = from_corners(top1_acc=[(0, 2), (10_000, 99)])
    with pytest.raises(ValueError, match="95 for percent"):
        gm.grokking_times(history, criterion=gm.Criterion(0.95, test="top1_acc"))


@pytest.mark.slow
def test_a_fit_by_loss_needs_the_untrained_loss_or_asks_for_it():
    model, (inputs, labels) = gm.EmbeddingMLP(59), gm.modular_addition(59).train
    optimizer, tracker = torch.optim.AdamW(model.parameters(), weight_decay=1.0), gm.Tracker(model)
    for step in range(1, 501):
        optimizer.zero_grad()
        (loss := torch.nn.functional.cross_entropy(model(inputs), labels)).backward()
        optimizer.step()
        tracker.record(step, train_loss=loss)
    assert gm.evaluate(model, inputs, labels).accuracy == 1
    assert "counts as fitted is unknown" in said(tracker.history)
    assert "short of" not in said(tracker.history)
    assert "was fitted by step" in said(
        tracker.history, criterion=gm.Criterion(train_threshold=0.1)
    )
    assert "was fitted" in said(history_of(STEPS, train_loss=0.03 + 4 * np.exp(-STEPS / 100)))
    assert "was fitted" not in said(history_of(STEPS[1:], train_loss=3 - STEPS[1:] / 1e5))


def test_losses_alone_give_the_step_and_the_rule():
    test = np.exp(np.interp(STEPS, [0, 3000, 4000, 5000], np.log([36, 30, 1, 5e-7])))
    history = history_of(STEPS, train_loss=36 * np.exp(-STEPS / 30), test_loss=test)
    assert gm.grokking_times(history).generalized == 4100
    assert "Generalized means a test loss of 0.35" in said(history)


@pytest.mark.parametrize("first", [0, 100])
def test_the_fit_does_not_depend_on_the_losss_units(first):
    steps = np.arange(first, 2000, 10)
    ends = {
        gm.find_events(history_of(steps, train_loss=c * 0.99**steps)).of("memorization")[0][1:3]
        for c in (1e-3, 1, 1e4)
    }
    assert ends == {(first, first + 300)}


def test_a_criterion_of_ones_own_serves_every_analysis():
    rise = 1 / (1 + np.exp(-(STEPS - 5000) / 500))
    history = history_of(
        STEPS, fit_rmse=np.where(STEPS, 0.1, 9), rmse=9 - 8.8 * rise, rank=50 - STEPS / 200
    )
    own = gm.Criterion(0.5, test="rmse", train="fit_rmse", structure="rank")
    assert gm.grokking_times(history, criterion=own).delay == 6600
    assert gm.find_events(history, criterion=own).of("cleanup")[0].end == 6700
    assert gm.four_questions(history, criterion=own)[1].answer == "yes"
    assert gm.forecast(history.until(5000), criterion=own).step > 5000
    assert gm.stopping_advice(history, criterion=own).verdict == "done"
    assert gm.summarize_times(history, criterion=own).median == 6700
    assert "Generalized means a rmse of 0.5." in said(history, criterion=own)
    with pytest.raises(KeyError, match="'rmse'"):
        gm.grokking_times(history, criterion=gm.Criterion(0.5, test="rsme"))


@pytest.mark.parametrize("analyze", [gm.grokking_times, gm.stopping_advice, gm.find_events])
def test_percent_is_never_taken_for_a_fraction(analyze):
    with pytest.raises(ValueError, match="fractions"):
        analyze(accuracies([0, 1.7]))


@pytest.mark.parametrize("scale", [0.1, 10])
@pytest.mark.parametrize("initial_scale", [1, 30])
def test_a_regression_on_noise_never_generalizes(scale, initial_scale):
    inputs, noise = torch.randn(400, 4), scale * torch.randn(400)
    model = torch.nn.Linear(4, 1)
    model.weight.data *= initial_scale * scale
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    scores = {"test": lambda model: gm.evaluate(model, inputs[200:], noise[200:])}
    tracker = gm.Tracker(model, measures=scores, every=50)
    for step in range(501):
        optimizer.zero_grad()
        (loss := (model(inputs[:200])[:, 0] - noise[:200]).square().mean()).backward()
        tracker.record(step, train_loss=loss), optimizer.step()
    late = gm.History(row for row in tracker.history if row["step"])
    for history in (tracker.history, late):
        assert gm.grokking_times(history).generalized is None
        assert "5% of a constant prediction's" in said(history)


@pytest.mark.parametrize("level", [1e-6, 0.01, 3])
def test_a_loss_whose_untrained_value_is_unknown_is_asked_about(level):
    history = history_of(
        STEPS[1:], train_loss=level / 2, test_loss=level * (1 + 0.1 * np.sin(STEPS[1:]))
    )
    assert gm.grokking_times(history).generalized is None
    assert "what an untrained network gets is unknown" in said(history)
    rule = gm.Criterion(test="test_loss", chance=100 * level)
    assert gm.grokking_times(history, criterion=rule).generalized == 100


@pytest.mark.parametrize("threshold", [0.01, 0.5, 0.99])
def test_a_threshold_on_a_run_of_losses_is_used_or_refused(threshold):
    history = from_corners(test_loss=[(0, 4), (4000, 0)])
    for rule in (gm.Criterion(threshold), gm.Criterion(chance=threshold)):
        with pytest.raises(ValueError, match="only losses"):
            gm.grokking_times(history, criterion=rule)
    found = gm.grokking_times(history, criterion=gm.Criterion(threshold, test="test_loss"))
    assert found.generalized == 100 * math.ceil(40 - 10 * threshold)


@pytest.mark.parametrize("name", ["error_free_rate", "lossless_share", "loss_scale"])
def test_a_loss_word_inside_a_name_does_not_turn_a_rising_curve_over(name):
    history = from_corners(**{name: [(0, 0), (10_000, 1)]})
    assert gm.grokking_times(history, criterion=gm.Criterion(0.9, test=name)).generalized == 9000


def test_a_name_that_the_first_row_contradicts_is_asked_about():
    history = from_corners(neg_mean_squared_error=[(0, -10), (10_000, 0)])
    rule = {"threshold": -1, "test": "neg_mean_squared_error"}
    with pytest.raises(ValueError, match="lower_is_better"):
        gm.grokking_times(history, criterion=gm.Criterion(**rule))
    rising = gm.Criterion(**rule, lower_is_better=False)
    assert gm.grokking_times(history, criterion=rising).generalized == 9000


def until(history, name, last):
    return gm.History(
        {n: v for n, v in row.items() if n != name or row["step"] <= last} for row in history
    )


def test_a_training_column_that_ends_early_is_not_the_present():
    history = history_of(STEPS + 1, train_accuracy=0.0, full_train_acc=FITTED, test_accuracy=0.01)
    text = said(until(history, "train_accuracy", 1))
    assert "train accuracy ends at step 1" in text
    assert "train accuracy is 0%" not in text.lower()


def test_a_test_column_that_ends_early_gives_way_or_gets_no_forecast():
    history = made_up_run(4000)
    stale = until(history, "test_accuracy", 1000)
    assert "test loss" in gm.grokking_times(stale).rule
    stale = until(stale, "test_loss", 1000)
    assert "last logged at step 1,000" in gm.forecast(stale).reason
    assert gm.forecast(stale.until(1500)).step is None
    assert not gm.stopping_advice(stale, budget=20_000).stop
