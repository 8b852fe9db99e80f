"""Assembling the page."""

import html
import json
from importlib.resources import files
from string import Template

from grokmetrics._support import checks
from grokmetrics._support.files import PathLike, replacing
from grokmetrics._support.palette import COLORS
from grokmetrics.analysis import Answer, four_questions
from grokmetrics.history import Runs, named_runs
from grokmetrics.report import _findings
from grokmetrics.report._data import run_data

_OPEN_RUNS = 8  # more than this, and the list of findings starts folded


class Report:
    """Findings in sentences, then three interactive views. One HTML file that works offline.

    It displays itself in a notebook. The training slider shows the spectrum and circles of runs
    that tracked a `snapshot`. The wave chooser shows each `ablation_curve` that was recorded, and
    one named "train_ablation" gets a verdict of table or rule.

    Args:
        runs: A history, histories or runs by name, or a sweep's results.
        title: The page's heading.
        budget: For `stopping_advice`.

    Attributes:
        summary: A sentence on all the runs, if there are several.
        findings: Each run's sentences, by name.
        answers: The `four_questions`.

    Examples:
        >>> from grokmetrics import History
        >>> run = History([{"step": 900, "train_accuracy": 1, "test_accuracy": 1}])
        >>> Report({"baseline": run}).findings["baseline"][0]
        'Generalised by step 900, with no delay.'
    """

    def __init__(
        self,
        runs: Runs,
        *,
        title: str = "Grokking report",
        budget: int | None = None,
    ) -> None:
        self.title, self._runs = title, named_runs(runs)
        for name in (name for name, run in self._runs.items() if not run.history):
            raise ValueError(f"runs has no rows for {name!r}. Pass a History with rows.")
        self.summary = _findings.summary(self._runs)
        self.findings = {name: _findings.about(r.history, budget) for name, r in self._runs.items()}
        timed = [run for run in self._runs.values() if _findings.has_accuracies(run.history)]
        self.answers: list[Answer] = four_questions(timed) if timed else []

    def html(self) -> str:
        """The whole page, with Plotly inside it."""
        with checks.needs_extra("report"):
            from plotly.offline import get_plotlyjs
        runs = [{"name": name, **run_data(run.history)} for name, run in self._runs.items()]
        data = json.dumps({"colors": COLORS, "runs": runs}, separators=(",", ":"))
        assets = files("grokmetrics.report")
        return Template(assets.joinpath("page.html").read_text("utf-8")).substitute(
            title=html.escape(self.title),
            findings=self._findings_html(),
            data=data.replace("<", "\\u003c"),  # so that no name can end the script
            plotly=get_plotlyjs(),
            controls=assets.joinpath("controls.js").read_text("utf-8"),
        )

    def save(self, path: PathLike) -> None:
        """Writes the page to an .html file."""
        if not str(path).lower().endswith((".html", ".htm")):
            raise ValueError(f"path is {str(path)!r}. End it in .html.")
        page = self.html()
        with replacing(path) as file:
            file.write(page.encode())

    def __str__(self) -> str:
        blocks = [self.summary] if self.summary else []
        blocks += ["\n  ".join([name, *sentences]) for name, sentences in self.findings.items()]
        return "\n\n".join([*blocks, *map(str, self.answers)])

    def _repr_html_(self) -> str:
        # In a frame, so that neither the notebook's styles nor a second report can interfere.
        return (
            f'<iframe srcdoc="{html.escape(self.html())}" sandbox="allow-scripts allow-downloads" '
            'style="width: 100%; height: 900px; border: 0"></iframe>'
        )

    def _findings_html(self) -> str:
        text = html.escape
        runs = "".join(
            f"<details{' open' * (len(self.findings) == 1)}><summary><b>{text(name)}</b>: "
            f"{text(headline)}</summary><ul>{''.join(f'<li>{text(s)}</li>' for s in rest)}</ul>"
            "</details>"
            for name, (headline, *rest) in self.findings.items()
        )
        if len(self.findings) > _OPEN_RUNS:
            runs = (
                f"<details><summary>Each of the {len(self.findings)} runs</summary>{runs}</details>"
            )
        answers = "".join(
            f"<li><b>{text(each.question)}</b> {each.answer.capitalize()}. {text(each.evidence)}"
            + (f" <i>Next: {text(each.next_run)}</i></li>" if each.next_run else "</li>")
            for each in self.answers
        )
        questions = f"<h2>Four questions</h2><ol>{answers}</ol>" if answers else ""
        return f"<p>{text(self.summary)}</p>{runs}{questions}"
