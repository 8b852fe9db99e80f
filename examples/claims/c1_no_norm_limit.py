"""Without decay for 20,000 steps, and with the norm held where it starts."""

import sys

import lab
from lab import Line, at, when

import grokmetrics as gm

CLAIM = "C1: with no limit on its norm, the network memorizes and does not generalize"
CRITERION = "Both runs reach 95% training accuracy, and neither ever passes 10% on the test set."
RUNS = {"no decay": lab.main_run(0), "norm held at 88": lab.held_run(88)}


def compare(runs: lab.Runs) -> list[Line]:
    free, held = runs["no decay"], runs["norm held at 88"]
    return [
        Line("No decay: test accuracy at 20,000", "0.0", at(free, "test_accuracy")),
        Line("No decay: norm at 20,000", "257", at(free, "weight_norm")),
        Line("No decay: step of memorizing", "100", when(free, "memorized")),
        Line("Norm 88: test accuracy at 8,000", "0.002", at(held, "test_accuracy")),
    ]


def judge(runs: lab.Runs) -> str:
    never = float("inf")
    return lab.verdict(
        *((when(r, "memorized") < never) & (when(r, threshold=0.1) == never) for r in runs.values())
    )


def draw(runs: lab.Runs):
    figure, axes = lab.panels(3)
    for ax, column in zip(axes, ["train_accuracy", "test_accuracy", "weight_norm"], strict=True):
        gm.plot.compare(runs, column, ax=ax)
    return figure


if __name__ == "__main__":
    lab.main(sys.modules[__name__])
