"""Tracking an ordinary loop, and a model that is not the library's. Added lines are marked."""

import argparse
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import grokmetrics as gm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=3_000)
parser.add_argument("--out", type=Path, default=Path("results"))
options = parser.parse_args()


class Adder(nn.Module):
    def __init__(self, modulus: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(modulus + 1, 64)  # the last row is padding
        self.layers = nn.Sequential(nn.Linear(64, 128), nn.GELU(), nn.Linear(128, modulus))

    def forward(self, pairs: torch.Tensor) -> torch.Tensor:
        return self.layers(self.tokens(pairs).sum(1))


torch.manual_seed(0)
pairs = torch.cartesian_prod(torch.arange(31), torch.arange(31))[torch.randperm(31 * 31)]
sums = pairs.sum(1) % 31
loader = DataLoader(TensorDataset(pairs[:480], sums[:480]), batch_size=120, shuffle=True)
model = Adder(31)
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3, weight_decay=1.0)

table = gm.EmbeddingTable("tokens.weight", modulus=31, offset=0)  # added
test = {"test": lambda model: gm.evaluate(model, pairs[480:], sums[480:])}  # added, optional
tracker = gm.Tracker(model, embedding=table, measures=test, every=100)  # added

step = 0
while step < options.steps:
    for inputs, labels in loader:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        optimizer.step()
        step += 1
        tracker.record(step, train_loss=loss)  # added

print(tracker.history)
tracker.history.save(options.out / "own_loop.csv")
