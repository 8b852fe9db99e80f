"""The report's sentences, and the row of its table for each run."""

from collections import Counter
from collections.abc import Collection
from typing import Final, NamedTuple

from grokmetrics import analysis
from grokmetrics.analysis import Advice, Criterion, Events, Forecast, GrokkingTimes
from grokmetrics.analysis.internal import headline
from grokmetrics.history import History
from grokmetrics.measures import AblationCurve

_LOST: Final = ("hopeless", "diverged", "collapsed")


class Outcome(NamedTuple):
    """What the analyses say of one run. Without a test score, it has no `times`."""

    times: GrokkingTimes | None
    events: Events
    forecast: Forecast
    advice: Advice
    sentences: list[str]


def outcome_of(history: History, criterion: Criterion, budget: int | None) -> Outcome:
    has_test = criterion.curves(history)[1] is not None
    times = analysis.grokking_times(history, criterion=criterion) if has_test else None
    events = analysis.find_events(history, criterion=criterion)
    forecast = analysis.forecast(history, criterion=criterion)
    advice = analysis.stopping_advice(history, budget=budget, criterion=criterion)

    sentences = [headline(history, criterion, has_a_date=forecast.step is not None)]
    if times is not None and times.generalized is None:
        sentences.append(str(forecast))
    sentences += [advice.reason, *(str(e) for e in events.events if e.kind != "slingshot")]
    if spikes := events.of("slingshot"):
        steps = ", ".join(f"{spike.start:,}" for spike in spikes[:8]) + ", …" * (len(spikes) > 8)
        sentences.append(f"Slingshots, {len(spikes)} seen: step {steps}.")
    sentences += [*_mechanism(history, criterion), *events.notes, *history.notes]
    return Outcome(times, events, forecast, advice, sentences)


def summary(outcomes: Collection[Outcome]) -> str:
    times = [each.times for each in outcomes if each.times is not None]
    if len(outcomes) <= 1:
        return " ".join(each.sentences[0] for each in outcomes)
    if not times:
        return (
            f"None of the {len(outcomes)} runs has a test accuracy or a test loss to judge it by."
        )
    rules = {each.rule for each in times}
    goal = f"reached {rules.pop()}" if len(rules) == 1 else "generalized"
    steps = sorted(each.generalized for each in times if each.generalized is not None)
    text = f"{len(steps)} of {len(times)} runs {goal}"
    if len(set(steps)) > 1:
        text += f", between steps {steps[0]:,} and {steps[-1]:,}"
    elif steps:
        text += f", at step {steps[0]:,}"
    unjudged = len(outcomes) - len(times)
    text += f"; {unjudged} more logged no test score." if unjudged else "."
    return text + _to_stop(outcomes)


def _to_stop(outcomes: Collection[Outcome]) -> str:
    verdicts = Counter(each.advice.verdict for each in outcomes)
    lost = {each: verdicts[each] for each in _LOST if verdicts[each]}
    kinds = " and ".join(f"{count} as {verdict}" for verdict, count in lost.items())
    return f" The advice is to stop {kinds}." if lost else ""


def ablations(history: History) -> dict[str, tuple[int, AblationCurve]]:
    """The last step and value of each recorded ablation curve, by the name it was given."""
    curves = {}
    for column in history.columns:
        name = column.removesuffix("_keep_control")
        if all(f"{name}_{field}" in history for field in AblationCurve._fields[:4]):
            fields = (f for f in AblationCurve._fields if f"{name}_{f}" in history)
            curve = AblationCurve(**{f: history.series(f"{name}_{f}")[1][-1] for f in fields})
            curves[name] = int(history.series(column)[0][-1]), curve
    return curves


def _mechanism(history: History, criterion: Criterion) -> list[str]:
    if (recorded := ablations(history).get("train_ablation")) is None:
        return []
    step, (verdict, evidence, *_) = recorded[0], analysis.table_or_rule(recorded[1])
    test = criterion.curves(history.until(step))[1]
    if verdict == "table" and test is not None and test.is_halfway[-1]:
        verdict, evidence = (
            "undetermined",
            f"{evidence} But it generalizes, by a rule of another kind.",
        )
    return [f"Table or rule, at step {step:,}: {verdict}. {evidence}"]
