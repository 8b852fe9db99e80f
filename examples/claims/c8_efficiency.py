"""What a table and the rule each pay in norm for their margin, and ungrokking."""

import sys

import lab
import numpy as np
from lab import Line, at

import grokmetrics as gm

CLAIM = "C8: the rule wins because it gives more confidence per unit of weight than the table"
CRITERION = (
    "Held at one norm, the rule has a larger margin than a table of shuffled labels. From fraction "
    "0.4 to 0.7 the table's norm grows by more than the rule's, and is the larger at both. "
    "Retrained on fraction 0.1, where a table is cheap, the grokked network falls under 50%."
)
GROKKED, SHUFFLED = {"decay": 1, "steps": 12_000}, {"label_noise": 1}
TABLES, RULES = [0.2, 0.4, 0.7], [0.4, 0.5, 0.6, 0.7]
RUNS = {
    **{f"table {f}": lab.short_run(1, f) | SHUFFLED for f in TABLES},
    **{f"rule {f}": lab.short_run(1, f) for f in RULES},
    "rule 0.4": GROKKED,  # at 6,000 steps it is still half table
    "held rule": {"start": GROKKED, "norm": 52.7, "steps": 4_000},
    "held table": {"start": GROKKED | SHUFFLED, "norm": 52.7, "steps": 4_000, **SHUFFLED},
    "ungrokking": {"start": GROKKED, "decay": 1, "fraction": 0.1, "steps": 5_000},
}


def compare(runs: lab.Runs) -> list[Line]:
    lines = [
        Line("Rule held at norm 52.7: margin", "not run", at(runs["held rule"], "train_margin")),
        Line("Table held at norm 52.7: margin", "not run", at(runs["held table"], "train_margin")),
        Line("Retrained on 0.1: test accuracy", "", at(runs["ungrokking"], "test_accuracy")),
    ]
    for name in [name for name in runs if name.startswith(("table", "rule"))]:
        label = name.capitalize().replace(" ", " at fraction ")
        lines.append(Line(f"{label}: norm", "", at(runs[name], "weight_norm")))
        lines.append(Line(f"{label}: margin", "", at(runs[name], "train_margin")))
    return lines


def judge(runs: lab.Runs) -> str:
    small, large = (
        at(runs[f"table {f}"], "weight_norm") - at(runs[f"rule {f}"], "weight_norm")
        for f in (0.4, 0.7)
    )
    return lab.verdict(
        at(runs["held rule"], "train_margin") > at(runs["held table"], "train_margin"),
        (small > 0) & (large > small),
        at(runs["ungrokking"], "test_accuracy") < 0.5,
    )


def draw(runs: lab.Runs):
    figure, axes = lab.panels(3)
    for kind, fractions, style in (("table", TABLES, "s"), ("rule", RULES, "o")):
        norms, margins = (
            np.array([at(runs[f"{kind} {f}"], column) for f in fractions])
            for column in ("weight_norm", "train_margin")
        )
        color = "#D55E00" if kind == "table" else "#0072B2"
        axes[0].plot(norms.ravel(), margins.ravel(), style, color=color, ms=4, label=kind)
        labels = fractions if kind == "table" else [f"{fractions[0]} to {fractions[-1]}"]
        for label, norm, margin in zip(labels, norms.max(1), margins.mean(1), strict=False):
            axes[0].annotate(label, (norm, margin), (7, -3), textcoords="offset points")
    axes[0].set(xlabel="weight norm", ylabel="train margin", title="by training fraction")
    axes[0].margins(0.15)
    axes[0].legend(frameon=False)
    axes[0].spines[["top", "right"]].set_visible(False)
    held = {name: runs[name] for name in ("held rule", "held table")}
    gm.plot.compare(held, "train_margin", ax=axes[1]).set_title("held at norm 52.7")
    gm.plot.history(runs["ungrokking"], ax=axes[2]).set_title("retrained on fraction 0.1")
    return figure


if __name__ == "__main__":
    lab.main(sys.modules[__name__])
