import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from helpers import history_of, made_up_run

import grokmetrics as gm

MATRIX = torch.randn(59, 8, generator=torch.Generator().manual_seed(0))
RUNS = [
    gm.Run({"decay": decay, "size": size}, made_up_run(groks_at))
    for decay, size, groks_at in [(1, "small", 4000), (1, "large", 2000), (0, "small", None)]
]
CALLS = {
    "forecast": (made_up_run(4000).until(3000),),
    "history": (made_up_run(4000),),
    "compare": ({"_a $x": made_up_run(), r"$\broken$": made_up_run(2000)},),
    "spectrum": (MATRIX,),
    "circle": (MATRIX,),
    "ablation": (gm.measures.AblationCurve(*np.eye(4)),),
    "time_to_grok": (RUNS, "size"),
    "phase_diagram": (RUNS, "decay", "size"),
}


@pytest.mark.parametrize("name", sorted(set(gm.plot.__all__) - {"diagnosis", "attention", "trace"}))
def test_each_plot_draws_on_the_given_axes_and_changes_no_setting(name):
    figure, ax = plt.subplots()
    settings = dict(plt.rcParams)
    assert getattr(gm.plot, name)(*CALLS[name], ax=ax) is ax
    figure.canvas.draw()
    assert ax.has_data()
    assert ax.get_xlabel()
    assert ax.get_ylabel()
    assert dict(plt.rcParams) == settings


def test_a_band_spans_the_seeds_while_all_of_them_last():
    seeds = [history_of(range(last + 1), x=value) for last, value in ((9, 1), (5, 2), (9, 7))]
    ax = gm.plot.history(seeds, ["x"])
    assert ax.lines[0].get_ydata().tolist() == [2] * 6
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {1, 7}


def test_runs_differ_in_more_than_color_and_keep_their_names():
    ax = gm.plot.compare(*CALLS["compare"])
    assert len({line.get_linestyle() for line in ax.lines}) == 2
    assert ax.get_legend().get_texts()[0].get_text() == r"_a \$x"


def test_spectrum_sums_to_one_beside_its_chance_level():
    ax = gm.plot.spectrum(MATRIX)
    assert sum(bar.get_height() for bar in ax.patches) == pytest.approx(1)
    assert ax.lines[0].get_ydata()[0] == gm.chance_wave_share(59, 8) / 5


def test_censored_runs_are_marked_and_not_averaged():
    lines = {
        line.get_label(): line.get_xydata().tolist()
        for line in gm.plot.time_to_grok(RUNS, "decay").lines
    }
    assert lines["not by then"] == [[0, 10_000]]
    assert np.isnan(lines["size=small"][0][1])
    assert {text.get_text() for text in gm.plot.phase_diagram(RUNS, "decay", "size").texts} == {
        "5,000",
        "2,500",
        "memo.",
    }


def test_runs_are_taken_in_every_form():
    history = made_up_run(4000)
    run = gm.Run({"seed": 0}, history)
    results = gm.SweepResults([run])
    for runs in (history, run, [history], (run,), {"a": history}, {"a": [run]}, results):
        assert len(gm.four_questions(runs)) == 4
        assert gm.summarize_times(runs).median == 5000
        assert len(gm.Report(runs).findings) == 1
        assert (len(gm.plot.history(runs).lines), len(gm.plot.compare(runs).lines)) == (2, 1)
    assert len(gm.plot.history(iter([history, history])).lines) == 2


@pytest.mark.parametrize("operation", ["multiply", "divide"])
def test_a_table_is_drawn_alike_in_token_order_and_in_its_short_form(operation):
    task, model = gm.modular_task(operation, 13), gm.EmbeddingMLP(13)
    table = gm.EmbeddingTable("embed.weight", 13, basis=task.basis)
    short, whole = (
        [bar.get_height() for bar in gm.plot.spectrum(matrix, basis=task.basis).patches]
        for matrix in (table(model), table.read(model))
    )
    assert len(short) == 6
    assert short == pytest.approx(whole)
