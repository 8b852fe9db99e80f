"""What a report says, read without a browser."""

import json
import re

import numpy as np
import pytest
from helpers import history_of, made_up_run

import grokmetrics as gm
from grokmetrics._support.labels import shortened

pytest.importorskip("plotly")


def test_thinning_keeps_every_spike():
    loss = np.ones(100_000)
    loss[[12_345, 70_001]], loss[50_000] = 9, 1e-9
    page = gm.Report(history_of(range(100_000), train_loss=loss)).html()
    curve = json.loads(re.search('id="data">(.*?)</script>', page)[1])["runs"][0]["curves"][
        "train_loss"
    ]
    assert len(curve["x"]) < 700
    assert {12_345: 9, 70_001: 9, 50_000: 1e-9}.items() <= dict(
        zip(curve["x"], curve["y"], strict=True)
    ).items()


def test_findings_and_names_of_a_sweep():
    runs = [
        gm.Run({"lr": 1, "decay": decay}, made_up_run(at)) for decay, at in ((1, 4000), (0, None))
    ]
    report = gm.Report(runs)
    assert list(report.findings) == ["decay=1", "decay=0"]
    assert (
        report.findings["decay=1"][0]
        == "Memorized by step 100 and generalized at step 5,000, a delay of 4,900 steps."
    )
    assert report.summary == (
        "1 of 2 runs reached 95% test accuracy, at step 5,000. The advice is to stop 1 as hopeless."
    )
    assert report.answers[1].answer == "yes"


def test_bad_input(tmp_path):
    for runs in ([], gm.History(), {"a": "run.csv"}):
        with pytest.raises(ValueError, match="runs"):
            gm.Report(runs)
    with pytest.raises(TypeError, match="remedy holds 'lr=1'"):
        gm.Report(made_up_run(), remedy="lr=1")
    with pytest.raises(ValueError, match=".html"):
        gm.Report(made_up_run()).save(tmp_path / "run.csv")


@pytest.mark.parametrize(
    ("pattern", "first"),
    [
        ("experiments/long_name_here/version_{}/metrics.csv", "version_1"),
        ("transformer_on_addition_lr_0.001_wd_{}.csv", "wd_1"),
        ("operation=addition, weight_decay=0.0268269579{}, seed=0", "weight_decay=0.02682695791"),
        ("operation=addition, weight_decay={}.268269579, seed=0", "weight_decay=1.27"),
        ("weight_decay=0.1, betas=(0.9, 0.9{}), seed=0", "betas=(0.9, 0.91)"),
        ("runs/2024010{}.123456", "runs/20240101.123456"),
        ("{}234.567891234", "1234.57"),
    ],
)
def test_a_name_is_never_cut_between_a_setting_and_its_value(pattern, first):
    assert shortened(map(pattern.format, (1, 2)))[0] == first


def test_odd_settings_columns_and_endings_are_reported_truly():
    stopped = made_up_run().until(1500)
    stopped.ending = gm.Ending("hopeless", 5000)
    assert "by step 5,000" in gm.Report(stopped).findings["run"][2]
    curved = gm.History(row | {"hessian_spectrum": [9, 2, 1]} for row in made_up_run(every=2000))
    runs = [gm.Run({"adam": {"betas": [0.9, beta]}}, curved) for beta in (0.98, 0.99)]
    page = gm.Report([*runs, stopped, made_up_run()]).html()
    assert page.count('<th scope="row"') == 4
    assert page.count('"snapshot":null') == 4
