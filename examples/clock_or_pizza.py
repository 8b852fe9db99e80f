"""What the paper did not check: is its MLP a Clock, a Pizza, or neither?"""

import argparse

import torch

import grokmetrics as gm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=20_000)
parser.add_argument("--seeds", type=int, default=3)
options = parser.parse_args()

for seed in range(options.seeds):
    torch.manual_seed(seed)
    data, model = gm.modular_addition(59, seed=seed), gm.EmbeddingMLP(59)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, (0.9, 0.98), weight_decay=1, fused=True)
    gm.train(model, optimizer, data, steps=options.steps)
    result = gm.measures.clock_or_pizza(model, gm.EmbeddingTable("embed.weight", 59))
    print(
        f"Seed {seed}: {result.name}, since {result.reason}. Circularity {result.circularity:.3f}, "
        f"distance irrelevance {result.distance_irrelevance:.3f}, "
        f"gradient symmetricity {result.gradient_symmetricity:.3f}."
    )
