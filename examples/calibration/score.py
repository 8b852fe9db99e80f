"""Scores `stopping_advice` against patience, and `table_or_rule`, on the corpus."""

import argparse
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
from corpus import BUDGET

import grokmetrics as gm
from grokmetrics.measures import AblationCurve

Rule = Callable[[gm.History], int]  # the step at which it would have stopped the run


def advice(without: tuple[str, ...] = (), every: int = 100) -> Rule:
    def stop_step(history: gm.History) -> int:
        seen = gm.History()
        for row in history:
            if row["step"] % every == 0:
                seen.append(row.pop("step"), **{n: v for n, v in row.items() if n not in without})
                if gm.stopping_advice(seen, budget=BUDGET).stop:
                    break
        return seen.steps[-1]

    return stop_step


def patience(column: str, steps: int) -> Rule:
    def stop_step(history: gm.History) -> int:
        values = history[column] * (-1 if column.endswith("loss") else 1)
        best = np.maximum.accumulate(values)
        last_gain = np.maximum.accumulate(history.steps * (np.diff(best, prepend=-np.inf) > 0))
        return history.steps[history.steps - last_gain >= steps].min(initial=BUDGET)

    return stop_step


def score(rule: Rule, runs: gm.SweepResults) -> tuple[list[gm.Run], int, float]:
    """The grokking runs that it killed, how many there were, and the steps saved on dead runs."""
    killed, grokking, saved = [], 0, []
    for run in runs:
        generalized = gm.grokking_times(run.history).generalized
        if generalized is not None:
            grokking += 1
            killed += [run] * int(rule(run.history) < generalized)
        elif run.history["test_accuracy"].max() < 0.1:
            saved.append(1 - rule(run.history) / BUDGET)
    return killed, grokking, float(np.mean(saved or [np.nan]))


def shortest_safe_patience(column: str, runs: gm.SweepResults) -> int:
    safe = (n for n in range(100, BUDGET, 100) if not score(patience(column, n), runs)[0])
    return next(safe, BUDGET)


def main(folder: Path) -> None:
    parts = {name: gm.SweepResults.load(folder / name) for name in ("calibration", "held-out")}
    rules = {"`stopping_advice`": advice()}
    for column in ("test_accuracy", "test_loss"):
        steps = shortest_safe_patience(column, parts["calibration"])
        rules[f"Patience of {steps:,} steps on `{column}`"] = patience(column, steps)
    rules["Advice, logging every 500 steps"] = advice(every=500)
    rules["Advice, without `wave_share`"] = advice(("wave_share",))
    rules["Advice, without test data"] = advice(("test_loss", "test_accuracy"))
    rules["Advice, without share or norm"] = advice(("wave_share", "weight_norm"))

    print({name: len(runs) for name, runs in parts.items()})
    print("| Rule | Calibration: kept | saved | Held out: kept | saved |\n|---|---|---|---|---|")
    for name, rule in rules.items():
        scores = [score(rule, runs) for runs in parts.values()]
        cells = [f"{total - len(lost)} of {total} | {saved:.1%}" for lost, total, saved in scores]
        print(f"| {name} | {' | '.join(cells)} |")
    for run in score(advice(), parts["held-out"])[0]:
        generalized = gm.grokking_times(run.history).generalized
        print(f"Stopped at {advice()(run.history)}, groks at {generalized}: {run.settings}")

    verdicts, counts = ("rule", "mixed", "table", "undetermined"), Counter()
    for run in parts["held-out"]:
        curve = AblationCurve(*(run.history[f"ablation_{f}"][-1] for f in AblationCurve._fields))
        test = run.history["test_accuracy"][-1]
        truth = "90% or more" if test >= 0.9 else "under 10%" if test < 0.1 else "between"
        counts[truth, verdict := gm.table_or_rule(curve).verdict] += 1
        if (truth, verdict) in (("90% or more", "table"), ("under 10%", "rule")):
            print(f"Called a {verdict}, with test accuracy {test:.2f}: {run.settings}")
    print(f"\n| Held out: final test accuracy | {' | '.join(verdicts)} |\n|---|---|---|---|---|")
    for truth in ("90% or more", "between", "under 10%"):
        print(f"| {truth} | {' | '.join(str(counts[truth, each]) for each in verdicts)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/corpus"))
    main(parser.parse_args().out)
