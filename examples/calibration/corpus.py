"""Trains the runs on which `stopping_advice` and `table_or_rule` are calibrated and scored."""

import argparse
import random
from pathlib import Path

import torch

import grokmetrics as gm

BUDGET = 10_000
POLYNOMIALS = {
    "a²+b²": lambda a, b: a**2 + b**2,
    "a²+ab+b²": lambda a, b: a**2 + a * b + b**2,
    "a³+ab": lambda a, b: a**3 + a * b,
}
# No modulus is in two parts, so no scored setting was seen in calibration.
MODULI = {"calibration": [31, 47, 59, 71], "held-out": [37, 43, 53, 67, 83]}


def settings(part: str, count: int) -> list[dict]:
    draw = random.Random(part)
    limits = [
        *({"weight_decay": decay} for decay in (0, 0, 0.1, 0.3, 1, 1, 1, 2, 3)),
        *({"l2": l2} for l2 in (1e-5, 1e-4, 1e-3)),
        *({"held_share": share} for share in (0.4, 0.6, 1.0)),
    ]
    return [
        {
            "architecture": "transformer" if draw.random() < 0.12 else "mlp",
            "modulus": draw.choice(MODULI[part]),
            "operation": draw.choice(
                ["add"] * 5 + ["subtract", "multiply", "divide"] * 2 + [*POLYNOMIALS]
            ),
            "train_fraction": draw.choice([0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7]),
            "embed_dim": draw.choice([32, 64, 128, 128]),
            "hidden_dim": draw.choice([128, 256, 256, 512]),
            "beta2": draw.choice([0.98, 0.999]),
            "label_noise": 1 if draw.random() < 0.07 else 0,
            **draw.choice(limits),
            "seed": seed,
        }
        for seed in range(count)
    ]


def run(
    *, architecture, modulus, operation, train_fraction, embed_dim, hidden_dim, beta2, label_noise,
    seed, steps, device, weight_decay=0, l2=0, held_share=None,
) -> gm.History:  # fmt: skip
    task = gm.modular_task(
        POLYNOMIALS.get(operation, operation),
        modulus,
        train_fraction=train_fraction,
        seed=seed,
        label_noise=label_noise,
    )
    torch.manual_seed(seed)
    network = gm.EmbeddingMLP if architecture == "mlp" else gm.OneLayerTransformer
    model = network(modulus, embed_dim=embed_dim, hidden_dim=hidden_dim).to(device)
    on_gpu = device == "cuda"
    optimizer = torch.optim.Adam(
        model.parameters(), lr=1e-3, betas=(0.9, beta2), fused=True, capturable=on_gpu
    )
    optimizer = gm.L2Penalty(gm.DecoupledDecay(optimizer, weight_decay), l2)
    if held_share:
        optimizer = gm.NormProjection(optimizer, held_share * gm.weight_norm(model))
    history = gm.train(model, optimizer, task, steps=steps, cuda_graph=on_gpu)
    table = gm.EmbeddingTable("embed.weight", modulus, offset=0, basis=task.basis)
    curve = gm.ablation_curve(model, table, *task.train)
    history.append(steps, **{f"ablation_{name}": v for name, v in curve._asdict().items()})
    return history


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/corpus"))
    parser.add_argument("--part", choices=MODULI, nargs="+", default=list(MODULI))
    parser.add_argument("--runs", type=int, default=100, help="in each part")
    parser.add_argument("--steps", type=int, default=BUDGET)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    for part in options.part:
        shared = {"steps": options.steps, "device": options.device}
        wanted = [setting | shared for setting in settings(part, options.runs)]
        results = gm.sweep(run, wanted, directory=options.out / part, workers=options.workers)
        print(f"{part}: {len(results)} runs")
