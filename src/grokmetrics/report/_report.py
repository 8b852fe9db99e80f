"""Assembling the page."""

import html
import re
from collections.abc import Mapping
from itertools import takewhile
from typing import TypeVar

from grokmetrics import analysis
from grokmetrics._support import checks
from grokmetrics._support.files import PathLike, replacing
from grokmetrics._support.palette import COLORS
from grokmetrics.analysis import Answer, Criterion
from grokmetrics.criterion import criterion_of
from grokmetrics.diagnosis import Diagnosis
from grokmetrics.history import Run, Runs, conditions, named_runs
from grokmetrics.report import _data, _findings
from grokmetrics.tracing import Trace

Finding = TypeVar("Finding", Diagnosis, Trace)


class Report:
    """One HTML file that works offline, and displays itself in a notebook.

    It opens with a sentence and a table: each run's status, its times or forecast, and the advice.
    Charts follow. A sweep also gets its time to generalize and its phase diagram, a run that
    tracked a `snapshot` its spectrum and circles, and a recorded `ablation_curve` a view of its
    own.

    Args:
        runs: A history, a sweep's results, or a list or dict of those. Or a `Diagnosis` or a
            `Trace` alone.
        title: The page's heading.
        budget: For `stopping_advice`.
        criterion: What fitted and generalized mean.
        diagnosis: What `diagnose` found, or several findings by name.
        trace: What `trace` found, or several by name.

    Attributes:
        summary: The opening sentence.
        findings: Each run's sentences, by name. The first is its headline.
        answers: The `four_questions`.

    Raises:
        ValueError: If there is no run, or one has no rows.

    Examples:
        >>> from grokmetrics import History
        >>> rows = [(0, 0.0, 0.0), (100, 1.0, 0.1), (900, 1.0, 0.97)]
        >>> run = History(dict(zip(("step", "train_accuracy", "test_accuracy"), r)) for r in rows)
        >>> Report({"baseline": run}).summary
        'Memorized by step 100 and generalized at step 900, a delay of 800 steps.'
    """

    def __init__(
        self,
        runs: Runs | Diagnosis | Trace,
        *,
        title: str = "Grokking report",
        budget: int | None = None,
        criterion: Criterion | None = None,
        diagnosis: Diagnosis | Mapping[str, Diagnosis] | None = None,
        trace: Trace | Mapping[str, Trace] | None = None,
    ) -> None:
        self.title, self._criterion = title, criterion_of(criterion)
        self._runs = {} if isinstance(runs, Diagnosis | Trace) else named_runs(runs)
        self._diagnoses = _by_name(runs if isinstance(runs, Diagnosis) else diagnosis)
        self._traces = _by_name(runs if isinstance(runs, Trace) else trace)
        for name in (name for name, run in self._runs.items() if not run.history):
            raise ValueError(f"runs has no rows for {name!r}. Pass a History with rows.")
        self._outcomes = {
            name: _findings.outcome_of(run.history, self._criterion, budget)
            for name, run in self._runs.items()
        }
        self.summary = _findings.summary(self._outcomes.values())
        self.findings = {name: outcome.sentences for name, outcome in self._outcomes.items()}
        self._timed = [run for name, run in self._runs.items() if self._outcomes[name].times]
        self.answers: list[Answer] = (
            analysis.four_questions(self._timed, criterion=criterion) if self._timed else []
        )

    def html(self) -> str:
        """The whole page, with Plotly inside it."""
        from jinja2 import Environment, PackageLoader, StrictUndefined

        with checks.needs_extra("report"):
            from plotly.offline import get_plotlyjs
        labels = _condition_labels(self._runs)
        runs = [
            {"name": name, "short": short, "setting": labels[name]}
            | _data.run_data(run, self._outcomes[name], self._criterion)
            for (name, run), short in zip(
                self._runs.items(), _shortened(list(self._runs)), strict=True
            )
        ]
        data = {
            "colors": COLORS,
            "runs": runs,
            "sweep": _data.sweep_data(self._timed, self._criterion),
            "diagnoses": [
                {"name": str(n)} | _data.diagnosis_data(d) for n, d in self._diagnoses.items()
            ],
            "traced": [{"name": str(n)} | _data.trace_data(t) for n, t in self._traces.items()],
        }
        loader = PackageLoader("grokmetrics.report", "page")
        environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
        environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
        environment.filters["step"] = "{:,}".format
        settings = dict.fromkeys(name for run in self._runs.values() for name in run.settings)
        return environment.get_template("page.html").render(
            report=self,
            rows=list(zip(runs, self._runs.values(), self._outcomes.values(), strict=True)),
            settings=[name for name in settings if not _is_shared(name, list(self._runs.values()))],
            has_sources=len({run.source for run in self._runs.values()}) > 1,
            data=data,
            plotly=get_plotlyjs(),
        )

    def save(self, path: PathLike) -> None:
        """Writes the page to an .html file."""
        if not str(path).lower().endswith((".html", ".htm")):
            raise ValueError(f"path is {str(path)!r}. End it in .html.")
        page = self.html()
        with replacing(path) as file:
            file.write(page.encode())

    def __str__(self) -> str:
        blocks = [self.summary] if len(self.findings) > 1 else []
        blocks += ["\n  ".join([name, *sentences]) for name, sentences in self.findings.items()]
        findings = [*self.answers, *self._diagnoses.values(), *self._traces.values()]
        return "\n\n".join([*blocks, *map(str, findings)])

    def _repr_html_(self) -> str:
        # In a frame, so that neither the notebook's styles nor a second report can interfere.
        return (
            f'<iframe srcdoc="{html.escape(self.html())}" title="{html.escape(self.title)}" '
            'sandbox="allow-scripts" style="width: 100%; height: 900px; border: 0"></iframe>'
        )


def _by_name(found: Finding | Mapping[str, Finding] | None) -> dict[str, Finding]:
    return dict(found) if isinstance(found, Mapping) else {} if found is None else {"model": found}


def _is_shared(name: str, runs: list[Run]) -> bool:
    return len(runs) > 1 and all(
        run.settings.get(name) == runs[0].settings.get(name) for run in runs
    )


def _condition_labels(runs: dict[str, Run]) -> dict[str, str]:
    """What each run shares with its other seeds, by the run's name."""
    by_content = {
        (id(run.history), id(run.settings), run.source): label or "all seeds"
        for label, seeds in (conditions(runs) if runs else {}).items()
        for run in seeds
    }
    return {
        name: by_content[id(run.history), id(run.settings), run.source]
        for name, run in runs.items()
    }


def _shortened(names: list[str]) -> list[str]:
    """Without the whole words that all of them start or end with."""
    words = [re.split(r"(?<=[/\\_ ])|(?=\.[a-z]+$)", name) for name in names]
    if len(names) < 2 or max(map(len, names)) <= 24:
        return names
    head = _shared_length(words)
    tail = _shared_length([each[head:][::-1] for each in words])
    short = ["".join(each[head : len(each) - tail]).strip("/\\_ ,") for each in words]
    return short if all(short) else names


def _shared_length(lists: list[list[str]]) -> int:
    return len(list(takewhile(lambda column: len(set(column)) == 1, zip(*lists, strict=False))))
