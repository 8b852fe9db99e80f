"""Runs of which a false sentence was once said."""

import numpy as np
import pytest
import torch
from helpers import history_of, made_up_run

import grokmetrics as gm
from grokmetrics.analysis import GrokkingTimes

STEPS = np.arange(0, 10_001, 100)
FITTED = np.where(STEPS >= 100, 1.0, 0)


def said(history, **options):
    return " ".join(gm.Report(history, **options).findings["run"])


def phases(history):
    return {event.kind: (event.start, event.end) for event in gm.find_events(history).events}


def test_the_readmes_loop_is_fitted():
    model, (inputs, labels) = gm.EmbeddingMLP(59), gm.modular_addition(59).train
    optimizer, tracker = torch.optim.AdamW(model.parameters(), weight_decay=1.0), gm.Tracker(model)
    for step in range(1, 501):
        optimizer.zero_grad()
        (loss := torch.nn.functional.cross_entropy(model(inputs), labels)).backward()
        optimizer.step()
        tracker.record(step, train_loss=loss)
    assert gm.evaluate(model, inputs, labels).accuracy == 1
    assert "was fitted by step" in said(tracker.history)
    assert "was fitted" in said(history_of(STEPS, train_loss=0.03 + 4 * np.exp(-STEPS / 100)))
    assert "was fitted" not in said(history_of(STEPS[1:], train_loss=3 - STEPS[1:] / 1e5))


@pytest.mark.parametrize("test", [[0, 1, 0.3, 1, 1], [0, 1, 0.3, 0.2, 1, 0.3]])
def test_a_dip_is_no_collapse(test):
    history = history_of(range(len(test)), train_accuracy=1, test_accuracy=test)
    assert gm.grokking_times(history).status == "generalized"
    assert "dip" in said(history)


@pytest.mark.parametrize(
    "test", [0.505 + 0.015 * np.sin(STEPS), np.where(STEPS, 0.86, 0.1)], ids=["coin", "overfitting"]
)
def test_no_progress_is_no_cleanup(test):
    history = history_of(STEPS, train_accuracy=FITTED.clip(test[0]), test_accuracy=test)
    assert list(phases(history)) == ["memorization"]
    assert "no progress" in said(history)


def test_phases_are_measured_from_chance():
    test = np.interp(STEPS, [0, 3200, 4200], [0.5, 0.55, 1])
    history = history_of(STEPS, train_accuracy=FITTED.clip(0.5), test_accuracy=test)
    assert phases(history)["cleanup"] == (3700, 4100)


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


def test_losses_alone_give_the_step_and_the_rule():
    test = np.exp(np.interp(STEPS, [0, 3000, 4000, 5000], np.log([36, 30, 1, 5e-7])))
    history = history_of(STEPS, train_loss=36 * np.exp(-STEPS / 30), test_loss=test)
    assert gm.grokking_times(history).generalized == 4100
    assert "Generalized means a test loss of 0.35" in said(history)


@pytest.mark.parametrize("first", [0, 100])
def test_the_fit_does_not_depend_on_the_losss_units(first):
    steps = np.arange(first, 2000, 10)
    ends = {
        phases(history_of(steps, train_loss=c * 0.99**steps))["memorization"]
        for c in (1e-3, 1, 1e4)
    }
    assert ends == {(first, first + 300)}


@pytest.mark.parametrize("column", ["train_loss", "train_accuracy"])
def test_modest_spikes_are_instability(column):
    steps = np.arange(0, 5001, 10)
    is_spike = (steps % 500 == 0) & (steps <= 2500)
    train = {
        "train_loss": np.where(is_spike, 2.6, 0.034),
        "train_accuracy": np.where(is_spike, 0.34, 1),
    }
    history = history_of(steps, **{column: train[column]}, test_accuracy=(steps >= 4000) * 1.0)
    assert len(gm.find_events(history).of("slingshot")) == 5
    assert gm.four_questions(history)[3].answer == "yes"


def test_a_decline_is_no_cleanup():
    history = history_of(
        STEPS,
        train_accuracy=FITTED,
        test_accuracy=np.interp(STEPS, [3000, 7700, 10_000], [0, 0.85, 0.62]),
    )
    assert (phases(history)["cleanup"][1], phases(history)["decline"]) == (7700, (7700, None))


@pytest.mark.parametrize(
    ("control", "count", "answer"),
    [
        ({"train_accuracy": FITTED, "test_accuracy": 0.94 * STEPS / 10_000}, 2, "unknown"),
        ({"train_accuracy": 0.1, "test_accuracy": 0}, 2, "unknown"),
        ({"train_accuracy": FITTED, "test_accuracy": 0}, 1, "unknown"),
        ({"train_accuracy": FITTED, "test_accuracy": 0}, 2, "yes"),
    ],
)
def test_only_several_stuck_controls_show_that_a_limit_is_needed(control, count, answer):
    controls = [
        gm.Run({"decay": 0, "seed": seed}, history_of(STEPS, **control)) for seed in range(count)
    ]
    assert (
        gm.four_questions([gm.Run({"decay": 1, "seed": 0}, made_up_run(4000)), *controls])[0].answer
        == answer
    )


def times(steps, end=np.inf):
    return [GrokkingTimes(0, int(s) if s <= end else None, None, int(min(s, end))) for s in steps]


@pytest.mark.parametrize("seeds", [1, 2, 3, 6, 20])
def test_the_medians_interval_covers_or_says_too_few(seeds):
    draws = 5000 * np.random.default_rng(0).lognormal(0, 0.5, (300, seeds))
    summaries = [
        gm.summarize_times(times(each.round(-3))) for each in draws[: 300 if seeds > 5 else 1]
    ]
    if seeds <= 5:
        assert (summaries[0].low, summaries[0].high) == (None, None)
        assert "too few seeds" in summaries[0].note
    else:
        assert np.mean([each.low <= 5000 <= each.high for each in summaries]) >= 0.95


def test_a_run_that_generalized_past_the_budget_is_done():
    assert gm.stopping_advice(made_up_run(25_000, steps=60_000), budget=20_000).verdict == "done"


def test_a_generalizing_run_is_never_a_table():
    k = np.arange(11) / 10
    curve = gm.measures.AblationCurve(k, 1 - k, k, 1 - k)
    for groks_at, verdict in ((None, "table"), (4000, "undetermined")):
        history = made_up_run(groks_at)
        history.append(
            10_000, **{f"train_ablation_{n}": v for n, v in zip(curve._fields, curve, strict=True)}
        )
        assert f"at step 10,000: {verdict}." in said(history)


def test_only_seeds_are_pooled_and_a_near_miss_is_no_memorization():
    runs = [
        gm.Run({"optimizer": name, "a": 1, "b": 1}, made_up_run(at))
        for name, at in (("adam", 4000), ("muon", 800))
    ]
    medians = {
        line.get_label(): line.get_ydata()[0] for line in gm.plot.time_to_grok(runs, "a").lines
    }
    assert medians == {"optimizer=adam": 5000, "optimizer=muon": 1000}
    with pytest.raises(ValueError, match="optimizer=adam"):
        gm.plot.phase_diagram(runs, "a", "b")
    near = [
        gm.Run(
            {"a": 1, "b": 1},
            history_of(STEPS, train_accuracy=FITTED, test_accuracy=end * STEPS / 1e4),
        )
        for end in (0.8, 0.94)
    ]
    assert gm.plot.phase_diagram(near, "a", "b").texts[0].get_text() == "partial"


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
