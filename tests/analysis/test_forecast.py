"""When a run will generalize."""

import numpy as np
import pytest
import torch
from helpers import history_of, made_up_run

import grokmetrics as gm


@pytest.fixture(scope="module")
def run():
    """At a modulus that is in neither part of the corpus."""
    torch.manual_seed(0)
    task, model = gm.modular_addition(39, train_fraction=0.55), gm.EmbeddingMLP(39)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, (0.9, 0.98), weight_decay=1, fused=True)
    return gm.train(model, optimizer, task, steps=7000, every=50, progress=False)


def only(history, *names):
    return gm.History({n: row[n] for n in ("step", *names)} for row in history)


@pytest.mark.full_length
@pytest.mark.parametrize(
    "names",
    [
        None,
        ("train_accuracy", "test_accuracy", "test_loss", "weight_norm"),
        ("test_accuracy",),
        ("test_margin_score",),
        ("train_loss", "test_loss"),
    ],
)
def test_a_real_run_is_forecast_and_never_stopped_whatever_it_logs(run, names):
    history = run if names is None else only(run, *names)
    done = gm.grokking_times(history).generalized
    found = gm.forecast(history.until(int(0.6 * done)))
    assert found.low < found.step < found.high
    assert done / 2 < found.step < 2 * done
    assert ("margin score" in found.reason) == (names in (None, ("test_margin_score",)))
    assert not any(
        gm.stopping_advice(history.until(s), budget=20_000).stop for s in range(0, done, 100)
    )
    assert gm.forecast(history)[:3] == (done, done, done)


@pytest.mark.full_length
def test_the_logging_interval_and_the_unit_of_steps_hardly_matter(run):
    step = gm.forecast(run.until(2000)).step
    coarse = gm.History(row for row in run.until(2000) if row["step"] % 200 == 0)
    tenfold = gm.History(
        row | {"step": 10 * row["step"], "decay_per_step": row["decay_per_step"] / 10}
        for row in run.until(2000)
    )
    assert gm.forecast(coarse).step == pytest.approx(step, rel=0.05)
    assert gm.forecast(tenfold).step == 10 * step


@pytest.mark.full_length
def test_no_single_reading_kills_a_run(run):
    for step in range(500, gm.grokking_times(run).generalized, 250):
        spoiled = run.until(step)
        spoiled.append(step, test_accuracy=0, test_loss=30, test_margin_score=-4)
        assert not gm.stopping_advice(spoiled, budget=10_000).stop
    dip = history_of(
        range(0, 7000, 1000), test_accuracy=[0, 0.2, 0.4, 0.6, 0.8, 0.85, 0.5], weight_norm=50
    )
    assert not gm.stopping_advice(dip, budget=10_000).stop


@pytest.mark.full_length
def test_a_run_without_decay_is_hopeless_and_gets_no_forecast():
    task, model = gm.modular_addition(39), gm.EmbeddingMLP(39)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    history = gm.train(model, optimizer, task, steps=10_000, stop_early=True, progress=False)
    assert history.steps[-1] <= 3000
    assert gm.stopping_advice(history, budget=10_000).verdict == "hopeless"
    assert gm.forecast(history).step is None


@pytest.mark.parametrize(
    ("history", "reason"),
    [
        (gm.History(), "Log test_accuracy"),
        (made_up_run(4000).until(200), "5 rows"),
        (history_of(range(9), test_accuracy=0, weight_norm=np.nan), "diverged"),
    ],
)
def test_it_declines_with_a_reason(history, reason):
    found = gm.forecast(history)
    assert found[:3] == (None, None, None)
    assert reason in str(found)


def test_finished_runs_of_a_study_sharpen_it():
    others = {
        "done": [made_up_run(at, steps=30_000) for at in (2000, 3000, 4500, 8000, 12_000)],
        "dead": made_up_run(),
    }
    history, done = made_up_run(6000), gm.grokking_times(made_up_run(6000)).generalized
    found = gm.forecast(history.until(4000), like=others)
    assert found.low < done < found.high
    assert found.step == pytest.approx(done, rel=0.15)
    assert "None of the runs" in gm.forecast(history.until(6000), like=made_up_run()).reason


@pytest.mark.parametrize(("train", "test"), [(0.18, 0.13), (0.7, 0.13), (0.6, 0.55)])
def test_a_run_that_never_fitted_and_stands_still_gets_no_date(train, test):
    steps = np.arange(0, 500_001, 1000)
    noise = np.random.default_rng(0).normal(0, 0.01, (2, len(steps)))
    found = gm.forecast(
        history_of(steps, train_accuracy=train + noise[0], test_accuracy=test + noise[1])
    )
    assert found.step is None
    assert "never fitted" in found.reason


@pytest.mark.full_length
def test_on_a_run_unlike_those_that_it_knows_it_widens_and_then_declines(run):
    def distorted(by):
        rows = run.until(2000)
        return gm.History(r | {"test_margin_score": r["test_margin_score"] - by} for r in rows)

    usual, odd, alien = (gm.forecast(distorted(by)) for by in (0, 10, 60))
    assert "unlike" not in usual.reason
    assert "widened" in odd.reason
    assert odd.high / odd.low > 1.2 * usual.high / usual.low
    assert alien.step is None
    assert "unlike" in alien.reason
    assert not gm.stopping_advice(distorted(60), budget=2100).stop
