"""Runs that fit their training set and then stand still, on which `find_remedy` is tried.

The search was designed on the part called "tuning", and on the first runs of the second draw.
"""

import random
from typing import NamedTuple

import torch
from left_out_transformers import Decoder, Encoder
from small_networks import digits
from torch import nn

import grokmetrics as gm

STEPS = 1_500  # that each run has had when it is called stuck
RUNS = {"tuning": 18, "held-out": 157}
SEEN = 121  # the first of the second draw, which were looked at while the search was designed
SIZES = {
    "tuning": {"modular": [31, 41], "group": ["S4", "D16"], "parity": [30], "digits": [800]},
    "held-out": {"modular": [37, 43], "group": ["A5", "D18"], "parity": [35, 40], "digits": [900]},
}
FAMILIES = [
    ("our MLP", "modular"),
    ("our transformer", "modular"),
    ("torch's encoder", "modular"),
    ("plain MLP", "parity"),
    ("our MLP", "group"),
    ("Llama-style decoder", "modular"),
    ("plain MLP", "modular"),
    ("plain MLP", "digits"),
    ("our transformer", "group"),
]
OPERATIONS = ["add", "subtract", "multiply", "divide"]


class Stuck(NamedTuple):
    model: nn.Module
    optimizer: torch.optim.Optimizer
    task: gm.Task
    batch_size: int | None


def settings(part: str) -> list[dict]:
    draw, drawn = random.Random(f"stuck {part}"), []
    for seed in range(RUNS[part]):
        network, problem = FAMILIES[seed % len(FAMILIES)]
        optimizers = ["AdamW", "Adam", "AdamW in groups"] + ["SGD"] * 2 * ("MLP" in network)
        setting = {
            "network": network,
            "problem": problem,
            "size": draw.choice(SIZES[part][problem]),
            "operation": draw.choice(OPERATIONS),
            "fraction": draw.choice([0.45, 0.5, 0.55]),
            "optimizer": draw.choice(optimizers),
            "pace": draw.choice([0.5, 1, 1, 2]),
            "decay": draw.choice([0, 0.01, 0.1]),
        }
        drawn.append(setting | {"seed": seed})
    return drawn if part == "tuning" else drawn[SEEN:]


def task_of(problem: str, size, operation: str, fraction: float, seed: int) -> gm.Task:
    if problem == "modular":
        return gm.modular_task(operation, size, train_fraction=fraction, seed=seed)
    if problem == "group":
        return gm.group_task(size, train_fraction=fraction + 0.1 * (size != "A5"), seed=seed)
    if problem == "parity":
        return gm.sparse_parity(size, train_size=round(40 * size * fraction), seed=seed)
    images = digits(size, seed)
    return gm.Task(images.train, images.test, loss="mse")


def model_of(network: str, problem: str, size, task: gm.Task) -> nn.Module:
    if problem == "parity":
        return nn.Sequential(nn.Linear(size, 200), nn.ReLU(), nn.Linear(200, 2))
    if problem == "digits":
        model = nn.Sequential(nn.Linear(64, 200), nn.ReLU(), nn.Linear(200, 10))
        for parameter in model.parameters():
            parameter.data *= 8
        return model
    tokens = task.modulus
    if network == "plain MLP":
        hidden = nn.Flatten(), nn.Linear(96, 192), nn.GELU()
        return nn.Sequential(nn.Embedding(tokens, 48), *hidden, nn.Linear(192, tokens))
    if network == "our MLP":
        return gm.EmbeddingMLP(tokens, embed_dim=48, hidden_dim=192)
    if network == "our transformer":
        return gm.Transformer(tokens, embed_dim=48, hidden_dim=128)
    return Encoder(tokens, 48, False) if network == "torch's encoder" else Decoder(tokens, 48)


def optimizer_of(name: str, model: nn.Module, pace: float, decay: float) -> torch.optim.Optimizer:
    weights, lr = list(model.parameters()), 1e-3 * pace
    if name == "SGD":
        return torch.optim.SGD(weights, 0.05 * pace, momentum=0.9, weight_decay=decay / 1000)
    if name == "Adam":
        return torch.optim.Adam(weights, lr, fused=True)
    if name == "AdamW in groups":
        weights = [
            {"params": weights[:1], "lr": 2 * lr},
            {"params": [each for each in weights[1:] if each.ndim > 1]},
            {"params": [each for each in weights[1:] if each.ndim == 1], "weight_decay": 0},
        ]
    return torch.optim.AdamW(weights, lr, (0.9, 0.98), weight_decay=decay, fused=True)


def stuck(*, network, optimizer, pace, decay, seed, device, is_shuffled=False, **problem) -> Stuck:
    torch.manual_seed(seed)
    task = task_of(seed=seed, **problem)
    if is_shuffled:
        parts = [(x, y[torch.randperm(len(y))]) for x, y in (task.train, task.test)]
        task = gm.Task(*parts, modulus=task.modulus, loss=task.loss)
    model = model_of(network, problem["problem"], problem["size"], task).to(device)
    is_full_batch = "MLP" in network and optimizer != "SGD" and problem["size"] != "A5"
    run = Stuck(model, optimizer_of(optimizer, model, pace, decay), task, None)
    run = run if is_full_batch else run._replace(batch_size=128)
    gm.train(*run[:3], steps=STEPS, every=STEPS, batch_size=run.batch_size, progress=False)
    return run
