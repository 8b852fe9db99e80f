"""The paper's dated prediction, on the runs of C5."""

import sys

import lab
from lab import Line, at, when

import grokmetrics as gm

CLAIM = "P19-1: held at norm 35, the network fits by step 2,000 but does not generalize"
CRITERION = "At step 2,000 test accuracy is under 50%, and training accuracy has reached 100%."
RUNS = {"norm 35": lab.held_run(35)}


def compare(runs: lab.Runs) -> list[Line]:
    held = runs["norm 35"]
    return [
        Line("Test accuracy at 2,000", "under 0.5", at(held, "test_accuracy", 2_000)),
        Line("Train accuracy at 2,000", "1.0", at(held, "train_accuracy", 2_000)),
    ]


def judge(runs: lab.Runs) -> str:
    held = runs["norm 35"]
    fitted = when(held, "memorized", threshold=1) <= 2_000
    return lab.verdict(at(held, "test_accuracy", 2_000) < 0.5, fitted)


def draw(runs: lab.Runs):
    ax = gm.plot.history(runs["norm 35"])
    ax.axvline(2_000, color="grey", lw=0.7)
    return ax.figure


if __name__ == "__main__":
    lab.main(sys.modules[__name__])
