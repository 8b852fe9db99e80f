"""Sparse parity: the weights on the three relevant bits rise while accuracy is still at chance."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import torch
from torch import nn

import grokmetrics as gm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=9_600)
parser.add_argument("--out", type=Path, default=Path("results"))
options = parser.parse_args()


def hinge(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return (1 - logits[:, 0] * (2 * labels - 1)).relu().mean()


def bit_shares(model: nn.Module) -> dict[str, torch.Tensor]:
    power = task.basis.power(model[0].weight.T)
    return {
        "weakest_relevant": power[:3].min() / power.sum(),
        "strongest_other": power[3:].max() / power.sum(),
    }


# The setting of Merrill, Tsilivis and Shukla (2023).
torch.manual_seed(0)
task = gm.sparse_parity(40, 3)
model = nn.Sequential(nn.Linear(40, 1000), nn.ReLU(), nn.Linear(1000, 1, bias=False))
optimizer = torch.optim.SGD(model.parameters(), 0.1, weight_decay=0.01)
tracker = gm.Tracker(model, measures={"bit": bit_shares}, every=32)
history = gm.train(
    model, optimizer, task, steps=options.steps, batch_size=32, loss=hinge, tracker=tracker
)
history.save(options.out / "parity.csv")

ahead = history["bit_weakest_relevant"] > 1.1 * history["bit_strongest_other"]
for name, rows in {
    "The three bits lead by 10%": ahead,
    "Test accuracy passes 60%": history["test_accuracy"] > 0.6,
}.items():
    if rows.any():
        row = history.row(rows.argmax())
        print(f"{name} at step {row['step']:,} (test accuracy {row['test_accuracy']:.1%}).")
print(gm.diagnose(model, task))

figure, axes = plt.subplots(1, 2, figsize=(8.6, 3.2), layout="constrained")
gm.plot.history(history, ax=axes[0])
gm.plot.history(history, ["bit_weakest_relevant", "bit_strongest_other"], ax=axes[1])
axes[1].set(yscale="log", ylabel="share of the first layer's power")
figure.savefig(options.out / "parity.png", dpi=110)
