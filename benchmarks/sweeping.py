"""A sweep on every core, against plain runs one after another with torch's default threads."""

from baselines import plain_loop, plain_mlp
from timing import seconds, speedup
from training import ours

import grokmetrics as gm

RUNS, STEPS = 8, 8_000


def run(seed: int) -> gm.History:
    return ours(gm.EmbeddingMLP(59), gm.modular_addition(59, seed=seed), STEPS)


def main() -> None:
    one_plain, swept = seconds(
        lambda: plain_loop(plain_mlp(59), *gm.modular_addition(59).train, STEPS),
        lambda: gm.sweep(run, gm.grid(seed=range(RUNS)), progress=False),
        rounds=1,
        warm=False,
    )
    speedup(
        f"Sweep of {RUNS} runs of {STEPS:,} steps (baseline: one run × {RUNS})",
        RUNS * one_plain,
        swept,
    )
