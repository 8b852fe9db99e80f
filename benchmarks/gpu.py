"""Training on a GPU, per step, against the plain loop on the same GPU."""

from functools import partial

import torch
from answers import diagnosis
from baselines import RECIPE, plain_loop, plain_mlp
from timing import seconds, speedup

import grokmetrics as gm


def adamw(parameters):
    return torch.optim.AdamW(parameters, **RECIPE, fused=True, capturable=True)


def ours(modulus: int, steps: int, cuda_graph: bool) -> None:
    model, task = gm.EmbeddingMLP(modulus).cuda(), gm.modular_addition(modulus)
    optimizer = adamw(model.parameters())
    gm.train(model, optimizer, task, steps=steps, cuda_graph=cuda_graph, progress=False)


def stacked(modulus: int, steps: int, seeds: int) -> None:
    models = [gm.EmbeddingMLP(modulus).cuda() for _ in range(seeds)]
    tasks = [gm.modular_addition(modulus, seed=seed) for seed in range(seeds)]
    gm.train_stacked(models, adamw, tasks, steps=steps, cuda_graph=True, progress=False)


def main() -> None:
    short, long = 500, 4_000
    for p in (59, 97):
        inputs, labels = (tensor.cuda() for tensor in gm.modular_addition(p).train)
        plain, eager, graph, many = seconds(
            partial(plain_loop, plain_mlp(p).cuda(), inputs, labels, short),
            partial(ours, p, short, cuda_graph=False),
            partial(ours, p, long, cuda_graph=True),
            partial(stacked, p, long // 2, 64),
            rounds=2,
        )
        speedup(f"GPU `train`, p={p}", plain / short, eager / short)
        speedup(f"GPU `train(cuda_graph=True)`, p={p}", plain / short, graph / long)
        speedup(f"GPU `train_stacked`, 64 seeds, p={p}", 64 * plain / short, many / (long // 2))

        model, task = gm.EmbeddingMLP(p).cuda(), gm.modular_addition(p)
        diagnosis(p, task, "on the GPU", model)
