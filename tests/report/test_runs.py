"""The table of runs, its advice, and the views of a sweep."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import history_of, made_up_run
from pages import HOSTILE, curves, is_in_view, layout

import grokmetrics as gm

pytest.importorskip("plotly")


@pytest.mark.parametrize("width", [1200, 375])
def test_the_advice_is_in_sight_and_tells_done_from_hopeless(visit, width):
    runs = {
        "grokked": made_up_run(2000),
        "dead": made_up_run(),
        "young": made_up_run(4000).until(3500),
    }
    page = visit(gm.Report(runs, budget=30_000), width)
    assert page.locator(".advice b").all_inner_texts() == ["Done", "Hopeless", "Keep going"]
    assert is_in_view(page, "#summary")
    assert is_in_view(page, "b.hopeless")
    step, low, high, _ = gm.forecast(runs["young"])
    assert f"forecast {step:,}" in page.inner_text("#runs")
    assert f"{low:,} to {high:,}" in page.inner_text("#runs")
    drawn = page.evaluate("document.getElementById('compare-first-chart').data")
    interval, date = layout(page, "compare-first-chart")["shapes"]
    assert (interval["x0"], date["x0"], interval["x1"]) == (low, step, high)
    assert page.inner_text("#summary").endswith("The advice is to stop 1 as hopeless.")
    assert next(trace["x"] for trace in drawn if trace.get("meta") == "events") == [100, 2500]


@pytest.fixture(scope="module")
def forty(tmp_path_factory):
    folder, runs = tmp_path_factory.mktemp("logs"), {}
    for index in range(40):
        run = made_up_run(8000 - 100 * index if index < 30 else None, steps=12_000)
        columns = {"train_loss": "train_loss", "val_loss": "test_loss", "val_acc": "test_accuracy"}
        history_of(run.steps, **{own: run[name] for own, name in columns.items()}).save(
            folder / "a.csv"
        )
        name = f"experiments/modular_addition/transformer_with_decay/version_{index}/metrics.csv"
        runs[name] = gm.History.load(folder / "a.csv")
    return gm.Report(runs)


def test_ordinary_logs_get_a_summary_and_a_table_that_sorts_by_keyboard(visit, forty):
    page = visit(forty)
    assert page.inner_text("#summary").startswith("30 of 40 runs reached 95% test accuracy")
    page.get_by_role("button", name="Generalized").focus()
    for first, last in (("6,400", "not by 12,000"), ("not by 12,000", "6,400")):
        page.keyboard.press("Enter")
        steps = page.locator("td[data-label=Generalized]").all_inner_texts()
        assert (len(steps), steps[0], steps[-1]) == (40, first, last)


def test_ticked_runs_are_told_apart(visit, forty):
    page = visit(forty)
    page.click("#compare-none")
    assert "Tick a run" in page.inner_text("#compare-first-chart-caption")
    for index in (0, 7, 14):
        page.locator("#compare-runs input").nth(index).check()
    assert len({trace["line"]["color"] for trace in curves(page, "compare-first-chart")}) == 3
    assert page.locator("#compare-legend span").all_inner_texts() == [
        f"version_{n}" for n in (0, 7, 14)
    ]
    page.click("#compare-all")
    assert len(curves(page, "compare-first-chart")) == 40
    is_clipped = "(each) => each.scrollHeight > each.clientHeight + 1"
    assert not any(page.locator(s).evaluate(is_clipped) for s in (".scroller", "#compare-legend"))
    assert page.locator("#runs").bounding_box()["height"] < 40 * 30


def test_a_sweep_has_bands_times_and_a_phase_diagram(visit):
    runs = [
        gm.Run(s, made_up_run((3000 + 400 * s["seed"]) / s["decay"] if s["decay"] else None))
        for s in gm.grid(decay=[0, 1, 2], data=["small", HOSTILE], seed=range(3))
    ]
    page = visit(gm.Report(runs))
    page.click("#compare-all")
    page.check("#compare-band")
    median = curves(page, "compare-first-chart")[-1]["y"]
    assert median == pytest.approx(runs[-2].history["test_accuracy"], rel=1e-3)
    assert page.locator("#compare-legend span").count() == 6
    assert page.evaluate("document.getElementById('sweep-times').data[0].y") == [None, 4300, 2200]
    dots = page.evaluate("document.getElementById('sweep-times').data[1].x")
    assert len(set(dots)) == len(dots) == 9
    assert page.locator("#sweep-times .ytick").count() >= 3
    labels = page.locator("#sweep-phases .annotation-text").all_text_contents()
    assert sorted(labels) == ["2,200", "2,200", "4,300", "4,300", "memo.", "memo."]
    assert page.locator("img, a[href]").count() == 0


def test_a_far_forecast_does_not_stretch_the_axis_and_tells_one_story(visit):
    stored = gm.SweepResults.load(Path(__file__).parents[2] / "examples/claims/paper_runs")
    young = stored.where(decay=1, fraction=0.4)[0].history.until(2000)
    page, step = visit(gm.Report(young)), gm.forecast(young).step
    assert step > 4000
    assert layout(page, "compare-first-chart")["xaxis"]["range"][1] < 2100
    assert f"near step {step:,}" in page.inner_text("#compare-first-chart-caption")
    assert not re.search("too early|no progress", page.inner_text("main"), re.IGNORECASE)


def test_a_logarithmic_grid_beside_a_plain_log_keeps_its_views_and_has_legible_labels(visit):
    values = np.geomspace(0.001, 0.1, 8).tolist()
    swept = [gm.Run(s, made_up_run(3000, every=500)) for s in gm.grid(lr=values, decay=values)]
    page = visit(gm.Report({"sweep": swept, "log": made_up_run()}))
    ticks = page.locator("#sweep-phases .xtick text")
    assert ticks.all_text_contents()[4:6] == ["0.0139", "0.0268"]
    boxes = [each.bounding_box() for each in ticks.all()]
    assert all(a["x"] + a["width"] < b["x"] for a, b in itertools.pairwise(boxes))
    assert not re.search(r"\.\d{6}", page.inner_text("main"))
