"""Whether a small norm is enough, and a true L2 penalty against decoupled decay."""

import sys

import lab
import numpy as np
from lab import Line, at, when

import grokmetrics as gm

CLAIM = "C5: a small norm is not enough, and most of the delay is the time to build the rule"
CRITERION = (
    "Decay 3 is under norm 56 at step 500 with test accuracy under 10%. No held norm from 25 to 88 "
    "reaches 50% test accuracy by step 2,000. If building takes most of the delay, no L2 penalty "
    "reaches 95% in under half the steps of decoupled decay."
)
NORMS = [25, 35, 45, 55, 70, 88]
PENALTIES = [1e-5, 1e-4, 1e-3]
RUNS = {
    "decay 1": lab.main_run(1),
    "decay 3": lab.main_run(3),
    **{f"norm {norm}": lab.held_run(norm) for norm in NORMS},
    **{f"L2 {l2:g}": {"l2": l2, "steps": 3_000} for l2 in PENALTIES},
}


def compare(runs: lab.Runs) -> list[Line]:
    paper = {55: "0.42", 88: "0.002"}
    held = [
        Line(f"Norm {n}: test accuracy at 8,000", paper.get(n, ""), at(runs[name], "test_accuracy"))
        for n, name in ((n, f"norm {n}") for n in [55, *(n for n in NORMS if n != 55)])
    ]
    penalized = [
        Line(f"{name}: step of 95% test accuracy", "", when(runs[name]))
        for name in runs
        if name.startswith("L2")
    ]
    return [
        held[0],
        *penalized,
        Line("Decay 1: step of 95% test accuracy", "8,200", when(runs["decay 1"])),
        Line("Decay 3: norm at 500", "54", at(runs["decay 3"], "weight_norm", 500)),
        Line("Decay 3: test accuracy at 500", "0.0", at(runs["decay 3"], "test_accuracy", 500)),
        *held[1:],
    ]


def judge(runs: lab.Runs) -> str:
    strong = runs["decay 3"]
    return lab.verdict(
        (at(strong, "weight_norm", 500) < 56) & (at(strong, "test_accuracy", 500) < 0.1),
        np.array([when(runs[f"norm {norm}"], threshold=0.5) > 2_000 for norm in NORMS]),
        np.array([when(runs[f"L2 {l2:g}"]) >= when(runs["decay 1"]) / 2 for l2 in PENALTIES]),
    )


def draw(runs: lab.Runs):
    figure, axes = lab.panels(3)
    gm.plot.compare({n: r for n, r in runs.items() if "norm" in n}, "test_accuracy", ax=axes[0])
    for split, color, marker in (("train", "#0072B2", "o"), ("test", "#D55E00", "s")):
        losses = np.array([at(runs[f"norm {norm}"], f"{split}_loss") for norm in NORMS])
        axes[1].semilogy(NORMS, np.median(losses, 1), marker=marker, color=color, label=split)
        axes[1].fill_between(NORMS, losses.min(1), losses.max(1), color=color, alpha=0.2, lw=0)
    axes[1].set(xlabel="held norm", ylabel="loss at step 8,000", title="Omnigrok's L and U")
    axes[1].legend(frameon=False)
    axes[1].spines[["top", "right"]].set_visible(False)
    gm.plot.compare({n: r for n, r in runs.items() if "norm" not in n}, "test_accuracy", ax=axes[2])
    axes[2].set_xlim(0, 12_000)
    return figure


if __name__ == "__main__":
    lab.main(sys.modules[__name__])
