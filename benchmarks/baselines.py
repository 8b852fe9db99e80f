"""What a researcher would write without this library."""

import torch
import torch.nn.functional as F
from torch import nn

RECIPE = {"lr": 1e-3, "betas": (0.9, 0.98), "weight_decay": 1.0}


def plain_mlp(modulus: int) -> nn.Module:
    return nn.Sequential(
        nn.Embedding(modulus, 128),
        nn.Flatten(),
        nn.Linear(256, 256),
        nn.ReLU(),
        nn.Linear(256, modulus),
    )


def plain_loop(model: nn.Module, inputs, labels, steps: int, read=lambda logits: logits) -> None:
    """Default AdamW, and no logging at all."""
    optimizer = torch.optim.AdamW(model.parameters(), **RECIPE)
    for _ in range(steps):
        optimizer.zero_grad()
        F.cross_entropy(read(model(inputs)), labels).backward()
        optimizer.step()
