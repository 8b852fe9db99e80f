"""Delayed generalization on real data: scikit-learn's digits, from a large initialization.

The recipe follows Omnigrok (Liu et al. 2022). The data are E. Alpaydin and C. Kaynak's
"Optical Recognition of Handwritten Digits", from the UCI repository.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import torch
from sklearn.datasets import load_digits
from torch import nn

import grokmetrics as gm
from grokmetrics import measures

TRAINING_IMAGES = 300


def run(scale: float, seed: int, steps: int) -> gm.History:
    torch.manual_seed(seed)
    pixels, digits = load_digits(return_X_y=True)
    order = torch.randperm(len(digits))
    images, labels = torch.tensor(pixels / 16).float()[order], torch.tensor(digits)[order]
    train, test = slice(TRAINING_IMAGES), slice(TRAINING_IMAGES, None)
    data = gm.Task(
        gm.Examples(images[train], labels[train]), gm.Examples(images[test], labels[test])
    )

    model = nn.Sequential(
        nn.Linear(64, 200), nn.ReLU(), nn.Linear(200, 200), nn.ReLU(), nn.Linear(200, 10)
    )
    for parameter in model.parameters():
        parameter.data *= scale
    inside = {
        "effective_rank": lambda model: measures.effective_rank(model[2].weight),
        "units": lambda model: measures.activation_sparsity(model, images[train]),
        "local_complexity": lambda model: measures.local_complexity(model, images[train]),
        "softmax_collapse": lambda model: measures.softmax_collapse(model(images[train])),
    }
    tracker = gm.Tracker(model, measures=inside, every=gm.log_spaced(steps, 80))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, weight_decay=0.2, fused=True)
    return gm.train(model, optimizer, data, steps=steps, loss="mse", tracker=tracker)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    settings = gm.grid(scale=[8, 1], seed=range(options.seeds), steps=[options.steps])
    results = gm.sweep(run, settings, directory=options.out / "digits")

    columns = ["weight_norm", "effective_rank", "units_inactive", "units_dead", "local_complexity"]
    for each in results:
        times = gm.grokking_times(each.history, threshold=0.9)
        print(f"{each.settings}: 90% on train at {times.memorized}, on test at {times.generalized}")
        fitted, last = each.history.until(times.memorized or 0).row(-1), each.history.row(-1)
        for name in ["test_accuracy", *columns, "softmax_collapse"]:
            print(f"  {name:17} {fitted[name]:7.3g} when fitted, {last[name]:7.3g} at the end")

    figure, axes = plt.subplots(2, 3, figsize=(12.3, 6.4), layout="constrained")
    runs = {f"initial weights ×{scale}": results.where(scale=scale).histories for scale in (8, 1)}
    gm.plot.history(results.where(scale=8).histories, log_steps=True, ax=axes[0, 0])
    axes[0, 0].set_title("initial weights ×8")
    for ax, column in zip(axes.flat[1:], columns, strict=True):
        gm.plot.compare(runs, column, log_steps=True, ax=ax)
    figure.savefig(options.out / "digits.png", dpi=110)
