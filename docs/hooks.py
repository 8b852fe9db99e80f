"""Builds the report and typesets formulas, so that the site needs no script from elsewhere."""

import html
import re
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.structure.files import File

import grokmetrics as gm

FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def on_page_content(content, **_):
    def typeset(found):
        tag, latex = found[1], html.unescape(found[2])
        mathml = convert(latex, display="block" if tag == "div" else "inline")
        return f'<{tag} class="arithmatex">{mathml}</{tag}>'

    return FORMULA.sub(typeset, content)


def on_files(files, config):
    runs = gm.SweepResults.load(Path(__file__).parents[1] / "examples/claims/paper_runs")
    # The main run leads. The longest goes last, where it starts unticked and squeezes no other.
    order = {(1, 0.4): 0, (1, 0.3): 2}
    main_first = sorted(runs, key=lambda run: order.get(tuple(run.settings.values()), 1))
    report = gm.Report(main_first, title="The fading slate: the paper's runs")
    files.append(File.generated(config, "report.html", content=report.html()))
    return files
