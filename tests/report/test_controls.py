"""The page's controls: on a desktop, on a phone and in a notebook."""

import numpy as np
import pytest
import torch
from helpers import history_of, made_up_run
from pages import HOSTILE, curves, is_in_view

import grokmetrics as gm

pytest.importorskip("plotly")


@pytest.fixture(scope="module")
def report():
    torch.manual_seed(0)
    model, task, table = (
        gm.EmbeddingMLP(13),
        gm.modular_addition(13),
        gm.EmbeddingTable("embed.weight", 13),
    )
    measures = {"embedding": gm.snapshot(table), HOSTILE: gm.weight_norm}
    tracker = gm.Tracker(model, embedding=table, measures=measures, every=10)
    gm.train(
        model,
        torch.optim.AdamW(model.parameters()),
        task,
        steps=40,
        tracker=tracker,
        progress=False,
    )
    tracker.add(40, train_ablation=gm.ablation_curve(model, table, *task.train))
    tracker.add(40, test_ablation=gm.ablation_curve(model, table, *task.test))
    bare = gm.History([{"step": 0, "loss": 1}, {"step": 5, "loss": np.nan}])
    return gm.Report(
        {HOSTILE: tracker.history, "plain": made_up_run(4000), "bare": bare}, title=HOSTILE
    ), tracker.history


