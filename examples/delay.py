"""Is the paper's delay needed to build the rule (its claim C5)? Branch its run, and see.

If it is, a branch that leaves earlier must wait about as much longer, whatever is changed.
"""

import argparse
from pathlib import Path

import torch

import grokmetrics as gm
from grokmetrics import changes

CHANGES = {
    "L2 penalty": changes.together(changes.set_decay(0), changes.wrap(gm.L2Penalty, 1e-4)),
    "rate × 10": changes.set_rate(0.01),
}


def run(seed: int, steps: int) -> gm.SweepResults:
    torch.manual_seed(seed)
    task, model = gm.modular_addition(59, seed=seed), gm.EmbeddingMLP(59)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, (0.9, 0.98), weight_decay=1, fused=True)
    done, runs = 0, []
    for start in (steps // 10, steps, 3 * steps):
        gm.train(model, optimizer, task, steps=start - done)
        branches = gm.branch(model, optimizer, task, CHANGES, steps=steps, every=50)
        runs += [gm.Run({"branch step": start, **b.settings}, b.history) for b in branches]
        done = start
    return gm.SweepResults(runs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("results"))
    parser.add_argument("--steps", type=int, default=1_500, help="of each branch")
    parser.add_argument("--seeds", type=int, default=6)
    options = parser.parse_args()

    settings = gm.grid(seed=range(options.seeds), steps=[options.steps])
    results = gm.sweep(run, settings, directory=options.out / "delay")
    starts = sorted({each.settings["branch step"] for each in results})
    for name in ("control", *CHANGES):
        by_start = [results.where(change=name, **{"branch step": start}) for start in starts]
        medians = [gm.summarize_times(each).median for each in by_start]
        print(f"{name}: median further steps from steps {starts}: {medians}")
        print(
            "  Earliest against latest:", gm.compare_times(by_start[0], by_start[-1], paired=True)
        )
    ax = gm.plot.time_to_grok(results, "branch step")
    ax.set_ylabel("further steps to generalize")
    ax.figure.savefig(options.out / "delay.png", dpi=110)
