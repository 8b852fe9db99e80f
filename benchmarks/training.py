"""`train` with its default tracking, per step, against loops that log nothing. One thread."""

import copy
import re
import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from baselines import RECIPE, PlainTransformer, plain_loop, plain_mlp
from timing import duration, row, seconds, speedup

import grokmetrics as gm
from grokmetrics.models._products import gathered_products, product

PARTS = {
    "products": "linear_pointwise|mm$|copy_",
    "the loss": "softmax|nll|fill_",
    "gathering": "embedding_bag",
    "ReLU": "relu_$|clamp_min|threshold",
    "AdamW's kernel": "fused_adamw",
}


def ours(model: torch.nn.Module, task: gm.Task, steps: int, fused: bool | None = True):
    optimizer = torch.optim.AdamW(model.parameters(), **RECIPE, fused=fused)
    return gm.train(model, optimizer, task, steps=steps, progress=False)


def products_alone(p: int, n: int) -> Callable[[int], None]:
    """Only the six matrix products that no exact method avoids, by the model's own kernel."""
    layers = [
        (torch.randn(rows, width), torch.randn(outputs, width), torch.randn(rows, outputs))
        for rows, width, outputs in ((n, 256, p), (p, 128, 512))
    ]

    def run(steps: int) -> None:
        for _ in range(steps):
            for inputs, weight, grad in layers:
                product(inputs, weight), product(grad.T, inputs.T), product(grad, weight.T)

    return run


def private_kernels() -> None:
    """Each is kept only while it gains 1.3× over the stock operation."""
    for p, n in ((59, 1_392), (97, 3_763)):
        run = products_alone(p, n)

        def stock(run=run) -> None:
            torch.backends.mkldnn.enabled = False
            run(20)
            torch.backends.mkldnn.enabled = True

        plain, fast = seconds(stock, partial(run, 20))
        speedup(f"The products at p={p}, through oneDNN where it is chosen", plain / 20, fast / 20)
    grad, table, rows = (
        torch.randn(1_044, 512),
        torch.randn(476, 512),
        torch.randint(476, (1_044, 12)),
    )
    speedup(
        "The transformer's attention gradient at p=59, without the full product",
        *seconds(
            lambda: product(grad, table).gather(1, rows),
            partial(gathered_products, grad, table, rows),
            rounds=25,
        ),
    )


def transformer() -> None:
    """The same plain loop and default AdamW on both sides, so that only the models differ."""
    for p, batch in ((97, 512), (47, 128), (251, 2_048)):
        examples = [each[:batch] for each in gm.modular_task("divide", p).train]
        theirs, own = (
            partial(plain_loop, make(p), *examples, 10)
            for make in (PlainTransformer, gm.Transformer)
        )

        def stock(own=own) -> None:
            torch.backends.mkldnn.enabled = False
            own()
            torch.backends.mkldnn.enabled = True

        plain, fast, unaided = (each / 10 for each in seconds(theirs, own, stock, rounds=15))
        speedup(f"`Transformer`, p={p}, batch {batch:,}, against torch's encoder", plain, fast)
        speedup("… without oneDNN", plain, unaided)


def memorized() -> None:
    """One model and one AdamW on both sides, so that only the subnormal gradients differ."""
    torch.manual_seed(0)
    task, model = gm.modular_addition(59), plain_mlp(59)
    optimizer = torch.optim.AdamW(model.parameters(), **RECIPE | {"weight_decay": 0}, fused=True)
    gm.train(model, optimizer, task, steps=6_000, progress=False)
    plain, fast = seconds(
        lambda: plain_loop(copy.deepcopy(model), *task.train, 50),
        lambda: ours(copy.deepcopy(model), task, 50, fused=None),
    )
    speedup("`train` on the plain MLP, after 6,000 steps without decay", plain / 50, fast / 50)


def profile(p: int) -> None:
    """Where a step's time goes, by the profiler, which itself slows the small operations."""
    model, task, shares = gm.EmbeddingMLP(p), gm.modular_addition(p), Counter()
    with torch.profiler.profile() as profiled:
        ours(model, task, 300)
    for event in profiled.key_averages():
        part = next(
            (n for n, words in PARTS.items() if re.search(words, event.key)),
            "Python and small operations",
        )
        shares[part] += event.self_cpu_time_total
    listed = ", ".join(f"{part} {time / shares.total():.0%}" for part, time in shares.most_common())
    row(f"A step's profile, p={p}", "", listed, "")


def main() -> None:
    for p, steps in ((31, 1_000), (59, 500), (79, 300), (97, 200), (251, 50)):
        task, few = gm.modular_addition(p), steps // 5
        plain, fast, floor = seconds(
            partial(plain_loop, plain_mlp(p), *task.train, few),
            partial(ours, gm.EmbeddingMLP(p), task, steps),
            partial(products_alone(p, len(task.train.labels)), few),
            rounds=7 if p < 200 else 1,
        )
        speedup(f"`train`, MLP, p={p}", plain / few, fast / steps)
        step, products = fast / steps, floor / few
        work, result = "… against its matrix products alone", f"{step / products:.2f} times as long"
        row(work, duration(products), duration(step), result)
    private_kernels()
    transformer()
    memorized()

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

    for p in (59, 97):
        profile(p)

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
