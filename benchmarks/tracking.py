"""What the tracker and the wrappers add to a step, timed in the loop, where caches are cold."""

import compileall
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from baselines import RECIPE, plain_mlp, plain_scores
from readme import publish
from timing import duration, overhead, row

import grokmetrics as gm

TASK = gm.modular_addition(59)


def timed_step(model, optimizer, batch: gm.Examples = TASK.train) -> tuple[float, float]:
    """The time of the whole step, and of the optimizer's part."""
    started = time.perf_counter()
    optimizer.zero_grad()
    F.cross_entropy(model(batch.inputs), batch.labels).backward()
    middle = time.perf_counter()
    optimizer.step()
    ended = time.perf_counter()
    return ended - started, ended - middle


def adam(model: torch.nn.Module) -> torch.optim.Optimizer:
    return torch.optim.Adam(model.parameters(), fused=True)


def tracker_cost(label: str, model: torch.nn.Module, name: str, **options) -> float:
    optimizer, training, tracking = adam(model), 0.0, 0.0
    tracker = gm.Tracker(model, embedding=gm.EmbeddingTable(name, 59), **options)
    loss = torch.ones(())
    tracker.record(0, train_loss=loss)
    for step in range(1, 1_001):
        training += timed_step(model, optimizer)[0]
        started = time.perf_counter()
        tracker.record(step, train_loss=loss)
        tracking += time.perf_counter() - started
    overhead(f"Tracker, every 100 steps, {label}", training / 1_000, tracking / 1_000)
    return tracking / training


def forecast_cost(
    label: str, model: torch.nn.Module, name: str, p: int = 59, batch_size: int | None = None
) -> None:
    """Against a loop that evaluates for itself. They take turns, so that each finds cold caches."""
    task = gm.modular_addition(p)
    optimizer = torch.optim.AdamW(model.parameters(), **RECIPE, fused=True)
    measures = {"test": lambda model: gm.evaluate(model, *task.test)}
    tracker = gm.Tracker(model, embedding=gm.EmbeddingTable(name, p, offset=0), measures=measures)
    loss, training, by_hand, tracking = torch.ones(()), 0.0, 0.0, 0.0
    for step in range(1, 4_001):
        if step == 1_001:  # by now SciPy is imported, and there are rows enough to forecast from
            training = by_hand = tracking = 0.0
        rows = torch.randint(len(task.train.labels), (batch_size,)) if batch_size else slice(None)
        training += timed_step(model, optimizer, gm.Examples(*(each[rows] for each in task.train)))[
            0
        ]
        started = time.perf_counter()
        if step % 100 == 50:
            plain_scores(model, *task.test)
        middle = time.perf_counter()
        tracker.record(step, train_loss=loss, decay_per_step=1e-3)
        if step % 100 == 0:
            gm.forecast(tracker.history)
        by_hand, tracking = by_hand + middle - started, tracking + time.perf_counter() - middle
    work = f"Tracker with every signal and a forecast, {label}, p={p}"
    overhead(work, (training + by_hand) / 3_000, (tracking - by_hand) / 3_000)


def main() -> None:
    share = tracker_cost("plain MLP", plain_mlp(59), "0.weight")
    publish("tracking", f"{share:.1%}")
    tracker_cost("our MLP", gm.EmbeddingMLP(), "embed.weight")
    with tempfile.TemporaryDirectory() as folder:
        tracker_cost(
            "our MLP, to a file", gm.EmbeddingMLP(), "embed.weight", path=f"{folder}/a.csv"
        )
    forecast_cost("plain MLP", plain_mlp(59), "0.weight")
    for p in (59, 79, 97):
        forecast_cost("our MLP", gm.EmbeddingMLP(p), "embed.weight", p)
    forecast_cost("`Transformer`, batches of 512", gm.Transformer(97), "embed.weight", 97, 512)
    tracker, loss = gm.Tracker(plain_mlp(59)), torch.ones(())
    idle = timeit.timeit(lambda: tracker.record(7, train_loss=loss), number=10**5) / 10**5
    row("Tracker, a step that is not measured", "", duration(idle), "")

    for name, wrap in {
        "DecoupledDecay": lambda o: gm.DecoupledDecay(o, 1),
        "L2Penalty": lambda o: gm.L2Penalty(o, 1e-4),
        "NormProjection": lambda o: gm.NormProjection(o, 55),
        "Grokfast": gm.Grokfast,
        "OrthogonalGradients": gm.OrthogonalGradients,
    }.items():
        model = gm.EmbeddingMLP()
        rivals = adam(model), wrap(adam(model))
        bare, wrapped = np.median([[timed_step(model, o) for o in rivals] for _ in range(300)], 0)
        overhead(f"`{name}`, on a step of our MLP", bare[0], wrapped[1] - bare[1])

    compileall.compile_dir(Path(gm.__file__).parent, quiet=1)  # as an installer does
    for work, statement in {
        "`import grokmetrics`, after torch": "import grokmetrics",
        "… with the first use of `Tracker`": "from grokmetrics import Tracker",
        "… with every name": "from grokmetrics import *",
    }.items():
        code = (
            "import time; a = time.perf_counter(); import torch; b = time.perf_counter(); "
            f"{statement}; print(b - a, time.perf_counter() - b)"
        )
        times = [subprocess.check_output([sys.executable, "-c", code]).split() for _ in range(5)]
        overhead(work, *np.median(np.array(times, float), 0))
