"""Training on a GPU, per step, against the plain loop on the same GPU."""

from functools import partial

import torch
from answers import diagnosis
from baselines import RECIPE, PlainTransformer, plain_loop, plain_mlp
from experiments import searching
from timing import seconds, speedup

import grokmetrics as gm


def adamw(parameters):
    return torch.optim.AdamW(parameters, **RECIPE, fused=True, capturable=True)


def ours(modulus: int, steps: int, cuda_graph: bool, kind=gm.EmbeddingMLP) -> None:
    model, task = kind(modulus).cuda(), gm.modular_addition(modulus)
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

    task = gm.modular_addition(97)
    inputs, labels = (tensor.cuda() for tensor in task.train)
    times = seconds(
        partial(plain_loop, PlainTransformer(97).cuda(), inputs, labels, short),
        partial(ours, 97, short, cuda_graph=False, kind=gm.Transformer),
        partial(ours, 97, short, cuda_graph=True, kind=gm.Transformer),
        rounds=1,
    )
    for work, taken in zip(("train", "train(cuda_graph=True)"), times[1:], strict=True):
        speedup(f"GPU `{work}`, `Transformer`, p=97", times[0] / short, taken / short)
    searching("cuda")
