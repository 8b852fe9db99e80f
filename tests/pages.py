"""Reading the report's page in a browser."""

HOSTILE = '</script><img src=x onerror="document.title=1"><a href="x">$title</a>'


def curves(page, chart):
    return page.evaluate(f"document.getElementById('{chart}').data.filter((t) => !t.meta)")


def layout(page, chart):
    return page.evaluate(f"document.getElementById('{chart}').layout")


def is_in_view(page, selector):
    box, size = page.locator(selector).first.bounding_box(), page.viewport_size
    fits_across = box["x"] >= 0 and box["x"] + box["width"] <= size["width"] + 1
    return fits_across and box["y"] >= -1 and box["y"] + box["height"] <= size["height"] + 1
