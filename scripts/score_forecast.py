"""Scores the forecast, the advice and the loss rule through the public API, as Markdown tables."""

from collections import Counter
from collections.abc import Callable

import corpus
import numpy as np
from corpus import Entry

import grokmetrics as gm
from grokmetrics.measures import AblationCurve

Rule = Callable[[Entry], int]  # the step at which it would have stopped the run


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


def without(entry: Entry, *words: str) -> Entry:
    rows = (
        {n: v for n, v in row.items() if not any(w in n for w in words)} for row in entry.history
    )
    return entry._replace(history=gm.History(rows))


def late(entries: list[Entry]) -> list[Entry]:
    return [each for each in entries if (each.generalized or 0) >= corpus.LATE]


def median_error(entries: list[Entry], steps: list) -> str:
    """As a ratio less 1. A declined forecast is a miss."""
    ratios = np.array(
        [(s or np.inf) / each.generalized for each, s in zip(entries, steps, strict=True)]
    )
    error = np.median(np.maximum(ratios, 1 / ratios) - 1)
    return f"{error:.0%}" if error < np.inf else "miss"


def asked(entries: list[Entry], share: float, study: Callable | None = None) -> list:
    return [
        gm.forecast(each.history.until(int(share * each.generalized)), like=study and study(each))
        for each in entries
    ]


def interval(entries: list[Entry], forecasts: list) -> list[str]:
    given = [(each, f) for each, f in zip(entries, forecasts, strict=True) if f.step]
    covered = sum(f.low <= each.generalized <= f.high for each, f in given) / len(entries)
    width = np.median([f.high / f.low for _, f in given] or [np.nan])
    return [f"{covered:.0%}", f"{width:.1f}×", len(entries) - len(given)]


def straight_line(entry: Entry, share: float) -> float | None:
    """Through the last third of the margin score, or else of the test accuracy."""
    name, goal = (
        ("test_margin_score", 1.645)
        if "test_margin_score" in entry.history
        else ("test_accuracy", 0.95)
    )
    steps, values = entry.history.until(int(share * entry.generalized)).series(name)
    recent = steps >= min(2 * steps[-1] / 3, steps[-2])
    slope, offset = np.polyfit(steps[recent], values[recent], 1)
    return max((goal - offset) / slope, steps[-1]) if slope > 0 else None


def score_forecasts(title: str, entries: list[Entry]) -> None:
    rows = []
    for source, group in by_source(late(entries)).items():
        for share, words in ((1 / 3, "a third"), (0.6, "60%")):
            forecasts = asked(group, share)
            line = median_error(group, [straight_line(each, share) for each in group])
            doubled = median_error(group, [2 * share * each.generalized for each in group])
            error = median_error(group, [f.step for f in forecasts])
            rows.append(
                [
                    source,
                    len(group),
                    words,
                    f"**{error}**",
                    *interval(group, forecasts),
                    line,
                    doubled,
                ]
            )
    header = ["Runs", "n", "Asked at", "Error", "Covered", "High / low", "Declined"]
    table(title, [*header, "Straight line", "Twice the step"], rows)


def score_study(entries: list[Entry], calibration: list[Entry]) -> None:
    def others(entry: Entry) -> list[Entry]:
        return [
            each
            for each in (*entries, *calibration)
            if each.source == entry.source and each.setting != entry.setting and each.generalized
        ]

    rows = []
    for source, group in by_source(late(entries)).items():
        forecasts = asked(group, 1 / 3, lambda entry: [each.history for each in others(entry)])
        medians = [np.median([other.generalized for other in others(each)]) for each in group]
        error = median_error(group, [f.step for f in forecasts])
        rows.append(
            [
                source,
                len(group),
                f"**{error}**",
                *interval(group, forecasts),
                median_error(group, medians),
            ]
        )
    header = ["Runs", "n", "Error", "Covered", "High / low", "Declined", "The others' median"]
    table("Public runs with `like=`, asked at a third of the way", header, rows)


def advice(entry: Entry) -> int:
    for step in entry.history.steps:
        if step >= (entry.generalized or entry.budget):
            break
        if gm.stopping_advice(entry.history.until(step), budget=entry.budget).stop:
            return step
    return entry.budget + (entry.generalized or 0)


def patience(share: float) -> Rule:
    def stop_step(entry: Entry) -> int:
        steps, values = entry.history.series("test_accuracy")
        is_gain = np.diff(np.maximum.accumulate(values), prepend=-np.inf) > 0
        waited = steps - np.maximum.accumulate(steps * is_gain)
        return steps[waited >= share * entry.budget].min(
            initial=entry.budget + (entry.generalized or 0)
        )

    return stop_step


def kept_and_saved(rule: Rule, entries: list[Entry]) -> tuple[list[bool], list[float]]:
    """Only runs that generalize after a tenth of the budget could be lost, and so count as kept."""
    kept = [rule(e) >= e.generalized for e in entries if (e.generalized or 0) > 0.1 * e.budget]
    return kept, [max(1 - rule(each) / each.budget, 0) for each in entries if each.is_dead]


def score_advice(title: str, entries: list[Entry], calibration: list[Entry], keep: float) -> None:
    safe = (
        s
        for s in np.arange(0.05, 1, 0.05)
        if np.mean(kept_and_saved(patience(s), calibration)[0] or [1]) >= keep
    )
    share, rows = next(safe, 1), []
    for source, group in by_source(entries).items():
        rows.append([source])
        for kept, saved in (kept_and_saved(rule, group) for rule in (advice, patience(share))):
            rows[-1] += [
                f"{sum(kept)} of {len(kept)}",
                f"{np.mean(saved):.0%} of {len(saved)}" if saved else "none dead",
            ]
    table(
        title,
        ["Runs", "Kept", "Saved", f"Patience of {share:.0%} of the budget: kept", "Saved"],
        rows,
    )


def score_losses(entries: list[Entry]) -> None:
    rows = []
    for source, group in by_source(entries).items():
        pairs = [
            (e.generalized, gm.grokking_times(without(e, "accuracy").history).generalized)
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
    for last in (each.history.row(-1) for each in entries if "ablation_keep" in each.history):
        curve = AblationCurve(**{n: last[f"ablation_{n}"] for n in AblationCurve._fields})
        test = last["test_accuracy"]
        truth = "90% or more" if test >= 0.9 else "under 10%" if test < 0.1 else "between"
        counts[truth, gm.table_or_rule(curve).verdict] += 1
    rows = [[t, *(counts[t, v] for v in verdicts)] for t in ("90% or more", "between", "under 10%")]
    table("Table or rule", ["Final test accuracy", *verdicts], rows)


if __name__ == "__main__":
    parser = corpus.parser(__doc__)
    parser.add_argument("--part", choices=["calibration", "held-out"], default="held-out")
    options = parser.parse_args()
    ours, ours_before = (
        corpus.ours(options.corpus, part) for part in (options.part, "calibration")
    )
    public, public_before = (
        corpus.public(options.public, p) for p in (options.part, "calibration")
    )
    if late(ours):
        score_forecasts("Our runs, with the margin score", ours)
    score_advice("Advice on our runs, with the margin score", ours, ours_before, 0.98)
    score_table_or_rule(ours)
    if public:
        score_forecasts("Public runs, with the standard columns", public)
        score_study(public, public_before)
        score_advice("Advice on public runs", public, public_before, 0.97)
        score_losses(public)
