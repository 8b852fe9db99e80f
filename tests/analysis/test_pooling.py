"""Which runs count as seeds of one condition."""

import json
import re

import numpy as np
import pytest
from helpers import FITTED, STEPS, history_of, made_up_run

import grokmetrics as gm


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


def seeds(groks_at, **settings):
    return gm.SweepResults(
        gm.Run({**settings, "seed": seed}, made_up_run(groks_at)) for seed in range(3)
    )


FAST, SLOW = seeds(800, decay=1), seeds(4000, decay=1)
MIXTURES = {
    "two settings": lambda: gm.SweepResults([*FAST, *seeds(4000, decay=0.1)]),
    "two named sweeps": lambda: {"fast": FAST, "slow": SLOW},
    "a list of sweeps": lambda: [FAST, SLOW],
    "two sweeps in one list": lambda: [*FAST, *SLOW],
    "named lists of histories": lambda: {"fast": FAST.histories, "slow": SLOW.histories},
    "two budgets": lambda: [*seeds(800, steps=1), *seeds(4000, steps=2)],
    "a setting that only sounds like a seed": lambda: [
        *seeds(800, seed_scale=1),
        *seeds(4000, seed_scale=2),
    ],
}


def page_data(runs):
    return json.loads(re.search('id="data">(.*?)</script>', gm.Report(runs).html())[1])


@pytest.mark.parametrize("make", MIXTURES.values(), ids=MIXTURES)
def test_two_conditions_are_never_pooled(make):
    for pool in (gm.summarize_times, lambda runs: gm.compare_times(runs, FAST)):
        with pytest.raises(ValueError, match="2 conditions"):
            pool(make())
    lines = gm.plot.history(make(), ["test_accuracy"]).lines
    assert [STEPS[np.argmax(line.get_ydata() >= 0.95)] for line in lines] == [1000, 5000]
    assert len({line.get_label() for line in lines}) == 2
    assert len(gm.plot.compare({"both": make()}).lines) == 2
    assert len({run["condition"] for run in page_data(make())["runs"]}) == 2


@pytest.mark.parametrize(
    "runs",
    [
        FAST,
        FAST.histories,
        {f"adam_seed{seed}": run.history for seed, run in enumerate(FAST)},
        [
            gm.Run({"decay": [1, 1.0, np.float32(1)][i], "data_seed": i}, FAST[i].history)
            for i in range(3)
        ],
    ],
)
def test_seeds_are_pooled_in_any_form(runs):
    summary = gm.summarize_times(runs)
    assert (summary.runs, summary.median) == (3, 1000)


def test_two_sweeps_over_one_setting_keep_their_names_and_medians():
    runs = {
        name: [*seeds(groks_at, decay=1), *seeds(2 * groks_at, decay=0.5)]
        for name, groks_at in (("adam", 800), ("sgd", 2400))
    }
    expected = {"adam": [2000, 1000], "sgd": [6000, 3000]}
    lines = gm.plot.time_to_grok(runs, "decay").lines
    assert {line.get_label(): list(line.get_ydata()) for line in lines} == expected
    slices = page_data(runs)["sweep"]["lines"][0]["slices"]
    assert {
        each["label"]: [cell["median"] for cell in each["cells"]] for each in slices
    } == expected
    assert ">sgd</th>" in gm.Report(runs).html()
