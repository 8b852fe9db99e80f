"""The corpus's transformers with LayerNorm, on mini-batches.

The two parts share no modulus or width.
"""

import random

import torch
from corpus import train_until
from torch import nn

import grokmetrics as gm

BUDGET, RUNS = 8_000, {"calibration": 200, "held-out": 80}
SIZES = {
    "calibration": {"modulus": [31, 37, 41, 47, 53], "width": [32, 48, 64]},
    "held-out": {"modulus": [43, 59], "width": [40, 56, 72]},
}
OPERATIONS = ["add", "subtract", "multiply", "divide"]
CHOICES = {
    "layers": [1, 1, 2, 2, 2, 2, 2, 3],
    "norm_first": [False, True],
    "tied": [False, False, True],
    "deviation": [None, None, 0.02],
    "operation": OPERATIONS,
    "train_fraction": [0.35, 0.4, 0.45, 0.5, 0.55, 0.6],
    "batch_size": [64, 128, 128, 256],
    "lr": [1e-3, 1e-3, 2e-3, 3e-3],
    "weight_decay": [0.1, 0.3, 1, 1, 1, 2],
}
# Only a third of the wide draw groks late. So from these seeds on, the rate and the decay are drawn
# from where more do: first with strong decay, whose runs are noisy, and then with milder.
AIMED_FROM = {"calibration": (44, 84), "held-out": (20, 26)}
STRONG = [(1e-3, 2), (1e-3, 3), (2e-3, 1), (2e-3, 1), (3e-3, 1), (2e-3, 2)]
MILD = [(1.5e-3, 1), (2e-3, 1), (2e-3, 1), (3e-3, 1), (3e-3, 0.7)]


def settings(part: str, count: int) -> list[dict]:
    draw, choices = random.Random(part), SIZES[part] | CHOICES
    wide = [
        {name: draw.choice(values) for name, values in choices.items()} | {"seed": seed}
        for seed in range(count)
    ]
    strong, mild = AIMED_FROM[part]
    drawn = wide[:strong]
    drawn += [aimed(each, STRONG) for each in wide[strong:mild]]
    drawn += [aimed(each, MILD) for each in wide[mild:]]
    return [each | {"family": "normalized transformer"} for each in drawn]


def aimed(setting: dict, rates: list[tuple[float, float]]) -> dict:
    """Every ninth has too little decay, so that the advice has dead runs to learn from."""
    draw = random.Random(str(setting))
    if setting["seed"] % 9 == 0:
        return setting | {"weight_decay": draw.choice([0, 0.01, 0.1])}
    lr, decay = draw.choice(rates)
    fraction = draw.choice([2.5, 2.7, 2.9, 3.2]) / setting["modulus"] ** 0.5
    return setting | {
        "layers": max(setting["layers"], 2),
        "width": setting["width"] + 16 * (setting["width"] < 48),
        "lr": lr,
        "weight_decay": decay,
        "train_fraction": round(fraction, 2),
        "batch_size": draw.choice([128, 128, 128, 192]),
    }


def ours(modulus: int, width: int, deviation: float | None, **shape) -> nn.Module:
    model = gm.Transformer(modulus, embed_dim=width, hidden_dim=4 * width, **shape)
    for weight in model.parameters():
        if deviation and weight.ndim == 2:
            nn.init.normal_(weight, std=deviation)
    return model


def run(
    *, family, operation, train_fraction, lr, weight_decay, batch_size, seed, steps, **shape
) -> gm.History:
    torch.manual_seed(seed)
    task = gm.modular_task(operation, shape["modulus"], train_fraction=train_fraction, seed=seed)
    model = ours(**shape)
    optimizer = torch.optim.AdamW(
        model.parameters(), lr, (0.9, 0.98), 1e-8, weight_decay, fused=True
    )
    options = {"steps": steps, "batch_size": batch_size, "seed": seed}
    return train_until(0.95, model, optimizer, task, **options)
