import dataclasses
import itertools
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import zoo
from helpers import history_of, made_up_run, small_mlp

import grokmetrics as gm
from grokmetrics._support.labels import shortened

pytest.importorskip("plotly")

HOSTILE = '</script><img src=x onerror="document.title=1"><a href="x">$title</a>'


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


@pytest.fixture
def page():
    """A page that fails the test on any console error or network request."""
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser, problems = driver.chromium.launch(executable_path=chromium), []
        page = browser.new_page(has_touch=True)
        page.on(
            "console",
            lambda message: problems.append(message.text) if message.type == "error" else None,
        )
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "request",
            lambda request: (
                None if request.is_navigation_request() else problems.append(request.url)
            ),
        )
        yield page
        assert not problems


def curves(page, chart):
    return page.evaluate(f"document.getElementById('{chart}').data.filter((t) => !t.meta)")


def layout(page, chart):
    return page.evaluate(f"document.getElementById('{chart}').layout")


@pytest.fixture
def visit(page, tmp_path):
    def visit(report, width=1200):
        report.save(tmp_path / "report.html")
        page.set_viewport_size({"width": width, "height": 700})
        page.goto((tmp_path / "report.html").as_uri())
        return page

    return visit


def is_in_view(page, selector):
    box, size = page.locator(selector).first.bounding_box(), page.viewport_size
    fits_across = box["x"] >= 0 and box["x"] + box["width"] <= size["width"] + 1
    return fits_across and box["y"] >= -1 and box["y"] + box["height"] <= size["height"] + 1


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


def test_a_far_forecast_does_not_stretch_the_axis_and_tells_one_story(visit):
    stored = gm.SweepResults.load(Path(__file__).parents[1] / "examples/claims/paper_runs")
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


def test_a_norm_logged_once_and_a_test_column_of_ones_own(visit):
    rows = [{"step": s, "val_loss": 3, "val_rmse": 1 / (s + 1), "val_acc": 0} for s in range(20)]
    history = gm.History([rows[0] | {"weight_norm": 5}, *rows[1:]])
    page = visit(gm.Report(history, criterion=gm.Criterion(0.1, test="val_rmse")))
    assert page.get_attribute("#drag-step", "max") == "19"
    for chart in ("compare-first-chart", "drag-curves"):
        assert curves(page, chart)[0]["y"] == pytest.approx(history["val_rmse"], rel=1e-4)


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
