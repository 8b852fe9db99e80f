"""The runs on which the forecast is calibrated and scored: our own, and other people's."""

import argparse
import gzip
import hashlib
import json
from pathlib import Path
from typing import NamedTuple

from train_corpus import BUDGET

import grokmetrics as gm

LATE = 1_500  # a run that generalizes before this step needs no forecast


class Entry(NamedTuple):
    source: str
    setting: str
    budget: int
    history: gm.History
    generalized: int | None
    is_dead: bool

    @property
    def fold(self) -> int:
        return hashlib.sha256(self.setting.encode()).digest()[1] % 4


def parser(description: str) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--corpus", type=Path, default=Path("results/corpus"))
    options.add_argument("--public", type=Path, help="runs.jsonl.gz; see docs/forecast-scores.md")
    return options


def entry(source: str, setting: str, budget: int, history: gm.History) -> Entry:
    test = gm.Criterion().curves(history)[1]
    generalized = gm.grokking_times(history).generalized
    return Entry(source, setting, budget, history, generalized, test.progress.max() < 0.1)


def ours(folder: Path, part: str) -> list[Entry]:
    runs = gm.SweepResults.load(folder / part)
    return [entry(run.settings["family"], str(run.settings), BUDGET, run.history) for run in runs]


def public(path: Path | None, part: str) -> list[Entry]:
    """Three settings in five calibrate, with all their seeds. The others are held out."""
    entries = []
    for line in gzip.decompress(path.read_bytes()).splitlines() if path else ():
        run = json.loads(line)
        calibrates = hashlib.sha256(run["setting"].encode()).digest()[0] % 5 < 3
        if calibrates == (part == "calibration"):
            rows = (
                dict(zip(run["columns"], row, strict=True))
                for row in zip(*run["columns"].values(), strict=True)
            )
            entries.append(
                entry(run["source"].split("/")[0], run["setting"], run["budget"], gm.History(rows))
            )
    return entries
