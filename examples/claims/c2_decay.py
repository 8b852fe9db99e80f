"""Four strengths of decay: accuracy, norm and wave share."""

import sys

import lab
from lab import Line, at, when

import grokmetrics as gm

CLAIM = "C2: with decay, generalization arrives as the norm falls and a few waves take over"
CRITERION = (
    "At decay 1 and at decay 3 the network reaches 95% test accuracy, and ends below its starting "
    "norm with over 1.5 times its starting wave share; without decay the share stays under that."
)
RUNS = {
    "decay 0": lab.main_run(0),
    "decay 0.3": lab.short_run(0.3, 0.4),
    "decay 1": lab.main_run(1),
    "decay 3": lab.main_run(3),
}


def compare(runs: lab.Runs) -> list[Line]:
    none, weak, one, strong = runs.values()
    return [
        Line("Decay 1: step of 95% test accuracy", "8,200", when(one)),
        Line("Decay 1: wave share at 20,000", "0.52", at(one, "wave_share")),
        Line("Decay 1: step of 50% test accuracy", "5,500", when(one, threshold=0.5)),
        Line("Decay 1: norm at 20,000", "52.7", at(one, "weight_norm")),
        Line("Decay 3: step of 50% test accuracy", "4,600", when(strong, threshold=0.5)),
        Line("Decay 3: step of 95% test accuracy", "10,100", when(strong)),
        Line("Decay 3: wave share at 20,000", "0.38", at(strong, "wave_share")),
        Line("Decay 0.3: test accuracy at 6,000", "0.002", at(weak, "test_accuracy")),
        Line("Decay 0.3: norm at 6,000", "70", at(weak, "weight_norm")),
        Line("Decay 0: wave share at 20,000", "0.21", at(none, "wave_share")),
    ]


def judge(runs: lab.Runs) -> str:
    def growth(name: str, column: str):
        return at(runs[name], column) / at(runs[name], column, 0)

    groks = [
        (when(runs[name]) <= 20_000)
        & (growth(name, "weight_norm") < 1)
        & (growth(name, "wave_share") > 1.5)
        for name in ("decay 1", "decay 3")
    ]
    return lab.verdict(*groks, growth("decay 0", "wave_share") < 1.5)


def draw(runs: lab.Runs):
    figure, axes = lab.panels(3)
    for ax, column in zip(axes, ["test_accuracy", "weight_norm", "wave_share"], strict=True):
        gm.plot.compare(runs, column, ax=ax)
    return figure


if __name__ == "__main__":
    lab.main(sys.modules[__name__])
