"""A table at a small norm, and whether the inflation survives a float64 loss."""

import sys

import lab
import numpy as np
from lab import Line, at, when

import grokmetrics as gm

CLAIM = "C4: a table needs no high norm, and the inflation comes from the push for confidence"
CRITERION = (
    "Held at norm 55, the network memorizes by step 1,000 with test accuracy under 10%. If "
    "confidence drives the inflation, at least half of the float32 run's growth in norm after "
    "step 1,000 remains with the loss in float64."
)
RUNS = {
    "float32 loss": lab.main_run(0),
    "float64 loss": {**lab.main_run(0), "float64": True},
    "norm held at 55": lab.held_run(55),
}


def growth(histories: list[gm.History]) -> np.ndarray:
    return at(histories, "weight_norm") - at(histories, "weight_norm", 1_000)


def slingshots(histories: list[gm.History]) -> np.ndarray:
    return np.array([len(gm.find_events(history).of("slingshot")) for history in histories])


def compare(runs: lab.Runs) -> list[Line]:
    single, double, held = runs.values()
    return [
        Line("Norm 55: step of memorizing", "by 1,000", when(held, "memorized")),
        Line("Float64 loss: norm at 20,000", "", at(double, "weight_norm")),
        Line("Float32 loss: norm at 20,000", "257", at(single, "weight_norm")),
        Line("Norm 55: test accuracy at 1,000", "under 0.01", at(held, "test_accuracy", 1_000)),
        Line(
            "Share of the later growth left in float64",
            "",
            growth(double) / growth(single).clip(1e-9),
        ),
        Line("Float32 loss: slingshots", "none seen", slingshots(single)),
        Line("Float64 loss: slingshots", "", slingshots(double)),
        Line("Float64 loss: test accuracy at 20,000", "", at(double, "test_accuracy")),
    ]


def judge(runs: lab.Runs) -> str:
    single, double, held = runs.values()
    return lab.verdict(
        (when(held, "memorized") <= 1_000) & (at(held, "test_accuracy", 1_000) < 0.1),
        growth(double) >= growth(single) / 2,
    )


def draw(runs: lab.Runs):
    figure, axes = lab.panels(3)
    gm.plot.compare(runs, "weight_norm", ax=axes[0])
    gm.plot.compare({name: runs[name][0] for name in list(runs)[:2]}, "train_loss", ax=axes[1])
    axes[1].set(title="seed 0, every step", ylim=(None, 1e5))
    gm.plot.history(runs["norm held at 55"][0], ax=axes[2]).set_title("norm held at 55, seed 0")
    return figure


if __name__ == "__main__":
    lab.main(sys.modules[__name__])
