"""Files that released versions wrote, which every later one must open whole."""

import runpy
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from torch import nn

import grokmetrics as gm

HERE = Path(__file__).parent
WRITER = runpy.run_path(str(HERE / "write_fixtures.py"))


@pytest.fixture(params=["e2ad295", "dbb7d9a"])
def folder(request, tmp_path):
    return shutil.copytree(HERE / request.param, tmp_path / "copy")


@pytest.mark.parametrize("name", ["history.csv", "history.jsonl"])
def test_histories(folder, name):
    assert list(gm.History.load(folder / name)) == WRITER["ROWS"]


def test_a_trackers_state_takes_its_log_over(folder):
    tracker, logged = (
        gm.Tracker(nn.Linear(1, 1), path=folder / "log.csv"),
        gm.History.load(folder / "log.csv"),
    )
    tracker.load_state_dict(torch.load(folder / "tracker.pt", weights_only=True))
    assert tracker.history == logged
    tracker.record(100)
    assert gm.History.load(folder / "log.csv").steps.tolist() == [0, 5, 10, 100]


@pytest.mark.parametrize("folder", ["e2ad295"], indirect=True)
def test_a_sweep_opens_and_goes_on_under_its_version(folder):
    def sweep(**options):
        with ThreadPoolExecutor(1) as thread:
            settings = gm.grid(decay=[0.5, 1, 2], seed=[0])
            gm.sweep(
                WRITER["swept"], settings, directory=folder / "sweep", executor=thread, **options
            )

    assert [row["y"] for row in gm.SweepResults.load(folder / "sweep").table()] == [0.5, 1]
    with pytest.raises(ValueError, match="grokmetrics 0.1.*version=") as caught:
        sweep()
    sweep(version=str(caught.value).split("'")[-2])
    assert [row["y"] for row in gm.SweepResults.load(folder / "sweep").table()] == [0.5, 1, 2]


def test_an_unfinished_checkpoint_resumes_as_its_own_experiment_only(folder, caplog):
    options = {"checkpoint": folder / "unfinished.pt", "path": folder / "log.csv"}
    for change, part in (
        ({"seed": 1}, "weight"),
        ({"lr": 1}, "lr"),
        ({"data_seed": 1}, "step 0|data"),
    ):
        with pytest.raises(ValueError, match=f"another run.*({part})"):
            WRITER["experiment"](20, **options, **change)
    for steps in (20, 30):
        resumed, whole = WRITER["experiment"](steps, **options), WRITER["experiment"](steps)
        for name in gm.History.load(HERE / "e2ad295/log.csv").columns:
            assert resumed.history[name] == pytest.approx(whole.history[name], rel=1e-4)
    assert "at step 10" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["dbb7d9a"], indirect=True)
def test_a_study_whose_code_was_described_goes_on_unasked(folder):
    def study(*arguments):
        command = [sys.executable, HERE / "study.py", *arguments]
        return subprocess.run(command, cwd=folder, text=True, capture_output=True).stderr

    assert [row["y"] for row in gm.SweepResults.load(folder / "sweep").table()] == [0.5, 1]
    stored = gm.SweepResults.load(folder / "study").histories
    assert "args.lr was 0.01 and is 0.02" in study("--lr", "0.02")
    assert "Resumed study.pt at step 10" in study("--steps", "20", "--seeds", "3")
    assert gm.SweepResults.load(folder / "study").histories[:-1] == stored
    resumed, whole = (gm.History.load(folder / name) for name in ("resumed.csv", "whole.csv"))
    for row, expected in zip(resumed, whole, strict=True):
        lacking = expected.keys() - row.keys()  # what that release did not yet log
        assert lacking <= ({"test_logit_score", "decay_per_step"} if row["step"] <= 10 else set())
        assert row == pytest.approx({name: expected[name] for name in row}, rel=1e-4)
    assert b"gelu" not in (folder / "study.pt").read_bytes()
