"""Keeping and dropping waves, in the grokked network and in the memorizing one."""

import sys

import lab
from lab import Line, at

import grokmetrics as gm

CLAIM = (
    "C3: the grokked network runs on a few waves; the memorizing one has no small part that will do"
)
CRITERION = (
    "With its top 8 waves the grokked network keeps 90% test accuracy, 0.3 more than with 8 random "
    "ones, and without them it falls under 50%; with its own top 8 the memorizer is under 50% on "
    "its training set."
)
RUNS = {"grokked": {"decay": 1, "steps": 12_000}, "memorizing": {"decay": 0, "steps": 6_000}}


def top8(runs: lab.Runs, name: str, curve: str):
    split = "test" if name == "grokked" else "train"  # the memorizer has no test accuracy to lose
    return at(runs[name], f"{split}_ablation_{curve}")[:, 8]


def compare(runs: lab.Runs) -> list[Line]:
    return [
        Line(
            "Grokked, at step 12,000: test accuracy, top 8 kept",
            "0.98",
            top8(runs, "grokked", "keep"),
        ),
        Line(
            "Memorizer, at step 6,000: train accuracy, top 8 kept",
            "0.11",
            top8(runs, "memorizing", "keep"),
        ),
        Line(
            "Grokked, at step 12,000: test accuracy, top 8 dropped",
            "0.19",
            top8(runs, "grokked", "drop"),
        ),
        Line(
            "Memorizer, at step 6,000: train accuracy, top 8 dropped",
            "0.30",
            top8(runs, "memorizing", "drop"),
        ),
        Line("Grokked, at step 12,000: random 8 kept", "", top8(runs, "grokked", "keep_control")),
        Line(
            "Grokked, at step 12,000: random 8 dropped", "", top8(runs, "grokked", "drop_control")
        ),
        Line(
            "Memorizer, at step 6,000: random 8 kept", "", top8(runs, "memorizing", "keep_control")
        ),
        Line(
            "Grokked, at step 12,000: share of the top 8", "0.60", at(runs["grokked"], "top8_share")
        ),
    ]


def judge(runs: lab.Runs) -> str:
    kept = top8(runs, "grokked", "keep")
    return lab.verdict(
        (kept >= 0.9) & (kept > top8(runs, "grokked", "keep_control") + 0.3),
        top8(runs, "grokked", "drop") < 0.5,
        top8(runs, "memorizing", "keep") < 0.5,
    )


def draw(runs: lab.Runs):
    figure, axes = lab.panels(2)
    fields = gm.measures.AblationCurve._fields[:4]
    for ax, name, split in zip(axes, runs, ["test", "train"], strict=True):
        curves = [at(runs[name], f"{split}_ablation_{field}").mean(0) for field in fields]
        gm.plot.ablation(gm.measures.AblationCurve(*curves), ax=ax)
        ax.set_title(f"{name}: {split} set, mean of seeds")
    return figure


if __name__ == "__main__":
    lab.main(sys.modules[__name__])
