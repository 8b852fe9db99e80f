"""Tries `find_remedy` on stuck runs, beside fixed changes and carrying on. It prints Markdown.

Each run is kept in results/remedies as it ends, so that a second call goes on from there.
"""

import argparse
import copy
import math

import numpy as np
import stuck_runs
import torch
import torch.nn.functional as F
from readme import publish
from score_forecast import table
from stuck_runs import Stuck

import grokmetrics as gm
from grokmetrics.branching._prescription import Prescription
from grokmetrics.branching._search import FIRST_TRIALS

SOONER = 10  # a rescued run is left alone for this many times what its search cost,
LONGEST = 22_000  # or a transformer for the budget, if that would take more steps than this


def plain_loop(run: Stuck, code: str, steps: int, *, is_fixed: bool = False) -> float:
    """The step at which a copy generalizes once the code is pasted, on batches of its own.

    A fixed change is given up once the outputs no longer depend on the input.
    """
    model, optimizer = copy.deepcopy((run.model, run.optimizer))
    exec(code, {"optimizer": optimizer})
    device = next(model.parameters()).device
    inputs, labels = (each.to(device) for each in run.task.train)
    for step in range(1, steps + 1):
        rows = torch.randperm(len(labels), device=device)[: run.batch_size]
        outputs = model(inputs[rows])
        if run.task.loss == "mse":
            loss = F.mse_loss(outputs, F.one_hot(labels[rows], outputs.shape[1]).float())
        else:
            loss = F.cross_entropy(outputs, labels[rows])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        is_due = step % (50 if step <= 1000 else 100 if step <= 5000 else 500) == 0 or step == steps
        if is_due and gm.evaluate(model, *run.task.test).accuracy >= 0.95:
            return step
        is_wiped_out = step % 1000 == 0 and is_fixed and outputs.detach().std(0).max() < 0.01
        if is_wiped_out:
            break
    return math.inf


def tried(budget: int, is_hopeless: bool, **setting) -> gm.History:
    torch.set_flush_denormal(True)  # decayed weights and vanishing gradients would be slow
    run = stuck_runs.stuck(**setting)
    remedy = gm.find_remedy(*run[:3], budget=budget, batch_size=run.batch_size)
    row = {"found": math.inf if remedy.step is None else remedy.step, "spent": remedy.spent}
    if is_hopeless:
        return gm.History([{"step": 0, **row}])
    is_cheap = "MLP" in setting["network"] or SOONER * remedy.spent <= LONGEST
    row["waited"] = max(SOONER * remedy.spent * (is_cheap and remedy.step is not None), budget)
    row["alone"] = plain_loop(run, "", row["waited"])
    if row["alone"] <= budget:  # so it was not stuck
        return gm.History([{"step": 0, **row}])
    row["pasted"] = plain_loop(run, remedy.code, budget) if remedy.code else math.inf
    codes = [Prescription.of(run.optimizer, *pair).code for pair in FIRST_TRIALS]
    fixed = (plain_loop(run, code, budget, is_fixed=True) for code in codes)
    row["first"] = next(fixed)  # the best single change on the tuning runs
    row["can_be"] = row["first"] < math.inf or any(step < math.inf for step in fixed)
    return gm.History([{"step": 0, **row}])


def hopeless(settings: list[dict]) -> list[dict]:
    """With shuffled labels, and with a quarter of the data."""
    shuffled = [each | {"is_shuffled": True} for each in settings[:7]]
    pairs = [each for each in settings[9:15] if each["problem"] in ("modular", "group")]
    return shuffled + [each | {"fraction": each["fraction"] / 4} for each in pairs]


def scores(rows: list[dict], budget: int) -> list:
    def rescues(column: str) -> tuple[list[dict], str]:
        rescued = [row for row in rows if row[column] < math.inf]
        among = sum(bool(row["can_be"]) for row in rescued)
        return rescued, f"{among}" + f" and {len(rescued) - among} more" * (len(rescued) > among)

    def median(column: str, among: list[dict]) -> str:
        return f"{np.median([row[column] for row in among] or [np.nan]):,.0f}"

    (searched, by_search), (fixed, by_fixed) = rescues("found"), rescues("first")
    pasted = sum(row["pasted"] <= budget for row in searched)
    can_be = sum(bool(row["can_be"]) for row in rows)
    steps = median("spent", searched), median("found", searched), median("first", fixed)
    return [len(rows), can_be, by_search, pasted, by_fixed, *steps]


def report(results: gm.SweepResults, budget: int) -> str:
    """Prints the scores, and returns the README's sentence."""
    rows = [{**run.settings, **run.history.row(0)} for run in results]
    hopeless_rows = [row for row in rows if row["is_hopeless"]]
    stuck = [row for row in rows if not row["is_hopeless"] and row["alone"] > budget]
    groups = {
        "Transformers": [row for row in stuck if "MLP" not in row["network"]],
        "MLPs": [row for row in stuck if "MLP" in row["network"]],
    }
    for kind in ("problem", "optimizer"):
        for value in sorted({row[kind] for row in stuck}):
            groups[f"— {value}"] = [row for row in stuck if row[kind] == value]
    groups["**All**"] = stuck
    header = ["Runs", "Stuck", "Can be rescued", "By the search", "Pasted", "By the fixed change"]
    header += ["Steps of the search", "Of its remedy", "Of the fixed change"]
    table("Stuck runs", header, [[name, *scores(g, budget)] for name, g in groups.items() if g])
    print(f"\nNot stuck: {len(rows) - len(stuck) - len(hopeless_rows)}.")
    rescued = [row for row in stuck if row["found"] < math.inf]
    sooner = [min(row["alone"], row["waited"]) / row["spent"] for row in rescued]
    print(f"Times sooner than carrying on, at least: {np.sort(sooner).round(1).tolist()}.")
    print(f"Generalized when left alone: {sum(row['alone'] < math.inf for row in rescued)}.")
    claimed = sum(row["found"] < math.inf for row in hopeless_rows)
    print(f"Remedies claimed on {len(hopeless_rows)} hopeless runs: {claimed}.")
    count, can_be, by_search, _, by_fixed, *_ = scores(stuck, budget)
    return (
        f"of {count} stuck MLPs and transformers, {can_be} could be rescued by a fixed change of "
        f"rate and decay. `find_remedy` rescued {by_search.split()[0]} of those, and the best "
        f"single change {by_fixed.split()[0]}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=stuck_runs.RUNS, default="held-out")
    parser.add_argument("--runs", type=int, help="the first so many, for a trial")
    parser.add_argument("--budget", type=int, default=5000)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    drawn = stuck_runs.settings(options.part)[: options.runs]
    wanted = [each | {"is_hopeless": False} for each in drawn]
    wanted += [each | {"is_hopeless": True} for each in hopeless(drawn)]
    wanted = [each | {"budget": options.budget, "device": options.device} for each in wanted]
    results = gm.sweep(tried, wanted, directory=f"results/remedies/{options.part}")
    sentence = report(results, options.budget)
    if options == parser.parse_args([]):
        publish("remedies", sentence)
