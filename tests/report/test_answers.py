"""The views of a diagnosis, a trace and a remedy."""

import dataclasses

import numpy as np
import pytest
import torch
import zoo
from helpers import small_mlp
from pages import HOSTILE, curves

import grokmetrics as gm

pytest.importorskip("plotly")


def test_a_diagnosis_and_a_snapshot_show_in_a_groups_basis(visit):
    task, model = gm.group_task("S4"), gm.EmbeddingMLP(24)
    table = gm.EmbeddingTable("embed.weight", 24, basis=task.basis)
    tracker, found = (
        gm.Tracker(model, measures={"embedding": gm.snapshot(table)}),
        gm.diagnose(model, task),
    )
    tracker.record(0)
    page = visit(gm.Report(tracker.history, diagnosis=found))
    for chart in ("diagnosis-power", "drag-spectrum"):
        bars, chance = curves(page, chart)
        assert bars["y"] == pytest.approx(found.power[1:], rel=1e-3)
        assert chance["y"][::3] == pytest.approx(np.array([1, 4, 9, 9]) / 23)
    assert len(curves(page, "diagnosis-neurons")[0]["y"]) == 256
    assert curves(page, "diagnosis-answer")[0]["text"] == list(found.probes)
    assert (
        visit(gm.Report(found)).locator("#diagnosis-sentences li").all_inner_texts()
        == found.sentences
    )


def test_a_trace_shows_what_its_figure_does(visit, tmp_path):
    (early, task), (late, _) = (
        zoo.trained("fused and tied, divide", s) for s in ("memorizing", "grokked")
    )
    for step, model in ((10, early), (20, late)):
        torch.save(model.state_dict(), tmp_path / f"step_{step}.pt")
    found = gm.trace(tmp_path, early, task, progress=False)
    stuck = gm.trace(dict.fromkeys((1, 2), tmp_path / "step_10.pt"), early, task)
    page = visit(gm.Report(found.history, trace={HOSTILE: found, "stuck": stuck}))
    assert page.locator("#trace-sentences li").all_text_contents() == found.sentences
    for index, ax in enumerate(gm.plot.trace(found).axes):
        drawn = [each["y"] for each in curves(page, f"trace-{index}")]
        assert drawn == [pytest.approx(line.get_ydata().ravel(), rel=1e-4) for line in ax.lines]
    page.select_option("#trace-run", label="stuck")
    assert page.locator("#trace-charts figure:visible").count() == 3
    assert str(stuck) == str(gm.Report(stuck))


def test_attention_layers_and_a_remedy_are_shown(visit):
    model, task = zoo.trained("fused and tied, divide", "grokked")
    found, stuck = gm.diagnose(model, task), small_mlp()
    optimizer = torch.optim.Adam(stuck.parameters())
    remedy = gm.find_remedy(stuck, optimizer, gm.modular_addition(11), budget=25)
    page = visit(gm.Report(found, remedy=dataclasses.replace(remedy, code=HOSTILE)))
    shares = np.concatenate([each.shares for each in found.attention])
    assert np.array(curves(page, "diagnosis-attention")[0]["z"]) == pytest.approx(shares, rel=1e-4)
    assert curves(page, "diagnosis-silenced")[0]["x"] == list(found.silenced.values())
    for site, neurons in found.layers.items():
        page.select_option("#diagnosis-layer", label=str(site))
        drawn = curves(page, "diagnosis-neurons")[0]["y"]
        assert drawn == pytest.approx(neurons.explained, rel=1e-4)
    assert page.inner_text("#remedy-code") == HOSTILE
    assert [each["y"] for each in curves(page, "remedy-trials")] == [
        pytest.approx(trial.history["test_accuracy"], rel=1e-4) for trial in remedy.trials
    ]
    assert str(gm.Report(remedy)) == str(remedy)
