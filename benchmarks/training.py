"""`train` with its default tracking, per step, against loops that log nothing. One thread."""

import sys
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from baselines import RECIPE, plain_loop, plain_mlp
from timing import row, seconds, speedup

import grokmetrics as gm
from grokmetrics.models._kernels import linear


def ours(model: torch.nn.Module, task: gm.Task, steps: int, fused: bool | None = True):
    optimizer = torch.optim.AdamW(model.parameters(), **RECIPE, fused=fused)
    return gm.train(model, optimizer, task, steps=steps, progress=False)


def products_alone(p: int, n: int, steps: int) -> None:
    """Only the matrix products that no exact method avoids, by the kernel that the model uses."""
    model, hidden, grad = (
        gm.EmbeddingMLP(p),
        torch.randn(n, 256, requires_grad=True),
        torch.randn(n, p),
    )
    table, halves, table_grad = (
        model.embed.weight,
        torch.randn(512, 128, requires_grad=True),
        torch.randn(p, 512),
    )
    for _ in range(steps):
        torch.autograd.grad(
            linear(hidden, *model.readout.parameters()), (hidden, model.readout.weight), grad
        )
        torch.autograd.grad(F.linear(table, halves), (table, halves), table_grad)


def main() -> None:
    for p, steps in ((31, 1_000), (59, 500), (79, 300), (97, 200), (251, 50)):
        task, few = gm.modular_addition(p), steps // 5
        plain, fast, floor = seconds(
            partial(plain_loop, plain_mlp(p), *task.train, few),
            partial(ours, gm.EmbeddingMLP(p), task, steps),
            partial(products_alone, p, len(task.train.labels), few),
            rounds=3 if p < 200 else 1,
        )
        speedup(f"`train`, MLP, p={p}", plain / few, fast / steps)
        speedup("… its matrix products alone", plain / few, floor / few)

    task, model = gm.modular_addition(59), gm.EmbeddingMLP(59)
    ours(model, task, 10_000)
    plain, late, unfused = seconds(
        partial(plain_loop, plain_mlp(59), *task.train, 100),
        partial(ours, model, task, 500),
        partial(ours, gm.EmbeddingMLP(59), task, 500, fused=None),
        rounds=3,
    )
    speedup("`train`, p=59, after 10,000 decayed steps", plain / 100, late / 500)
    speedup("`train`, p=59, AdamW not fused", plain / 100, unfused / 500)

    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    try:
        from lens import lens_model
    except ImportError:
        row("`OneLayerTransformer`", "needs transformer-lens", "", "")
        return
    for p in (59, 113):
        task = gm.modular_addition(p, train_fraction=0.3)
        tokens = F.pad(task.train.inputs, (0, 1), value=p)
        lens, fast = seconds(
            partial(plain_loop, lens_model(p), tokens, task.train.labels, 10, lambda z: z[:, -1]),
            partial(ours, gm.OneLayerTransformer(p), task, 100),
            rounds=2,
        )
        speedup(f"`train`, transformer, p={p}, against TransformerLens", lens / 10, fast / 100)
