"""Trains normalized transformers, and logs signals that may foretell their grokking.

The two parts share no modulus and no width. A larger `--runs` adds to the runs that a folder has.
"""

import contextlib
import random

import torch
from train_corpus import Finished, finish, main

import grokmetrics as gm

SIZES = {
    "calibration": {"modulus": [37, 41, 47, 53], "width": [48, 64]},
    "held-out": {"modulus": [43, 59], "width": [56, 72]},
}
CHOICES = {
    "layers": [1, 2, 2, 2, 3],
    "norm_first": [False, True],
    "tied": [False, False, True],
    "deviation": [None, None, 0.02],
    "operation": ["add", "subtract", "multiply", "divide"],
    "train_fraction": [0.35, 0.4, 0.45, 0.5, 0.55, 0.6],
    "batch_size": [128, 128, 256],
    "lr": [1e-3, 1e-3, 2e-3, 3e-3],
    "weight_decay": [0.1, 0.3, 1, 1, 1, 2],
}


def settings(part: str, count: int) -> list[dict]:
    draw, choices = random.Random(part), SIZES[part] | CHOICES
    return [
        {name: draw.choice(values) for name, values in choices.items()} | {"seed": seed}
        for seed in range(count)
    ]


def separation(values: torch.Tensor, labels: torch.Tensor) -> float:
    """The variance between answers over that within them, less what chance gives."""
    classes, numbers, counts = labels.unique(return_inverse=True, return_counts=True)
    centered = values - values.mean(0)
    sums = centered.new_zeros(len(classes), values.shape[1]).index_add_(0, numbers, centered)
    between = (sums.square().sum(1) / counts).sum()
    chance = (len(classes) - 1) / (len(values) - len(classes))
    return (between / (centered.square().sum() - between) - chance).item()


def signals(model: gm.Transformer, task: gm.Task) -> dict[str, float]:
    inputs, labels = task.test
    last = gm.Activations("norm").read(model, inputs)
    logits = model.readout(last)[:, : model.modulus]
    right = logits.gather(1, labels[:, None])[:, 0]
    spectrum = torch.linalg.eigvalsh(last.T.cov()).clamp_min(0)
    table = model.embed.weight[: model.modulus]
    return {
        "right_logit_z": ((right - logits.mean(1)) / logits.std(1)).mean().item(),
        "activation_separation": separation(last, labels),
        "logit_separation": separation(logits - logits.mean(1, keepdim=True), labels),
        "covariance_entropy": torch.special.entr(spectrum / spectrum.sum()).sum().item(),
        "table_unevenness": gm.measures.concentration(table, basis=task.basis).value,
    }


def run(
    *, modulus, width, operation, train_fraction, deviation, lr, weight_decay, batch_size, **rest
) -> gm.History:
    seed, steps = rest.pop("seed"), rest.pop("steps")
    torch.manual_seed(seed)
    task = gm.modular_task(operation, modulus, train_fraction=train_fraction, seed=seed)
    model = gm.Transformer(modulus, embed_dim=width, hidden_dim=4 * width, **rest)
    for weight in model.parameters():
        if deviation and weight.ndim == 2:
            torch.nn.init.normal_(weight, std=deviation)
    optimizer = torch.optim.AdamW(
        model.parameters(), lr, (0.9, 0.98), 1e-8, weight_decay, fused=True
    )

    measures = {"signals": lambda model: signals(model, task)}
    tracker = gm.Tracker(model, every=50, measures=measures, loggers=[finish])
    options = {"batch_size": batch_size, "seed": seed, "tracker": tracker, "progress": False}
    with contextlib.suppress(Finished):
        gm.train(model, optimizer, task, steps=steps, **options)
    return tracker.history


if __name__ == "__main__":
    # Raise the version whenever a run would come out otherwise, or old runs will be reused.
    main(__doc__, run, settings, out="results/transformers", runs=300, version="1")