@pytest.mark.parametrize("width", [1200, 375])
def test_every_control(report, page, width, tmp_path):
    report, history = report
    report.save(tmp_path / "report.html")
    page.set_viewport_size({"width": width, "height": 800})
    page.goto((tmp_path / "report.html").as_uri())

    def chart(name, part="data"):
        return page.evaluate(f"document.getElementById('{name}').{part}")

    assert len(curves(page, "compare-first-chart")) == 2
    page.get_by_role("checkbox", name="plain").uncheck()
    page.select_option("#compare-first", label="wave share")
    assert [t["y"] for t in curves(page, "compare-first-chart")] == [
        pytest.approx(history["wave_share"], rel=1e-4)
    ]
    page.select_option("#compare-second", label=HOSTILE)
    assert page.locator("#compare-second-chart .ytitle").text_content() == HOSTILE
    page.check("#compare-log")
    assert chart("compare-first-chart", "layout.xaxis.type") == "log"

    page.fill("#drag-step", "3")
    page.select_option("#drag-circle", index=1)
    assert page.inner_text("#drag-readout").startswith("Step 30 ")
    power = history["embedding_spectrum"][3, 1:]
    assert chart("drag-spectrum")[0]["y"] == pytest.approx(power / power.sum(), rel=1e-3)
    assert chart("drag-points")[0]["x"] == pytest.approx(
        history["embedding_circles"][3, 1, :, 0], abs=1e-3
    )
    for other in ("plain", "bare"):
        page.select_option("#drag-run", label=other)
        assert page.is_hidden("#drag-points")

    page.select_option("#waves-run", index=1)
    page.select_option("#waves-mode", "drop")
    page.fill("#waves-k", "2")
    expected = (
        f"dropping the 2 strongest of 6 components gives {history['test_ablation_drop'][-1, 2]:.1%}"
    )
    assert expected in page.inner_text("#waves-readout")
    assert chart("waves-spectrum")[0]["marker"]["color"].count("#c4c4c4") == 2

    page.locator(".findings summary").first.click()
    assert "Table or rule" in page.locator(".findings").first.inner_text()
    assert page.title() == page.inner_text("h1") == HOSTILE
    assert page.locator("img, a[href]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_displays_in_a_notebook_that_is_executed_and_leaves_out_empty_views(page, tmp_path):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    made_up_run(4000).save(tmp_path / "run.csv")
    cell = nbformat.v4.new_code_cell(
        'import grokmetrics as gm\ngm.Report(gm.History.load("run.csv"))'
    )
    notebook = nbformat.v4.new_notebook(cells=[cell])
    nbclient.execute(notebook, cwd=tmp_path)
    page.set_content(notebook.cells[0].outputs[0].data["text/html"])
    frame = page.frame_locator("iframe")
    frame.locator("#compare-first-chart .scatterlayer path").first.wait_for(state="attached")
    headings = frame.locator("h2").all_inner_texts()
    assert "Curves" in headings
    assert not {"Keep or drop components", "What has it learned?", "Across the sweep"} & {*headings}


def test_controls_and_charts_agree_after_back_and_forward(visit, report):
    def assert_agreement():
        page.wait_for_timeout(100)
        ticked = page.locator("#compare-runs input:checked").count()
        assert page.locator("#compare-legend span").count() == ticked
        chosen = page.locator("#compare-first option:checked").inner_text()
        assert page.locator("#compare-first-chart .ytitle").text_content() == chosen
        assert page.is_visible("#drag-points") == (page.input_value("#drag-run") == "0")

    page = visit(report[0])
    page.get_by_role("checkbox", name="plain").uncheck()
    page.select_option("#compare-first", label="wave share")
    page.select_option("#drag-run", label="plain")
    page.goto("about:blank")
    page.go_back()
    assert_agreement()
    page.select_option("#compare-first", label="weight norm")
    page.go_back()
    page.go_forward()
    assert_agreement()


def test_on_a_phone_a_swipe_scrolls_and_the_slider_and_circle_are_both_in_view(visit, report):
    page = visit(report[0], 375)
    page.locator("#compare-first-chart").scroll_into_view_if_needed()
    box, before = page.locator("#compare-first-chart").bounding_box(), page.evaluate("scrollY")
    axis = "document.getElementById('compare-first-chart').layout.xaxis.range"
    limits, touch = page.evaluate(axis), page.context.new_cdp_session(page)
    for kind, moved in (("touchStart", 0), *(("touchMove", 15 * i) for i in range(1, 11))):
        point = {"x": box["x"] + 200, "y": box["y"] + 170 - moved}
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function(f"scrollY > {before + 80}")
    assert page.evaluate(axis) == limits

    page.evaluate("document.getElementById('drag-step').scrollIntoView({block: 'start'})")
    assert is_in_view(page, "#drag-step")
    assert is_in_view(page, "#drag-points")


def test_the_step_view_keeps_its_step_dates_old_values_and_speaks_the_step(visit):
    sparse = gm.History(
        {n: v for n, v in row.items() if n != "test_accuracy" or row["step"] % 2000 == 0}
        for row in made_up_run(4000, steps=5000)
    )
    page = visit(gm.Report({"long": made_up_run(4000, steps=70_000, every=700), "sparse": sparse}))
    page.fill("#drag-step", "7")
    page.select_option("#drag-run", label="sparse")
    assert page.inner_text("#drag-readout").startswith("Step 4,900 ")
    assert "test accuracy 50.0% (at step 4,000)" in page.inner_text("#drag-readout")
    page.locator("#drag-step").press("ArrowLeft")
    assert page.get_attribute("#drag-step", "aria-valuetext") == "step 4,800"
    chart, legend = (page.locator(f"#drag-curves{end}").bounding_box() for end in ("", "-caption"))
    assert legend["y"] >= chart["y"] + chart["height"] - 1


def test_a_missing_column_a_loss_of_zero_and_log_steps(visit):
    zero = history_of([0, 10, 100, 1000, 20_000], test_loss=[4, 1, 0.1, 0, 0.01])
    page = visit(gm.Report({"zero": zero, "other": made_up_run()}))
    page.get_by_role("checkbox", name="other").uncheck()
    page.select_option("#compare-second", label="wave share")
    assert page.inner_text("#compare-second-chart-caption") == "No ticked run has wave share."
    assert min(curves(page, "compare-first-chart")[0]["y"]) > 0
    assert "A loss of 0 is drawn at 0.001" in page.inner_text("#compare-first-chart-caption")
    page.check("#compare-log")
    ticks = page.locator("#compare-first-chart .xtick text").all_text_contents()
    assert ticks == ["1", "10", "100", "1,000", "10,000"]


def test_dark_mode(visit):
    page = visit(gm.Report(made_up_run(4000)))
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 24, 29)"
    page.wait_for_function(
        "document.getElementById('drag-curves').layout.paper_bgcolor == '#14181d'"
    )


def test_a_norm_logged_once_and_a_test_column_of_ones_own(visit):
    rows = [{"step": s, "val_loss": 3, "val_rmse": 1 / (s + 1), "val_acc": 0} for s in range(20)]
    history = gm.History([rows[0] | {"weight_norm": 5}, *rows[1:]])
    page = visit(gm.Report(history, criterion=gm.Criterion(0.1, test="val_rmse")))
    assert page.get_attribute("#drag-step", "max") == "19"
    for chart in ("compare-first-chart", "drag-curves"):
        assert curves(page, chart)[0]["y"] == pytest.approx(history["val_rmse"], rel=1e-4)
