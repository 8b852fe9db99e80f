"""A regression that groks: a student with large initial weights, after Liu et al. (2022)."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import torch
from torch import nn

import grokmetrics as gm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=60_000)
parser.add_argument("--out", type=Path, default=Path("results"))
options = parser.parse_args()


def network() -> nn.Module:
    return nn.Sequential(
        nn.Linear(5, 100), nn.Tanh(), nn.Linear(100, 100), nn.Tanh(), nn.Linear(100, 5)
    )


torch.manual_seed(0)
teacher, student = network(), network()
task = gm.Task(
    *((inputs, teacher(inputs)) for inputs in (torch.randn(100, 5), torch.randn(1000, 5)))
)
for parameter in student.parameters():
    parameter.data *= 2
optimizer = torch.optim.AdamW(student.parameters(), 3e-4, weight_decay=0.05, fused=True)
tracker = gm.Tracker(student, every=gm.log_spaced(options.steps, 200))
history = gm.train(student, optimizer, task, steps=options.steps, tracker=tracker)
history.save(options.out / "regression.csv")
times = gm.grokking_times(history, criterion=gm.Criterion(1e-3, test="test_loss"))
print(history, times, gm.diagnose(student, task), sep="\n")

figure, axes = plt.subplots(1, 2, figsize=(8.6, 3.2), layout="constrained")
gm.plot.history(history, ["train_loss", "test_loss"], log_steps=True, ax=axes[0])
gm.plot.history(history, "weight_norm", log_steps=True, ax=axes[1])
figure.savefig(options.out / "regression.png", dpi=110)
