"""The paper's main run: a network memorizes modular addition, and groks it much later."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import torch

import grokmetrics as gm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=12_000)
parser.add_argument("--out", type=Path, default=Path("results"))
options = parser.parse_args()

torch.manual_seed(0)
data, model = gm.modular_addition(59, seed=0), gm.EmbeddingMLP(59)
adam = torch.optim.Adam(model.parameters(), lr=1e-3, betas=(0.9, 0.98))
history = gm.train(model, gm.DecoupledDecay(adam, 1.0), data, steps=options.steps)
history.save(options.out / "quickstart.csv")

times = gm.grokking_times(history)
print(f"Memorized at step {times.memorized}, generalized at step {times.generalized}.")
for row in (history.until(step).row(-1) for step in (2_000, 5_000, 8_000)):
    print(
        f"Step {row['step']}: test accuracy {row['test_accuracy']:.3f}, "
        f"norm {row['weight_norm']:.1f}, wave share {row['wave_share']:.3f}"
    )

table = gm.EmbeddingTable("embed.weight", 59)
curve = gm.ablation_curve(model, table, *data.test)
print(f"Top 8 frequencies: {gm.top_frequencies(table(model), 8)}")
print(
    f"Test accuracy with only them: {curve.keep[8]:.3f} (8 at random: {curve.keep_control[8]:.3f})"
)
print(
    f"Test accuracy without them:   {curve.drop[8]:.3f} (8 at random: {curve.drop_control[8]:.3f})"
)

figure, axes = plt.subplots(2, 3, figsize=(11.5, 5.8), layout="constrained")
gm.plot.history(history, ax=axes[0, 0])
gm.plot.history(history, ["weight_norm"], ax=axes[0, 1])
gm.plot.history(history, ["wave_share"], ax=axes[0, 2])
gm.plot.spectrum(table(model), ax=axes[1, 0])
gm.plot.circle(table(model), ax=axes[1, 1])
gm.plot.ablation(curve, ax=axes[1, 2])
figure.savefig(options.out / "quickstart.png", dpi=110)
print(f"Saved {options.out / 'quickstart.png'}")
