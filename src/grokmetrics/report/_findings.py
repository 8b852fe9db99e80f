"""The report's sentences."""

import math
from collections.abc import Mapping

from grokmetrics import analysis
from grokmetrics.history import History, Run
from grokmetrics.measures import AblationCurve


def has_accuracies(history: History) -> bool:
    return "train_accuracy" in history and "test_accuracy" in history


def ablations(history: History) -> dict[str, tuple[int, AblationCurve]]:
    """The last step and value of each recorded ablation curve, by the name it was given."""
    curves = {}
    for column in history.columns:
        name = column.removesuffix("_keep_control")
        fields = [f"{name}_{field}" for field in AblationCurve._fields]
        if all(field in history for field in fields):
            extras = {
                e: history.series(f"{name}_{e}")[1][-1]
                for e in AblationCurve.extras
                if f"{name}_{e}" in history
            }
            curve = AblationCurve(*(history.series(field)[1][-1] for field in fields), **extras)
            curves[name] = int(history.series(column)[0][-1]), curve
    return curves


def summary(runs: Mapping[str, Run]) -> str:
    times = [analysis.grokking_times(r.history) for r in runs.values() if has_accuracies(r.history)]
    steps = sorted(each.generalized for each in times if each.generalized is not None)
    if len(runs) == 1 or not times:
        return ""
    text = f"{len(steps)} of {len(times)} runs reached 95% test accuracy"
    if len(set(steps)) > 1:
        return f"{text}, between steps {steps[0]:,} and {steps[-1]:,}."
    return f"{text}, at step {steps[0]:,}." if steps else f"{text}."


def about(history: History, budget: int | None) -> list[str]:
    """One run's findings. The first is its headline."""
    events = analysis.find_events(history)
    sentences = [_headline(history)]
    sentences += [str(event) for event in events.events if event.kind != "slingshot"]
    if spikes := events.of("slingshot"):
        steps = ", ".join(f"{spike.start:,}" for spike in spikes[:8]) + ", …" * (len(spikes) > 8)
        sentences.append(f"Slingshots, {len(spikes)} in all: step {steps}.")
    if recorded := ablations(history).get("train_ablation"):
        mechanism = analysis.table_or_rule(recorded[1])
        sentences.append(
            f"Table or rule, at step {recorded[0]:,}: {mechanism.verdict}. {mechanism.evidence}"
        )
    return [*sentences, analysis.stopping_advice(history, budget=budget).reason, *events.notes]


def _headline(history: History) -> str:
    if not has_accuracies(history):
        return (
            f"Ran to step {history.steps[-1]:,}. Timing its generalisation needs the columns "
            f"train_accuracy and test_accuracy; it has {', '.join(history.columns[:12])}. "
            "Rename them with columns= or --column."
        )
    times = analysis.grokking_times(history)
    if times.generalized is None:
        accuracy = history.series("test_accuracy")[1][-1]
        final = "test accuracy is " + ("undefined" if math.isnan(accuracy) else f"{accuracy:.1%}")
        if times.memorized is None:
            return f"Had not memorised by step {times.last_step:,}, where {final}."
        return (
            f"Memorised by step {times.memorized:,}, and had not generalised by step "
            f"{times.last_step:,}, where {final}."
        )
    text = f"Generalised by step {times.generalized:,}, with no delay."
    if times.delay is not None and times.delay > 0:
        text = (
            f"Memorised by step {times.memorized:,} and generalised at step "
            f"{times.generalized:,}, a delay of {times.delay:,} steps."
        )
    if times.collapsed is not None:
        text += f" Test accuracy collapsed at step {times.collapsed:,}."
    return text
