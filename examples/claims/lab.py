"""What the claim scripts share: running settings over seeds, and reporting on them.

A script states its `CLAIM` and `CRITERION`, names its `RUNS`, and defines `compare`, `judge` and
`draw`. Each of those takes the histories by name, one for each seed.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np
from experiment import paper_run

import grokmetrics as gm

Runs = dict[str, list[gm.History]]
QUICK_STEPS = 4


def main_run(decay: float) -> dict:
    """The paper's three long runs, which several claims read."""
    return {"decay": decay, "steps": 20_000, "detailed": True}


def held_run(norm: float) -> dict:
    return {"norm": norm, "steps": 8_000}


def short_run(decay: float, fraction: float) -> dict:
    return {"decay": decay, "fraction": fraction, "steps": 6_000}


class Line(NamedTuple):
    """One quantity: the paper's figure, and ours for each seed. Infinity is "not reached"."""

    quantity: str
    paper: str
    ours: np.ndarray

    def cells(self) -> list[str]:
        spread = f"{text(self.ours.min())} to {text(self.ours.max())}"
        if text(self.ours.min()) == text(self.ours.max()):
            spread = text(self.ours.min())
        return [self.quantity, self.paper, text(self.ours[0]), spread]


def text(value: float) -> str:
    if np.isinf(value):
        return "not reached"
    if isinstance(value, np.integer) or (value % 1 == 0 and abs(value) > 1):
        return f"{value:,.0f}"
    return f"{value:,.1f}" if abs(value) >= 5 else f"{value:.3f}"


def at(histories: list[gm.History], name: str, step: int = 10**9) -> np.ndarray:
    """Each seed's last value of a column up to `step`."""
    return np.array([history.until(step).series(name)[1][-1] for history in histories])


def when(histories: list[gm.History], event: str = "generalized", **rule) -> np.ndarray:
    """Each seed's step for one of `grokking_times`' events, or infinity."""
    steps = [getattr(gm.grokking_times(history, **rule), event) for history in histories]
    return np.array([np.inf if step is None else step for step in steps])


def verdict(*parts: np.ndarray) -> str:
    """A part holds if it does in every seed."""
    held = [bool(np.all(part)) for part in parts]
    return "holds" if all(held) else "holds in part" if any(held) else "refuted"


def parser() -> argparse.ArgumentParser:
    options = argparse.ArgumentParser()
    options.add_argument("--out", type=Path, default=Path("results/claims"))
    options.add_argument("--seeds", type=int, default=3)
    options.add_argument("--quick", action="store_true", help="a few steps, and no verdict")
    return options


def run(
    named: dict[str, dict], options: argparse.Namespace, function: Callable = paper_run
) -> Runs:
    """Each setting's histories. Runs are shared through the folder, and done only once."""
    seeds = range(1 if options.quick else options.seeds)
    settings = {name: shortened(s) if options.quick else s for name, s in named.items()}
    distinct = []
    for setting in sorted(settings.values(), key=lambda setting: -setting["steps"]):
        if setting not in distinct:
            distinct.append(setting)
    wanted = [{**setting, "seed": seed} for setting in distinct for seed in seeds]
    folder = options.out / (function.__name__ + "_quick" * options.quick)
    results = gm.sweep(function, wanted, directory=folder)
    if results.failures:
        raise SystemExit(results.failures[0].error)
    return {
        name: [results[wanted.index({**setting, "seed": seed})].history for seed in seeds]
        for name, setting in settings.items()
    }


def shortened(setting: dict) -> dict:
    earlier = {"start": shortened(setting["start"])} if "start" in setting else {}
    return {**setting, "steps": QUICK_STEPS, **earlier}


class Outcome(NamedTuple):
    lines: list[Line]
    verdict: str | None
    figure: Path


def examine(claim: ModuleType, options: argparse.Namespace) -> Outcome:
    """Runs what is missing, prints the comparison and the verdict, and saves the figure."""
    runs = run(claim.RUNS, options)
    for function, named in getattr(claim, "OTHER_RUNS", {}).items():
        runs |= run(named, options, function)
    lines, result = claim.compare(runs), claim.judge(runs)
    path = options.out / f"{claim.CLAIM.partition(':')[0].lower()}{'_quick' * options.quick}.png"
    claim.draw(runs).savefig(path, dpi=110)

    print(f"\n{claim.CLAIM}")
    for cells in [["", "paper", "seed 0", "all seeds"], *(line.cells() for line in lines)]:
        print("  {:62}{:>14}{:>13}   {}".format(*cells))
    if options.quick:
        print(f"  Runs were cut to {QUICK_STEPS} steps, so nothing is judged.")
    else:
        print(f"  Criterion: {claim.CRITERION}\n  Verdict: {result}")
    return Outcome(lines, None if options.quick else result, path)


def main(claim: ModuleType) -> None:
    examine(claim, parser().parse_args())


def panels(count: int, rows: int = 1) -> tuple:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(
        rows, count, figsize=(4.1 * count, 3.2 * rows), layout="constrained"
    )
    return figure, axes.flatten()
