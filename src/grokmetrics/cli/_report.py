"""`grokmetrics report`."""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import Any

from grokmetrics.analysis import Criterion, forecast, grokking_times, stopping_advice
from grokmetrics.history import History, Run, named_runs
from grokmetrics.report import Report
from grokmetrics.sweeps import SweepResults
from grokmetrics.sweeps.internal import is_sweep_folder

HELP = "findings and an HTML page, from logs or a sweep"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, help="log files, or sweep folders")
    parser.add_argument("-o", "--output", default="report.html", help="default: report.html")
    parser.add_argument("--title", default="Grokking report")
    parser.add_argument("--budget", type=int, help="the last step that you would pay for")
    parser.add_argument("--threshold", type=float, help="the test score that counts as generalized")
    parser.add_argument("--test", metavar="COLUMN", help="your own column for the test score")
    parser.add_argument(
        "--lower-is-better",
        action=argparse.BooleanOptionalAction,
        help="which way that column must go, where its name and first row leave that unclear",
    )
    parser.add_argument(
        "--column", action="append", default=[], metavar="OLD=NEW", help="rename a log's column"
    )
    parser.add_argument(
        "--percent",
        action=argparse.BooleanOptionalAction,
        help="whether accuracies are in percent, where a log leaves that unclear",
    )


def run(options: argparse.Namespace) -> tuple[dict[str, Any], str]:
    for rename in options.column:
        if "=" not in rename:
            raise ValueError(
                f"--column is {rename!r}. Pass OLD=NEW, such as val_acc=test_accuracy."
            )
    columns = dict(rename.rsplit("=", 1) for rename in options.column)
    runs: dict[str, Run] = {}
    for path in options.paths:
        if is_sweep_folder(path):
            results = SweepResults.load(path)
            runs |= named_runs({path: results} if len(options.paths) > 1 else results)
        else:
            runs |= named_runs({path: History.load(path, columns=columns, percent=options.percent)})
    criterion = Criterion(options.threshold, options.test, lower_is_better=options.lower_is_better)
    report = Report(runs, title=options.title, budget=options.budget, criterion=criterion)
    report.save(options.output)
    data = {
        "report": options.output,
        "runs": [
            {
                "name": name,
                "settings": run.settings,
                **_answers(run.history, criterion, options.budget),
                "findings": report.findings[name],
            }
            for name, run in runs.items()
        ],
        "questions": [answer._asdict() for answer in report.answers],
    }
    return data, f"{report}\n\nWrote {options.output}"


def _answers(history: History, criterion: Criterion, budget: int | None) -> dict[str, Any]:
    is_timed = criterion.curves(history)[1] is not None
    return {
        **(asdict(grokking_times(history, criterion=criterion)) if is_timed else {}),
        "forecast": forecast(history, criterion=criterion)._asdict(),
        "advice": stopping_advice(history, budget=budget, criterion=criterion)._asdict(),
    }
