"""Composition in the group A5 groks, and one representation takes over the embedding."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import torch

import grokmetrics as gm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=2_000)
parser.add_argument("--out", type=Path, default=Path("results"))
options = parser.parse_args()

torch.manual_seed(0)
task = gm.group_task("A5", train_fraction=0.6)
model = gm.EmbeddingMLP(60, embed_dim=64, hidden_dim=192)
optimizer = gm.L2Penalty(torch.optim.Adam(model.parameters(), 3e-3, (0.9, 0.98)), 3e-5)
measures = {
    "power": lambda model: task.basis.power(model.embed.weight),
    "logit": lambda model: gm.measures.logit_similarity(model, task),
}
tracker = gm.Tracker(model, measures=measures, every=20)
history = gm.train(model, optimizer, task, steps=options.steps, tracker=tracker)
history.save(options.out / "a5.csv")
print(gm.grokking_times(history))
print(gm.diagnose(model, task))

figure, axes = plt.subplots(1, 3, figsize=(12.3, 3.2), layout="constrained")
gm.plot.history(history, ax=axes[0])
shares = history["power"] / history["power"][:, 1:].sum(1, keepdims=True)
panels = {
    "share of the embedding's power": shares,
    "held-out logit similarity": history["logit_similarity"],
}
for ax, (label, values) in zip(axes[1:], panels.items(), strict=True):
    by_component = {
        f"{k} (dimension {task.basis.dimensions[k]})": gm.History(
            {"step": step, label: value}
            for step, value in zip(history.steps, values[:, k], strict=True)
        )
        for k in task.basis.components
    }
    gm.plot.compare(by_component, label, ax=ax)
figure.savefig(options.out / "a5.png", dpi=110)
