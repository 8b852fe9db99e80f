import json
import re
import shutil

import numpy as np
import pytest
import torch
from helpers import history_of, made_up_run

import grokmetrics as gm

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
        zip(*curve.values(), strict=True)
    ).items()


def test_findings_and_names_of_a_sweep():
    runs = [
        gm.Run({"lr": 1, "decay": decay}, made_up_run(at)) for decay, at in ((1, 4000), (0, None))
    ]
    report = gm.Report(runs)
    assert list(report.findings) == ["decay=1", "decay=0"]
    assert (
        report.findings["decay=1"][0]
        == "Memorised by step 100 and generalised at step 5,000, a delay of 4,900 steps."
    )
    assert report.summary == "1 of 2 runs reached 95% test accuracy, at step 5,000."
    assert report.answers[0].answer == "yes"


def test_bad_input(tmp_path):
    for runs in ([], gm.History(), {"a": "run.csv"}):
        with pytest.raises(ValueError, match="runs"):
            gm.Report(runs)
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
        page, problems = driver.chromium.launch(executable_path=chromium).new_page(), []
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


@pytest.mark.parametrize("width", [1200, 375])
def test_every_control(report, page, width, tmp_path):
    report, history = report
    report.save(tmp_path / "report.html")
    page.set_viewport_size({"width": width, "height": 800})
    page.goto((tmp_path / "report.html").as_uri())

    def chart(name, part="data"):
        return page.evaluate(f"document.getElementById('{name}').{part}")

    assert len(chart("compare-first-chart")) == 2
    page.get_by_role("checkbox", name="plain").uncheck()
    page.select_option("#compare-first", label="wave share")
    assert [t["y"] for t in chart("compare-first-chart")] == [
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
        assert page.is_visible("#drag-note")
        assert page.is_hidden("#drag-points")

    page.select_option("#waves-run", index=1)
    page.select_option("#waves-mode", "drop")
    page.fill("#waves-k", "2")
    expected = (
        f"dropping the 2 strongest of 6 waves gives {history['test_ablation_drop'][-1, 2]:.1%}"
    )
    assert expected in page.inner_text("#waves-readout")
    assert chart("waves-spectrum")[0]["marker"]["color"].count("#c4c4c4") == 2

    page.locator("summary").first.click()
    assert "Table or rule" in page.locator("details").first.inner_text()
    assert page.title() == page.inner_text("h1") == HOSTILE
    assert page.locator("img, a[href]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_displays_inside_a_notebooks_page(page):
    page.set_content(gm.Report(made_up_run(4000))._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator("#compare-first-chart .scatterlayer path").first.wait_for(state="attached")
    assert "No run has an ablation curve" in frame.locator("#waves-note").inner_text()
