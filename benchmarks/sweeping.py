"""A phase diagram: a sweep that stops early, against plain runs in turn on torch's own threads."""

import time

import torch
import torch.nn.functional as F
from baselines import RECIPE, plain_mlp, plain_scores
from readme import publish
from timing import row, speedup

import grokmetrics as gm

MODULUS, BUDGET = 47, 10_000
TIMED = 500  # steps of each plain run, whose every step costs the same
SETTINGS = gm.grid(decay=[0, 0.3, 1, 3], fraction=[0.2, 0.3, 0.4, 0.5, 0.6, 0.7])


def by_hand(decay: float, fraction: float) -> gm.History:
    torch.manual_seed(0)
    model, task = plain_mlp(MODULUS), gm.modular_addition(MODULUS, train_fraction=fraction)
    optimizer, rows = torch.optim.AdamW(model.parameters(), **RECIPE | {"weight_decay": decay}), []
    for step in range(TIMED):
        if step % 100 == 0:
            train, test = (plain_scores(model, *each)[1] for each in (task.train, task.test))
            rows.append({"step": step, "train_accuracy": train, "test_accuracy": test})
        optimizer.zero_grad()
        F.cross_entropy(model(task.train.inputs), task.train.labels).backward()
        optimizer.step()
    return gm.History(rows)


def ours(decay: float, fraction: float, stop_early: bool = True) -> gm.History:
    torch.manual_seed(0)
    model, task = gm.EmbeddingMLP(MODULUS), gm.modular_addition(MODULUS, train_fraction=fraction)
    optimizer = torch.optim.AdamW(
        model.parameters(), **RECIPE | {"weight_decay": decay}, fused=True
    )
    return gm.train(model, optimizer, task, steps=BUDGET, stop_early=stop_early)


def is_done(run: gm.Run) -> bool:
    return gm.grokking_times(run.history).generalized is not None


def main() -> None:
    by_hand(**SETTINGS[0])  # so that no start-up cost is multiplied
    started = time.perf_counter()
    swept = gm.sweep(ours, SETTINGS, progress=False)
    middle = time.perf_counter()
    for setting in SETTINGS:
        by_hand(**setting)
    baseline, taken = (time.perf_counter() - middle) * BUDGET / TIMED, middle - started
    speedup(f"A phase diagram of {len(SETTINGS)} runs", baseline, taken)
    publish("sweep", f"{baseline / taken:.0f}")
    full, used = BUDGET * len(SETTINGS), sum(run.history.steps[-1] for run in swept)
    row("… the steps trained", f"{full:,}", f"{used:,}", f"{full / used:.1f}×")

    given_up = [
        run.settings | {"stop_early": False} for run in swept if run.history.ending.is_given_up
    ]
    lost = sum(map(is_done, gm.sweep(ours, given_up, progress=False)))
    row(f"… of {len(given_up)} runs given up, those that generalize in full", "", str(lost), "")
