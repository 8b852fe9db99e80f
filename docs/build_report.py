"""A mkdocs hook that builds the report on the paper's runs, so that Plotly is not committed."""

from pathlib import Path

from mkdocs.structure.files import File

import grokmetrics as gm


def on_files(files, config):
    runs = gm.SweepResults.load(Path(__file__).parents[1] / "examples/claims/paper_runs")
    main_first = sorted(
        runs, key=lambda run: (run.settings["decay"] != 1, run.settings["fraction"])
    )
    report = gm.Report(main_first, title="The fading slate: the paper's runs")
    files.append(File.generated(config, "report.html", content=report.html()))
    return files
