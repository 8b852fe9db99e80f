"""Multiplication groks too, but its waves show only in the discrete-log order."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import torch

import grokmetrics as gm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=8_000)
parser.add_argument("--out", type=Path, default=Path("results"))
options = parser.parse_args()

torch.manual_seed(0)
data, model = gm.modular_task("multiply", 59, train_fraction=0.5), gm.EmbeddingMLP(59)
optimizer = torch.optim.AdamW(model.parameters(), 1e-3, (0.9, 0.98), weight_decay=1, fused=True)
history = gm.train(model, optimizer, data, steps=options.steps)
history.save(options.out / "multiplication.csv")
print(gm.grokking_times(history))

figure, axes = plt.subplots(1, 3, figsize=(12.3, 3.2), layout="constrained")
gm.plot.history(history, ax=axes[0])
for ax, basis in zip(axes[1:], ("log", "plain"), strict=True):
    matrix = gm.EmbeddingTable("embed.weight", 59, basis=basis)(model)
    share, chance = gm.wave_share(matrix), gm.chance_wave_share(*matrix.shape)
    print(f"{basis} basis: wave share {share:.3f}, chance {chance:.3f}")
    gm.plot.spectrum(matrix, ax=ax).set_title(f"{basis} basis")
axes[2].set_ylim(axes[1].get_ylim())
figure.savefig(options.out / "multiplication.png", dpi=110)
