"""What the page draws of a remedy, a diagnosis and a trace."""

from typing import Any

from grokmetrics.branching import Remedy, Trial
from grokmetrics.diagnosis import Diagnosis
from grokmetrics.diagnosis.internal import looks_of, silenced_on, use_of
from grokmetrics.measures.internal import CLUSTERED
from grokmetrics.report._numbers import listed, thinned
from grokmetrics.tracing import Trace
from grokmetrics.tracing.internal import SHADES, Line, panels


def remedy_data(found: Remedy) -> dict[str, Any]:
    def trial_data(trial: Trial) -> dict[str, Any]:
        test = found.criterion.curves(trial.history)[1]
        assert test is not None
        end = trial.error or f"{test.show(test.values[-1])} after {test.steps[-1]:,} steps"
        about = {"label": f"{trial.name}: {end}", "column": test.name}
        return thinned(test.steps, y=test.values) | about

    return {
        "summary": found.summary,
        "code": found.code,
        "spent": found.spent,
        "trials": list(map(trial_data, found.trials)),
    }


def diagnosis_data(found: Diagnosis) -> dict[str, Any]:
    """A panel that has nothing to show is null."""
    basis, use, looks = found.basis, use_of(found), looks_of(found)
    layers = sorted(found.layers.items(), key=lambda each: each[0] != found.neuron_site)
    split, intact = silenced_on(found)
    return {
        "sentences": found.sentences,
        "keys": found.key_components,
        "axis": basis and basis.axis._asdict(),
        "power": basis and found.power is not None and listed(found.power[basis.components]),
        "use": use and {"title": use.title, "values": listed(use.values)},
        "attention": looks and looks._asdict() | {"shares": listed(looks.shares)},
        "silenced": bool(found.silenced)
        and {"scores": list(found.silenced.items()), "split": split, "intact": intact.accuracy},
        "neurons": [
            {
                "site": str(site),
                "component": each.component.tolist(),
                "explained": listed(each.explained),
                "chance": each.chance,
                "bar": CLUSTERED,
            }
            for site, each in layers
        ]
        or None,
        "answer": bool(found.probes)
        and {
            "scores": [(site, max(each.accuracy, 0)) for site, each in found.probes.items()],
            "control": max(max(found.probes.values()).control, 0),
            "first": found.answer_site,
        },
    }


def trace_data(found: Trace) -> dict[str, Any]:
    def line_data(line: Line) -> dict[str, Any]:
        look = {"style": line.style, "isDotted": line.is_dotted, "onset": line.onset}
        return {"label": line.label, "values": listed(line.values)} | look

    return {
        "sentences": found.sentences,
        "steps": found.history.steps.tolist(),
        "phases": [phase._asdict() | {"shade": SHADES[phase.name]} for phase in found.phases],
        "panels": [
            {"title": title, "isLogarithmic": is_logarithmic, "lines": [*map(line_data, lines)]}
            for title, lines, is_logarithmic in panels(found)
        ],
    }
