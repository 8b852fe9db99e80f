"""The runs on which the forecast is calibrated and scored: our own, and other people's.

Both are gzipped JSON Lines in one form, which docs/forecast-scores.md describes.
"""

import argparse
import contextlib
import gzip
import hashlib
import json
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import grokmetrics as gm

FOLDER = Path(__file__).with_name("runs")
LATE = 1_500  # a run that generalizes before this step needs no forecast
FOLDS = 5

# What people log, from the least to all that `train` does.
CURVES = ("train_loss", "train_accuracy", "test_loss", "test_accuracy", "weight_norm")
NO_MARGIN = (*CURVES, "wave_share", "concentration")
STANDARD = (*NO_MARGIN, "test_margin_score")
EVERYTHING = (*STANDARD, "test_logit_score", "decay_per_step")


class Entry(NamedTuple):
    source: str
    setting: str
    budget: int
    columns: dict[str, np.ndarray]
    generalized: int | None
    is_dead: bool
    ablation: dict | None

    @property
    def fold(self) -> int:
        return hashlib.sha256(self.setting.encode()).digest()[1] % FOLDS

    @property
    def is_late(self) -> bool:
        return (self.generalized or 0) >= LATE

    def history(
        self, names: Collection[str] = EVERYTHING, *, noise: float = 0, every: int = 1
    ) -> gm.History:
        """With only these columns, with noise in the test accuracy, or with fewer rows."""
        columns = {n: v[::every] for n, v in self.columns.items() if n == "step" or n in names}
        if noise and "test_accuracy" in columns:
            draw = np.random.default_rng(list(self.setting.encode()))
            columns["test_accuracy"] = draw.normal(columns["test_accuracy"], noise).clip(0, 1)
        return _history(columns)


def _history(columns: dict[str, np.ndarray]) -> gm.History:
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return gm.History(dict(zip(columns, row, strict=True)) for row in rows)


def parser(description: str) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--corpus", type=Path, default=FOLDER)
    options.add_argument("--public", type=Path, help="runs.jsonl.gz; see docs/forecast-scores.md")
    return options


def ours(folder: Path, part: str) -> list[Entry]:
    return list(_read(folder / f"{part}.jsonl.gz"))


def public(path: Path | None, part: str) -> list[Entry]:
    """Three settings in five calibrate, with all their seeds. The others are held out."""
    return [
        each
        for each in (_read(path) if path else ())
        if (hashlib.sha256(each.setting.encode()).digest()[0] % 5 < 3) == (part == "calibration")
    ]


def _read(path: Path) -> Iterator[Entry]:
    for run in map(json.loads, gzip.decompress(path.read_bytes()).splitlines()):
        columns = {name: np.array(values, float) for name, values in run["columns"].items()}
        accuracy = _history({name: columns[name] for name in ("step", "test_accuracy")})
        is_dead = gm.Criterion().curves(accuracy)[1].progress.max() < 0.1
        generalized = gm.grokking_times(accuracy).generalized
        source, setting, budget = run["source"].split("/")[0], run["setting"], run["budget"]
        yield Entry(source, setting, budget, columns, generalized, is_dead, run.get("ablation"))


def write(path: Path, runs: Iterable[gm.Run]) -> None:
    def rounded(values: Iterable[float]) -> list[float]:
        return [float(f"{value:.4g}") for value in values]

    lines = []
    for settings, history in ((run.settings, run.history) for run in runs):
        columns = {name: rounded(history[name]) for name in EVERYTHING if name in history}
        line = {
            "source": settings["family"],
            "setting": json.dumps(dict(settings), sort_keys=True),
            "budget": settings["steps"],
            "columns": {"step": history.steps.tolist()} | columns,
        }
        if "ablation_keep" in history:
            fields = gm.measures.AblationCurve._fields
            line["ablation"] = {n: rounded(history[f"ablation_{n}"][-1].ravel()) for n in fields}
        lines.append(json.dumps(line, separators=(",", ":")) + "\n")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress("".join(lines).encode(), mtime=0))


class _Finished(Exception):
    """Nothing is scored after a run has generalized, so the rest is not paid for."""


def train_until(accuracy: float, model, optimizer, task: gm.Task, **options) -> gm.History:
    def finish(row: dict) -> None:
        if row.get("test_accuracy", 0) >= accuracy:
            raise _Finished

    tracker = gm.Tracker(model, every=50, loggers=[finish])
    with contextlib.suppress(_Finished):
        gm.train(model, optimizer, task, tracker=tracker, progress=False, **options)
    return tracker.history
