"""Scores the forecast, the advice and the loss rule through the public API, as Markdown tables."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import corpus
import numpy as np
from corpus import Entry
from readme import publish

import grokmetrics as gm
from grokmetrics.measures import AblationCurve

MOMENTS = {"A fifth": 0.2, "A third": 1 / 3, "60%": 0.6, "80%": 0.8}
TIGHT, NOISE = 1.05, 0.01


class Group(NamedTuple):
    name: str
    entries: list[Entry]
    columns: tuple[str, ...]


def groups(ours: list[Entry], public: list[Entry]) -> Iterator[Group]:
    def of(*sources: str) -> list[Entry]:
        return [each for each in ours + public if each.source in sources]

    transformers, mlps = of("normalized transformer"), of("modular", "group")
    yield Group("Transformers, all that `train` logs", transformers, corpus.EVERYTHING)
    yield Group("Transformers, no logit score or decay", transformers, corpus.STANDARD)
    yield Group("Transformers, accuracy, loss and norm", transformers, corpus.CURVES)
    yield Group("MLPs, all that `train` logs", mlps, corpus.EVERYTHING)
    yield Group("MLPs, wave share and no margin score", mlps, corpus.NO_MARGIN)
    yield Group("One layer without norms", of("transformer"), corpus.EVERYTHING)
    yield Group("Parity and digits", of("parity", "digits"), corpus.EVERYTHING)
    yield Group("Torch's encoder, left out", of("torch's encoder"), corpus.EVERYTHING)
    yield Group("Llama-style decoder, left out", of("Llama-style decoder"), corpus.EVERYTHING)
    yield Group("Public runs", public, corpus.CURVES)
    for source in sorted({each.source for each in public}):
        yield Group(f"— {source}", of(source), corpus.CURVES)


def table(title: str, header: list[str], rows: list[list]) -> None:
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |")


def by_source(entries: list[Entry]) -> dict[str, list[Entry]]:
    sources = sorted({each.source for each in entries})
    return {
        **{s: [each for each in entries if each.source == s] for s in sources},
        "**All**": entries,
    }


def median_error(entries: list[Entry], steps: list) -> str:
    """As a ratio less 1. A declined forecast is a miss."""
    ratios = np.array([step or np.inf for step in steps]) / [each.generalized for each in entries]
    error = np.median(np.maximum(ratios, 1 / ratios) - 1)
    return f"{error:.0%}" if error < np.inf else "miss"


def intervals(entries: list[Entry], forecasts: list) -> list[str]:
    given = [(each, f) for each, f in zip(entries, forecasts, strict=True) if f.step]
    covered = sum(f.low <= each.generalized <= f.high for each, f in given) / len(entries)
    width = np.median([f.high / f.low for _, f in given] or [np.nan])
    return [f"{covered:.0%}", f"{width:.1f}×", f"{1 - len(given) / len(entries):.0%}"]


def score_forecasts(scored: list[Group]) -> dict[str, list]:
    rows = []
    for name, entries, columns in scored:
        if late := [each for each in entries if each.is_late]:
            runs = [(each.history(columns), each.generalized) for each in late]
            asked = [
                [gm.forecast(history.until(int(share * end))) for history, end in runs]
                for share in MOMENTS.values()
            ]
            errors = [median_error(late, [f.step for f in forecasts]) for forecasts in asked]
            pooled = intervals(late * len(asked), [f for forecasts in asked for f in forecasts])
            each_moment = ", ".join(intervals(late, forecasts)[0][:-1] for forecasts in asked)
            rows.append([name, len(late), *errors, f"{pooled[0]} ({each_moment})", *pooled[1:]])
    doubling = [f"{max(2 * share, 0.5 / share) - 1:.0%}" for share in MOMENTS.values()]
    rows.append(["*Twice the present step*", "", *doubling, "", "", ""])
    table("The forecast", ["Runs", "n", *MOMENTS, "Covered", "High / low", "Declined"], rows)
    return {row[0]: row for row in rows}


def score_study(entries: list[Entry], calibration: list[Entry]) -> None:
    finished = [(each, each.history()) for each in (*entries, *calibration) if each.generalized]
    rows, found = [], {}
    for source, group in by_source([each for each in entries if each.is_late]).items():
        for entry in (each for each in group if id(each) not in found):
            others = [
                (other.generalized, history)
                for other, history in finished
                if other.source == entry.source and other.setting != entry.setting
            ]
            ends, like = zip(*others, strict=True)
            forecast = gm.forecast(entry.history().until(entry.generalized // 3), like=like)
            found[id(entry)] = forecast, np.median(ends)
        forecasts, medians = zip(*(found[id(each)] for each in group), strict=True)
        error, baseline = (median_error(group, s) for s in ([f.step for f in forecasts], medians))
        rows.append([source, len(group), error, *intervals(group, forecasts), baseline])
    header = ["Runs", "n", "Error", "Covered", "High / low", "Declined", "The others' median"]
    table("Public runs with `like=`, asked at a third of the way", header, rows)


def advised_stop(history: gm.History, budget: int) -> float:
    """As `stop_early` asks: at every row."""
    end = min(gm.grokking_times(history).generalized or budget, budget)
    for step in history.steps[history.steps < end].tolist():
        if gm.stopping_advice(history.until(step), budget=budget).stop:
            return step
    return np.inf


def patient_stop(history: gm.History, budget: int) -> float:
    """Once the test accuracy has set no record for half the budget."""
    steps, values = history.series("test_accuracy")
    is_gain = np.diff(np.maximum.accumulate(values), prepend=-np.inf) > 0
    waited = steps - np.maximum.accumulate(steps * is_gain)
    return steps[waited >= budget / 2].astype(float).min(initial=np.inf)


def score_advice(scored: list[Group]) -> dict[str, list]:
    stops = {}

    def stop(rule: Callable, entry: Entry, columns: tuple, budget: float, noise: float = 0):
        if (key := (rule, id(entry), columns, budget, noise)) not in stops:
            stops[key] = rule(entry.history(columns, noise=noise), int(budget))
        return stops[key]

    def kept(rule: Callable, group: Group, is_tight: bool, noise: float = 0) -> str:
        """Only a run that generalizes after a tenth of its own budget could be lost."""
        runs = [each for each in group.entries if (each.generalized or 0) > 0.1 * each.budget]
        count = sum(
            stop(rule, e, group.columns, TIGHT * e.generalized if is_tight else e.budget, noise)
            >= e.generalized
            for e in runs
        )
        return f"{count} of {len(runs)}"

    def saved(rule: Callable, group: Group) -> str:
        dead = [each for each in group.entries if each.is_dead]
        shares = [max(1 - stop(rule, e, group.columns, e.budget) / e.budget, 0) for e in dead]
        return f"{np.mean(shares):.0%} of {len(dead)}" if dead else "none dead"

    rows = [
        [
            group.name,
            *(kept(advised_stop, group, *how) for how in ([False], [True], [True, NOISE])),
            saved(advised_stop, group),
            kept(patient_stop, group, True, NOISE),
            saved(patient_stop, group),
        ]
        for group in scored
    ]
    header = ["Runs", "Kept", "Tight budget", "And noise", "Saved", "Patience keeps", "And saves"]
    table("The stopping advice", header, rows)
    return {row[0]: row for row in rows}


def publish_scores(forecasts: dict[str, list], advice: dict[str, list]) -> None:
    ours = "MLPs, all that `train` logs", "Transformers, all that `train` logs"
    others = "Public runs", "Torch's encoder, left out", "Llama-style decoder, left out"
    errors = [forecasts[name][3] for name in (*ours, *others)]
    text = (
        "{} on our held-out MLPs, {} on our transformers and {} on other people's runs. On two "
        "builds of transformer that it has never seen, it is {} and {}"
    )
    publish("forecast", text.format(*errors))
    mlps, transformers = (advice[name] for name in ours)
    text = (
        f"{mlps[1]} MLPs and {transformers[1]} transformers that grok after a tenth of their "
        f"budget. It saved {mlps[4].split()[0]} of the steps of dead MLPs, and "
        f"{transformers[4].split()[0]} of dead transformers'"
    )
    publish("advice", text)


def score_losses(entries: list[Entry]) -> None:
    rows = []
    for source, group in by_source(entries).items():
        pairs = [
            (e.generalized, gm.grokking_times(e.history(("train_loss", "test_loss"))).generalized)
            for e in group
        ]
        agree = np.mean([(true is None) == (found is None) for true, found in pairs])
        apart = [max(true / found, found / true) - 1 for true, found in pairs if true and found]
        false_yes = sum(true is None and found is not None for true, found in pairs)
        rows.append(
            [source, len(group), f"{agree:.1%}", false_yes, f"{np.median(apart or [np.nan]):.0%}"]
        )
    table(
        "Times from losses alone",
        ["Runs", "n", "Agree on whether", "False yes", "Steps apart"],
        rows,
    )


def score_table_or_rule(entries: list[Entry]) -> None:
    verdicts, counts = ("rule", "mixed", "table", "undetermined"), Counter()
    for entry in (each for each in entries if each.ablation):
        fields = {n: np.array(v) if len(v) > 1 else v[0] for n, v in entry.ablation.items()}
        curve, test = AblationCurve(**fields), entry.columns["test_accuracy"][-1]
        truth = "90% or more" if test >= 0.9 else "under 10%" if test < 0.1 else "between"
        counts[truth, gm.table_or_rule(curve).verdict] += 1
    rows = [[t, *(counts[t, v] for v in verdicts)] for t in ("90% or more", "between", "under 10%")]
    table("Table or rule", ["Final test accuracy", *verdicts], rows)


if __name__ == "__main__":
    parser = corpus.parser(__doc__)
    parser.add_argument("--only", default="", help="score the rows whose name starts with this")
    options = parser.parse_args()
    ours = [each for part in ("held-out", "left-out") for each in corpus.ours(options.corpus, part)]
    public = corpus.public(options.public, "held-out")
    scored = [g for g in groups(ours, public) if g.entries and g.name.startswith(options.only)]
    scores = score_forecasts(scored), score_advice(scored)
    if public and not options.only:
        publish_scores(*scores)
    if not options.only:
        score_table_or_rule(ours)
    if public and not options.only:
        score_study(public, corpus.public(options.public, "calibration"))
        score_losses(public)
