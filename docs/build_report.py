"""A mkdocs hook that builds the report on the paper's runs, so that Plotly is not committed."""

from pathlib import Path

from mkdocs.structure.files import File

import grokmetrics as gm


def on_files(files, config):
    runs = gm.SweepResults.load(Path(__file__).parents[1] / "examples/claims/paper_runs")
    # The main run leads. The longest goes last, where it starts unticked and squeezes no other.
    order = {(1, 0.4): 0, (1, 0.3): 2}
    main_first = sorted(runs, key=lambda run: order.get(tuple(run.settings.values()), 1))
    report = gm.Report(main_first, title="The fading slate: the paper's runs")
    files.append(File.generated(config, "report.html", content=report.html()))
    return files
