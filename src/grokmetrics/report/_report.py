"""Assembling the page."""

import html
from collections.abc import Mapping
from typing import Any

lazy from jinja2 import Environment, PackageLoader, StrictUndefined

from grokmetrics import analysis
from grokmetrics._support import checks
from grokmetrics._support.files import PathLike, replacing
from grokmetrics._support.labels import legible, shortened
from grokmetrics._support.palette import COLORS
from grokmetrics.analysis import Answer, Criterion
from grokmetrics.branching import Remedy
from grokmetrics.criterion import criterion_of
from grokmetrics.diagnosis import Diagnosis
from grokmetrics.history import Run, Runs, conditions, named_runs
from grokmetrics.report import _findings
from grokmetrics.report._answer_data import diagnosis_data, remedy_data, trace_data
from grokmetrics.report._run_data import band_data, run_data
from grokmetrics.report._sweep_data import sweep_data
from grokmetrics.tracing import Trace


class Report:
    """One HTML file that works offline, and displays itself in a notebook.

    It opens with a sentence and a table: each run's status, its times or forecast, and the advice.
    Charts follow. A sweep also gets its time to generalize and its phase diagram, a run that
    tracked a `snapshot` its spectrum and circles, and a recorded `ablation_curve` a view of its
    own. A view that has nothing to show is left out.

    Args:
        runs: A history, a sweep's results, or a list or dict of those. Or a `Remedy`, a
            `Diagnosis` or a `Trace` alone.
        title: The page's heading.
        budget: For `stopping_advice`.
        criterion: What fitted and generalized mean.
        remedy: What `find_remedy` found, or several findings by name.
        diagnosis: What `diagnose` found, or several by name.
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
        runs: Runs | Remedy | Diagnosis | Trace,
        *,
        title: str = "Grokking report",
        budget: int | None = None,
        criterion: Criterion | None = None,
        remedy: Remedy | Mapping[str, Remedy] | None = None,
        diagnosis: Diagnosis | Mapping[str, Diagnosis] | None = None,
        trace: Trace | Mapping[str, Trace] | None = None,
    ) -> None:
        self.title, self._criterion = title, criterion_of(criterion)
        self._runs = {} if isinstance(runs, Remedy | Diagnosis | Trace) else named_runs(runs)
        self._remedies = _by_name(Remedy, "remedy", remedy, runs)
        self._diagnoses = _by_name(Diagnosis, "diagnosis", diagnosis, runs)
        self._traces = _by_name(Trace, "trace", trace, runs)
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
        with checks.needs_extra("report"):
            from plotly.offline import get_plotlyjs
        loader = PackageLoader("grokmetrics.report", "page")
        environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
        environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
        environment.filters["step"] = "{:,}".format
        data, runs = self._data(), list(self._runs.values())
        return environment.get_template("page.html").render(
            report=self,
            rows=list(zip(data["runs"], runs, self._outcomes.values(), strict=True)),
            settings=_setting_columns(runs),
            has_sources=len({run.source for run in runs}) > 1,
            has_plain_logs=not all(run.settings for run in runs),
            data=data,
            plotly=get_plotlyjs(),
        )

    def _data(self) -> dict[str, Any]:
        """All that the page's script draws. It computes no statistic of its own."""
        criterion, groups = self._criterion, conditions(self._runs) if self._runs else {}
        places = {_identity(run): i for i, seeds in enumerate(groups.values()) for run in seeds}
        named = zip(self._runs.items(), shortened(self._runs), strict=True)
        return {
            "colors": COLORS,
            "runs": [
                {"name": name, "short": short, "condition": places[_identity(run)]}
                | run_data(run.history, self._outcomes[name], criterion)
                for (name, run), short in named
            ],
            "bands": [
                {"short": label or "all"} | band_data(seeds, criterion) if seeds[1:] else None
                for label, seeds in zip(shortened(groups), groups.values(), strict=True)
            ],
            "sweep": sweep_data(self._timed, criterion),
            "remedies": [{"name": n} | remedy_data(v) for n, v in self._remedies.items()],
            "diagnoses": [{"name": n} | diagnosis_data(v) for n, v in self._diagnoses.items()],
            "traced": [{"name": n} | trace_data(v) for n, v in self._traces.items()],
        }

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
        given = (self._remedies, self._diagnoses, self._traces)
        findings = [*self.answers, *(each for named in given for each in named.values())]
        return "\n\n".join([*blocks, *map(str, findings)])

    def _repr_html_(self) -> str:
        # In a frame, so that neither the notebook's styles nor a second report can interfere.
        return (
            f'<iframe srcdoc="{html.escape(self.html())}" title="{html.escape(self.title)}" '
            'sandbox="allow-scripts" style="width: 100%; height: 900px; border: 0"></iframe>'
        )


def _by_name[Finding](
    kind: type[Finding], argument: str, found: Any, runs: Any
) -> dict[str, Finding]:
    found = runs if found is None and isinstance(runs, kind) else found
    named = found if isinstance(found, Mapping) else {} if found is None else {"model": found}
    for each in (each for each in named.values() if not isinstance(each, kind)):
        raise TypeError(
            f"{argument} holds {each!r:.60}. Pass a {kind.__name__}, or a dict of them."
        )
    return {str(name): each for name, each in named.items()}


def _setting_columns(runs: list[Run]) -> dict[str, list[str]]:
    """Each run's value of the settings that tell it from the others, or of all if it is alone."""
    names = dict.fromkeys(name for run in runs for name in run.settings)
    columns = {name: legible(run.settings.get(name, "–") for run in runs) for name in names}
    return {name: own for name, own in columns.items() if len(runs) == 1 or len(set(own)) > 1}


def _identity(run: Run) -> tuple[object, ...]:
    """What stays the same when `conditions` makes a `Run` anew."""
    return id(run.history), id(run.settings), run.source
