"""A phase diagram: a sweep that stops early, against plain runs in turn on torch's own threads."""

import time

import torch
import torch.nn.functional as F
from baselines import RECIPE, plain_mlp, plain_scores
from timing import row, speedup

import grokmetrics as gm

MODULUS, BUDGET = 47, 10_000
SETTINGS = gm.grid(decay=[0, 0.3, 1, 3], fraction=[0.2, 0.3, 0.4, 0.5, 0.6, 0.7])


def by_hand(decay: float, fraction: float) -> gm.History:
    torch.manual_seed(0)
    model, task = plain_mlp(MODULUS), gm.modular_addition(MODULUS, train_fraction=fraction)
    optimizer, rows = torch.optim.AdamW(model.parameters(), **RECIPE | {"weight_decay": decay}), []
    for step in range(BUDGET + 1):
        if step % 100 == 0:
            train, test = (plain_scores(model, *each)[1] for each in (task.train, task.test))
            rows.append({"step": step, "train_accuracy": train, "test_accuracy": test})
        optimizer.zero_grad()
        F.cross_entropy(model(task.train.inputs), task.train.labels).backward()
        optimizer.step()
    return gm.History(rows)


def ours(decay: float, fraction: float) -> gm.History:
    torch.manual_seed(0)
    model, task = gm.EmbeddingMLP(MODULUS), gm.modular_addition(MODULUS, train_fraction=fraction)
    optimizer = torch.optim.AdamW(
        model.parameters(), **RECIPE | {"weight_decay": decay}, fused=True
    )
    return gm.train(model, optimizer, task, steps=BUDGET, stop_early=True)


def labels(runs) -> list[str]:
    """Each cell's text in the diagram: a step, "partial", "memo." or "no fit"."""
    return [text.get_text() for text in gm.plot.phase_diagram(runs, "decay", "fraction").texts]


def phase(label: str) -> str:
    return "generalized" if label[0].isdigit() else label.split("\n")[0]


def main() -> None:
    started = time.perf_counter()
    swept = gm.sweep(ours, SETTINGS, progress=False)
    middle = time.perf_counter()
    plain = [gm.Run(setting, by_hand(**setting)) for setting in SETTINGS]
    speedup(
        f"A phase diagram of {len(SETTINGS)} runs", time.perf_counter() - middle, middle - started
    )
    full, used = BUDGET * len(SETTINGS), sum(run.history.steps[-1] for run in swept)
    row("… the steps trained", f"{full:,}", f"{used:,}", f"{full / used:.1f}×")
    pairs = list(zip(labels(plain), labels(swept), strict=True))
    # A cell that was given up speaks of its own last step, so the plain run is read there too.
    cut = [
        gm.Run(theirs.settings, theirs.history.until(mine.history.last_step))
        if mine.history.ending.reason == "hopeless"
        else theirs
        for theirs, mine in zip(plain, swept, strict=True)
    ]
    differing = [
        f"{setting}: {theirs} against {mine}"
        for setting, theirs, mine in zip(SETTINGS, labels(cut), labels(swept), strict=True)
        if phase(theirs) != phase(mine)
    ]
    row("… cells in another phase", "", str(len(differing)), "; ".join(differing))
    lost = sum(phase(theirs) == "generalized" != phase(mine) for theirs, mine in pairs)
    row("… cells given up that generalize when run in full", "", str(lost), "")
    steps = [
        [int(each.replace(",", "")) for each in pair]
        for pair in pairs
        if set(map(phase, pair)) == {"generalized"}
    ]
    widest = max(abs(mine / theirs - 1) for theirs, mine in steps)
    row(
        f"… the largest gap in the step, over {len(steps)} cells that generalize",
        "",
        f"{widest:.0%}",
        "",
    )
