"""The neurons of a one-layer transformer, which each settle on one frequency."""

import argparse
from pathlib import Path

import torch

import grokmetrics as gm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=6_000)
parser.add_argument("--out", type=Path, default=Path("results"))
options = parser.parse_args()

torch.manual_seed(0)
task, model = gm.modular_addition(53, train_fraction=0.5), gm.OneLayerTransformer(53)
optimizer = torch.optim.AdamW(model.parameters(), 1e-3, (0.9, 0.98), weight_decay=2, fused=True)
history = gm.train(model, optimizer, task, steps=options.steps, loss="cross_entropy64")
history.save(options.out / "neurons.csv")
found = gm.diagnose(model, task)
print(found)
gm.plot.diagnosis(found).savefig(options.out / "neurons.png", dpi=110)

# Does each cluster of neurons matter? Silence it, and as many others at random.
for frequency in found.key_components:
    cluster = (found.neurons.component == frequency).nonzero()[0].tolist()
    scores = [
        gm.evaluate(gm.ablate(model, gm.Activations("activation"), drop=neurons), *task.test)
        for neurons in (cluster, torch.randperm(512)[: len(cluster)].tolist())
    ]
    print(
        f"Without the {len(cluster)} neurons of frequency {frequency}: {scores[0].accuracy:.1%} "
        f"(without as many at random: {scores[1].accuracy:.1%})"
    )
