"""Is this optimizer faster? Five ways to grok modular addition, in steps and in seconds."""

import argparse
import contextlib
import time
from pathlib import Path

import matplotlib.pyplot as plt
import torch

import grokmetrics as gm

# Each method's one setting is tuned on a seed of its own, and then compared on the others.
CANDIDATES = {
    "tuned decay": [1, 3, 10],
    "L2": [1e-5, 1e-4, 1e-3],
    "Grokfast": [1, 3, 10],
    "orthogonal gradients": [1e-3, 3e-3, 1e-2],
    "Muon": [3e-3, 1e-2, 3e-2],
}
TUNING_SEED = 100


class MuonBesideAdamW(torch.optim.AdamW):
    """Muon for the layers' matrices, and AdamW for the embedding and the biases."""

    def __init__(self, model: gm.EmbeddingMLP, lr: float) -> None:
        others = [model.embed.weight, model.hidden.bias, model.readout.bias]
        super().__init__(others, 1e-3, (0.9, 0.98), weight_decay=1, fused=True)
        self.muon = torch.optim.Muon([model.hidden.weight, model.readout.weight], lr)

    def step(self, closure) -> None:
        self.muon.zero_grad()
        super().step(closure)
        self.muon.step()


def optimizer_for(method: str, value: float, model: gm.EmbeddingMLP) -> torch.optim.Optimizer:
    if method == "Muon":
        return MuonBesideAdamW(model, value)
    lr = value if method == "orthogonal gradients" else 1e-3
    adam = torch.optim.Adam(model.parameters(), lr, (0.9, 0.98), fused=True)
    if method == "orthogonal gradients":
        return gm.OrthogonalGradients(adam)
    if method == "L2":
        return gm.L2Penalty(adam, value)
    return gm.DecoupledDecay(gm.Grokfast(adam) if method == "Grokfast" else adam, value)


class Generalized(Exception):
    pass


def run(method: str, value: float, seed: int, steps: int) -> gm.History:
    def finish(row: dict) -> None:
        if row.get("test_accuracy", 0) >= 0.99:
            raise Generalized

    torch.manual_seed(seed)
    task, model = gm.modular_addition(47, train_fraction=0.55, seed=seed), gm.EmbeddingMLP(47)
    optimizer, started = optimizer_for(method, value, model), time.process_time()
    clock = {"seconds": lambda _: time.process_time() - started}
    tracker = gm.Tracker(model, measures=clock, every=25, loggers=[finish])
    with contextlib.suppress(Generalized):
        gm.train(model, optimizer, task, steps=steps, tracker=tracker)
    return tracker.history


def fastest(results: gm.SweepResults) -> float:
    best = min(results, key=lambda each: gm.grokking_times(each.history).generalized or 10**9)
    return best.settings["value"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=5_000)
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()

    def sweep(values: dict, seeds: range | list) -> gm.SweepResults:
        settings = [
            s
            for m in values
            for s in gm.grid(method=[m], value=values[m], seed=seeds, steps=[options.steps])
        ]
        return gm.sweep(run, settings, directory=options.out / "optimizers")

    tuning = sweep(CANDIDATES, [TUNING_SEED])
    chosen = {method: [fastest(tuning.where(method=method))] for method in CANDIDATES}
    results = sweep(chosen, range(options.seeds))

    baseline = results.where(method="tuned decay")
    for method, (value,) in chosen.items():
        runs = results.where(method=method)
        print(f"{method} at {value:g}: median step {gm.summarize_times(runs).median}")
        for clock in ("step", "seconds") if method != "tuned decay" else ():
            print(f"  By {clock}: {gm.compare_times(runs, baseline, clock=clock)}")
    _, ax = plt.subplots(figsize=(7.5, 3.4), layout="constrained")
    gm.plot.time_to_grok(results, "method", ax=ax).figure.savefig(
        options.out / "optimizers.png", dpi=110
    )
