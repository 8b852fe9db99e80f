"""Why a run ended, from the loop to its files and to the statistics."""

import io

import numpy as np
import pytest
import torch
from helpers import history_of, made_up_run, small_mlp

import grokmetrics as gm

TASK = gm.modular_addition(11)


def trained(lr=0.0, steps=400, model=None, **options):
    model = model or small_mlp()
    optimizer = torch.optim.SGD(model.parameters(), lr)
    options.setdefault("tracker", gm.Tracker(model, every=10))
    return gm.train(model, optimizer, TASK, steps=steps, progress=False, **options)


def test_train_says_why_it_ended():
    assert trained(steps=20).ending == ("budget spent", 20)
    stopped = trained(stop_early=True)
    assert stopped.ending == ("hopeless", 400)
    assert f"to {stopped.last_step} of 400 (hopeless)" in repr(stopped)
    with pytest.warns(UserWarning, match="not finite"):
        assert trained(1e30).ending == ("diverged", 400)

    def interrupt(row):
        if row["step"] == 20:
            raise KeyboardInterrupt

    model = small_mlp()
    with pytest.warns(UserWarning, match="Interrupted"):
        history = trained(model=model, tracker=gm.Tracker(model, every=10, loggers=[interrupt]))
    assert history.ending == ("interrupted", 400)


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_files_keep_it_and_show_no_column_for_it(tmp_path, suffix):
    model, log, copy = small_mlp(), tmp_path / f"log.{suffix}", tmp_path / f"copy.{suffix}"
    tracker = gm.Tracker(model, every=10, path=log)
    history = trained(model=model, tracker=tracker, stop_early=True)
    history.save(copy)
    for loaded in map(gm.History.load, (log, copy)):
        assert (loaded, loaded.ending) == (history, ("hopeless", 400))

    stream, restored = io.BytesIO(), gm.Tracker(model, embedding=tracker.embedding)
    torch.save(tracker.state_dict(), stream)
    restored.load_state_dict(torch.load(io.BytesIO(stream.getvalue()), weights_only=True))
    assert restored.history.ending == history.ending


@pytest.mark.slow
def test_a_sweeps_folder_keeps_it(tmp_path):
    stopped = trained(stop_early=True)

    def run(seed):
        return stopped

    gm.sweep(run, gm.grid(seed=[0]), directory=tmp_path, workers=1, progress=False)
    assert [run.history.ending for run in gm.SweepResults.load(tmp_path)] == [("hopeless", 400)]


def test_a_run_that_goes_on_has_not_ended(tmp_path):
    tracker = gm.Tracker(small_mlp(), every=1, path=tmp_path / "log.csv")
    tracker.record(1)
    tracker.record(2)
    tracker.end("hopeless", 50)
    assert tracker.history.until(1).ending is None
    tracker.record(3)
    assert tracker.history.ending is None
    assert "ended" not in (tmp_path / "log.csv").read_text()
    with pytest.raises(ValueError, match="reason"):
        tracker.end("keep going")


@pytest.mark.slow
def test_resuming_gives_the_ending_of_a_run_that_was_never_paused(tmp_path):
    options = {"checkpoint": tmp_path / "run.pt"}
    assert trained(steps=20, **options).ending == ("budget spent", 20)
    for _ in range(2):
        assert trained(stop_early=True, **options).ending == ("hopeless", 400)
    assert trained(**options).ending == ("budget spent", 400)


def test_a_users_own_column_of_that_name_stays_a_column(tmp_path):
    history_of([0, 100], ended_done=[0, 1]).save(tmp_path / "log.csv")
    loaded = gm.History.load(tmp_path / "log.csv")
    assert (loaded.columns, loaded.ending) == (["ended_done"], None)


def reaching(step, last=10_000, reason="budget spent"):
    steps = np.arange(0, last + 1, 100)
    history = history_of(
        steps, train_accuracy=1, test_accuracy=1.0 * (steps >= step), seconds=steps / 10
    )
    history.ending = gm.Ending(reason, 10_000)
    return history


@pytest.mark.slow
def test_a_hopeless_run_counts_as_unfinished_at_its_budget():
    finished = [reaching(step) for step in (3000, 3100, 3100, 3200)]
    stopped = finished + [reaching(np.inf, 2500, "hopeless")] * 6
    in_full = finished + [reaching(np.inf)] * 6
    others = [reaching(step) for step in range(4000, 5000, 100)]
    for clock in ("step", "seconds"):
        found = gm.compare_times(stopped, others, clock=clock)
        assert found == gm.compare_times(in_full, others, clock=clock)
        assert "not clearly" in str(found)
    assert gm.summarize_times(stopped).median is None
    # An interruption says nothing of a run's prospects.
    interrupted = finished + [reaching(np.inf, 2500, "interrupted")] * 6
    assert gm.summarize_times(interrupted).median == 3100


def test_the_phase_diagram_claims_nothing_that_was_not_run():
    pytest.importorskip("matplotlib")
    unfitted = history_of([0, 500], train_accuracy=0.1, test_accuracy=0)
    unfitted.ending = gm.Ending("hopeless", 10_000)
    mixed = [made_up_run(3000), *[reaching(np.inf, 2500, "hopeless")] * 2]
    runs = [gm.Run({"a": 1, "b": 1, "seed": seed}, each) for seed, each in enumerate(mixed)]
    ax = gm.plot.phase_diagram([*runs, gm.Run({"a": 2, "b": 1, "seed": 0}, unfitted)], "a", "b")
    assert [text.get_text() for text in ax.texts] == ["memo.\nat 2,500", "no fit\nat 500"]
