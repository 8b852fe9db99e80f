import shutil

import pytest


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


@pytest.fixture
def visit(page, tmp_path):
    def visit(report, width=1200):
        report.save(tmp_path / "report.html")
        page.set_viewport_size({"width": width, "height": 700})
        page.goto((tmp_path / "report.html").as_uri())
        return page

    return visit
