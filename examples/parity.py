"""Sparse parity: the weights on the three relevant bits rise while accuracy is still at chance."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import torch
from torch import nn

import grokmetrics as gm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=5_000)
parser.add_argument("--out", type=Path, default=Path("results"))
options = parser.parse_args()


def hinge(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return (1 - logits[:, 0] * (2 * labels - 1)).relu().mean()


def bit_power(model: nn.Module) -> torch.Tensor:
    """The three relevant bits' mean power in the first layer, over the other bits'."""
    power = task.basis.power(model[0].weight.T)
    return power[:3].mean() / power[3:].mean()


# The setting of Merrill, Tsilivis and Shukla (2023).
torch.manual_seed(0)
task = gm.sparse_parity(40, 3)
model = nn.Sequential(nn.Linear(40, 1000), nn.ReLU(), nn.Linear(1000, 1, bias=False))
optimizer = torch.optim.SGD(model.parameters(), 0.1, weight_decay=0.01)
tracker = gm.Tracker(model, measures={"relevant_power": bit_power}, every=32)
history = gm.train(
    model, optimizer, task, steps=options.steps, batch_size=32, loss=hinge, tracker=tracker
)
history.save(options.out / "parity.csv")

for step in (0, 500, 1_000, 1_500, 2_000, 3_000):
    row = history.until(step).row(-1)
    print(
        f"Step {row['step']:5,}: power ratio {row['relevant_power']:.2f}, test accuracy "
        f"{row['test_accuracy']:.1%}"
    )
print(gm.diagnose(model, task))

figure, axes = plt.subplots(1, 2, figsize=(8.6, 3.2), layout="constrained")
gm.plot.history(history, ax=axes[0])
gm.plot.history(history, "relevant_power", ax=axes[1])
axes[1].set(yscale="log", ylim=(0.9, 3), ylabel="a relevant bit's power over another's")
figure.savefig(options.out / "parity.png", dpi=110)
