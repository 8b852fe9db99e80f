"""The corpus's networks without norm layers: MLPs and one-layer transformers, on several tasks.

The two parts share no modulus, group, number of bits or size of training set.
"""

import random

import torch
from corpus import train_until
from torch import nn

import grokmetrics as gm

BUDGET, RUNS = 10_000, {"calibration": 275, "held-out": 200}
SIZES = {
    "calibration": {
        "modular": [31, 41, 47, 59],
        "transformer": [23, 31],
        "group": ["S4", "D14", "D20", "Q32"],
        "parity": [30, 40],
        "digits": [400, 600],
    },
    "held-out": {
        "modular": [37, 43, 53, 61],
        "transformer": [29, 37],
        "group": ["A5", "D15", "D18", "Q40"],
        "parity": [35, 45],
        "digits": [500, 700],
    },
}
FAMILIES = ["modular"] * 11 + ["group"] * 4 + ["transformer"] * 2 + ["parity"] * 2 + ["digits"]
POLYNOMIALS = {"a²+b²": lambda a, b: a**2 + b**2, "a³+ab": lambda a, b: a**3 + a * b}
OPERATIONS = ["add"] * 8 + ["subtract", "multiply", "divide"] * 2 + [*POLYNOMIALS]
LIMITS = [
    *({"weight_decay": decay} for decay in (0, 0.1, 0.3, 0.5, 1, 1, 1, 1, 1, 2, 2, 3)),
    *({"l2": l2} for l2 in (1e-5, 1e-4)),
    {"held_share": 0.6},
]


def settings(part: str, count: int) -> list[dict]:
    """Few runs of the wide draw grok, so three in eleven come from where more of them do."""
    draw, wide = random.Random(part), count * 8 // 11
    drawn = [one_setting(draw, part, draw.choice(FAMILIES)) for _ in range(wide)]
    drawn += [likelier_setting(draw, part) for _ in range(count - wide)]
    return [setting | {"seed": seed} for seed, setting in enumerate(drawn)]


def likelier_setting(draw: random.Random, part: str) -> dict:
    family = draw.choice(["modular", "transformer", "parity"])
    setting = one_setting(draw, part, family)
    setting = {name: v for name, v in setting.items() if name not in ("l2", "held_share")}
    setting["weight_decay"] = draw.choice([1, 1, 2])
    if family == "parity":
        return setting | {"train_size": draw.choice([900, 1100, 1300])}
    fractions = [0.4, 0.45, 0.5] if family == "modular" else [0.55, 0.6, 0.7]
    return setting | {"train_fraction": draw.choice(fractions), "operation": "add"}


def one_setting(draw: random.Random, part: str, family: str) -> dict:
    setting = {
        "family": family,
        "size": draw.choice(SIZES[part][family]),
        "lr": draw.choice([5e-4, 1e-3, 1e-3, 1e-3, 2e-3, 3e-3]),
        "beta2": draw.choice([0.98, 0.98, 0.999]),
        "batch_size": draw.choice([None, None, None, 256]),
        "schedule": draw.choice(["constant"] * 4 + ["warm-up", "cosine"]),
    }
    if family == "parity":
        decay, size = draw.choice([0, 0.1, 0.3, 1]), draw.choice([400, 600, 800])
        return setting | {"weight_decay": decay, "train_size": size}
    if family == "digits":
        return setting | {"weight_decay": draw.choice([0, 0.1, 0.3]), "scale": draw.choice([6, 8])}
    fractions = [0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6]
    widths = [(128, 256), (128, 256), (64, 256), (64, 128)]
    setting |= draw.choice(LIMITS) | {
        "train_fraction": round(draw.choice(fractions) + 0.15 * (family == "group"), 2),
        "widths": (64, 128) if family == "transformer" else draw.choice(widths),
    }
    return setting if family == "group" else setting | {"operation": draw.choice(OPERATIONS)}


def digits(train_size: int, seed: int) -> gm.Task:
    from sklearn.datasets import load_digits

    images, labels = (torch.tensor(each) for each in load_digits(return_X_y=True))
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(seed))
    return gm.Task(*((images[r].float() / 16, labels[r]) for r in order.tensor_split([train_size])))


def task_and_model(family, size, seed, **options) -> tuple[gm.Task, nn.Module]:
    if family == "parity":
        task = gm.sparse_parity(size, train_size=options["train_size"], seed=seed)
        return task, nn.Sequential(nn.Linear(size, 200), nn.ReLU(), nn.Linear(200, 2))
    if family == "digits":
        hidden = [nn.Linear(64, 100), nn.ReLU(), nn.Linear(100, 100), nn.ReLU()]
        model = nn.Sequential(*hidden, nn.Linear(100, 10))
        for parameter in model.parameters():
            parameter.data *= options["scale"]
        return digits(size, seed), model
    split = {"train_fraction": options["train_fraction"], "seed": seed}
    if family == "group":
        task = gm.group_task(size, **split)
    else:
        operation = options["operation"]
        task = gm.modular_task(POLYNOMIALS.get(operation, operation), size, **split)
    network = gm.OneLayerTransformer if family == "transformer" else gm.EmbeddingMLP
    embed_dim, hidden_dim = options["widths"]
    return task, network(task.modulus, embed_dim=embed_dim, hidden_dim=hidden_dim)


def run(
    *, lr, beta2, batch_size, schedule, steps, seed, weight_decay=0, l2=0, held_share=None, **what
) -> gm.History:
    torch.manual_seed(seed)
    task, model = task_and_model(seed=seed, **what)
    optimizer = torch.optim.AdamW(
        model.parameters(), lr, (0.9, beta2), 1e-8, weight_decay, fused=True
    )
    if l2:
        optimizer = gm.L2Penalty(optimizer, l2)
    if held_share:
        optimizer = gm.NormProjection(optimizer, held_share * gm.weight_norm(model))
    scheduler = None
    if schedule == "warm-up":
        scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 0.01, total_iters=500)
    elif schedule == "cosine":
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps, lr / 10)

    options = {"steps": steps, "batch_size": batch_size, "seed": seed, "scheduler": scheduler}
    loss = "mse" if what["family"] == "digits" else "cross_entropy"
    history = train_until(0.99, model, optimizer, task, loss=loss, **options)
    if task.modulus is not None:
        table = gm.EmbeddingTable(
            "embed.weight", task.modulus, offset=0, basis=task.basis or "plain"
        )
        curve = gm.ablation_curve(model, table, *task.train)
        history.append(
            history.steps[-1], **{f"ablation_{n}": v for n, v in curve._asdict().items()}
        )
    return history
