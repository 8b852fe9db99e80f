"""The paper's sweep of fractions, the small ones for ten times as long, and a phase diagram."""

import sys

import lab
from lab import Line, at, when

import grokmetrics as gm

CLAIM = "C7: the break-even training fraction lies between 30% and 40%"
CRITERION = (
    "The paper's own condition: refuted if a fraction of 0.3 or less reaches 95% test accuracy "
    "with longer training (here 60,000 steps) in most seeds; holds if none does in any seed."
)
FRACTIONS, SMALL, DECAYS = [0.2, 0.3, 0.4, 0.5, 0.6, 0.7], [0.2, 0.25, 0.3], [0.3, 1, 3]
RUNS = {
    **{f"{decay}, {f}": lab.short_run(decay, f) for decay in DECAYS for f in FRACTIONS},
    **{f"fraction {f}": {"decay": 1, "fraction": f, "steps": 60_000} for f in SMALL},
    "fraction 0.4": lab.main_run(1),
}


def compare(runs: lab.Runs) -> list[Line]:
    long = [
        Line(f"Fraction {f}, 60,000 steps: step of 95%", "not run", when(runs[f"fraction {f}"]))
        for f in reversed(SMALL)
    ]
    paper = {0.2: "not reached", 0.3: "not reached", 0.4: "not reached", 0.5: "3,200", 0.7: "1,000"}
    short = [
        Line(f"Fraction {f}, 6,000 steps: step of 95%", paper.get(f, ""), when(runs[f"1, {f}"]))
        for f in FRACTIONS
    ]
    ends = [
        Line(
            f"Fraction {f}: test accuracy at 60,000", "", at(runs[f"fraction {f}"], "test_accuracy")
        )
        for f in SMALL
    ]
    return [*long, *short, *ends]


def judge(runs: lab.Runs) -> str:
    grokked = max((when(runs[f"fraction {f}"]) <= 60_000).mean() for f in SMALL)
    return "refuted" if grokked > 0.5 else "holds in part" if grokked else "holds"


def draw(runs: lab.Runs):
    def labeled(names: list[str]) -> list[gm.Run]:
        return [gm.Run({"fraction": 0.4, **RUNS[n]}, history) for n in names for history in runs[n]]

    figure, axes = lab.panels(3)
    long = [name for name in runs if name.startswith("fraction")]
    gm.plot.compare({name: runs[name] for name in long}, "test_accuracy", ax=axes[0])
    longest = labeled([*long, "1, 0.5", "1, 0.6", "1, 0.7"])
    gm.plot.time_to_grok(longest, "fraction", ax=axes[1]).set_title("decay 1")
    short = labeled([name for name in runs if name not in long])
    gm.plot.phase_diagram(short, "fraction", "decay", ax=axes[2]).set_title("6,000 steps")
    return figure


if __name__ == "__main__":
    lab.main(sys.modules[__name__])
