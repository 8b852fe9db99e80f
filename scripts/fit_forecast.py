"""Fits every constant in the package's forecast.npz, on the calibration runs alone."""

import random
from collections.abc import Iterable
from pathlib import Path

import corpus
import numpy as np
import torch
import train_corpus
from corpus import Entry
from scipy.optimize import brentq
from torch import nn
from torch.nn.functional import logsigmoid

import grokmetrics as gm
from grokmetrics.analysis._future import estimate as _estimate
from grokmetrics.analysis._future import outlook as _outlook
from grokmetrics.analysis._future import signals as _signals
from grokmetrics.analysis._future import stopping as _stopping
from grokmetrics.analysis._future import study as _study

TARGET = Path(_estimate.__file__).with_name("forecast.npz")
ASKED_AT = np.array([1 / 3, 0.6])
TIGHT, KEPT = 1.05, 0.99  # with a budget this many times its need, the share that must be kept
HIGHEST_BAR = 0.02  # so that no run is hopeless whose forecast's interval begins within its budget

HIDDEN, NETWORKS_PER_FOLD, BATCH = 48, 2, 256
RATE, DECAY, INPUT_NOISE = 6e-3, 0.3, 0.15

MOMENTS = 8  # of each of these ways in which a run might have been logged:
LOGS = [
    *[corpus.EVERYTHING] * 5,
    *[(*corpus.STANDARD, "test_logit_score")] * 2,
    *[corpus.STANDARD] * 2,
    *[corpus.NO_MARGIN] * 2,
    *[corpus.CURVES] * 2,
    ("test_accuracy",),
    ("train_loss", "test_loss"),
    ("test_margin_score",),
]


class Run:
    """A run as the forecast sees it, when it is logged and judged in one way."""

    def __init__(self, entry: Entry, history: gm.History, threshold: float | None = None) -> None:
        criterion = gm.Criterion(threshold)
        train, self.test = criterion.curves(history)
        self.entry, self.signals = entry, _signals.signals_in(history, criterion, train, self.test)
        self.generalized = gm.grokking_times(history, criterion=criterion).generalized
        self.end = self.generalized or history.last_step

    def rows_at(self, shares: np.ndarray) -> np.ndarray:
        """The steps of the last rows by these shares of the way, where a forecast is given."""
        rows = np.searchsorted(self.test.steps, shares * self.end, "right") - 1
        return self.test.steps[rows[rows >= _signals.MIN_ROWS - 1]].astype(float)

    def estimate(self, fit: dict, at: np.ndarray) -> _estimate.Estimate:
        return _estimate.estimate(_signals.features(self.signals, at), at, fit)


def variants(entry: Entry) -> Iterable[Run]:
    """With columns left out, noisy accuracies, fewer rows and other thresholds."""
    draw = random.Random(entry.setting + str(entry.generalized))
    for logged in LOGS:
        names = [n for n in logged if n.startswith("test") or draw.random() > 0.1]
        lacks_some = "test_margin_score" in set(names) - entry.columns.keys()
        if lacks_some and (draw.random() < 0.5 or len(logged) == 1):
            continue  # or a public run would count once for each log that it lacks
        has_accuracy = "test_accuracy" in names
        threshold = draw.choice([0.5, 0.8, 0.9, 0.99] + [None] * 20) if has_accuracy else None
        noise, every = draw.choice([0, 0, 0, 0.01]), draw.choice([1, 1, 2])
        run = Run(entry, entry.history(names, noise=noise, every=every), threshold)
        # One that was ended for its success is no example of a run that failed to generalize.
        if run.signals and run.end and (run.generalized or not entry.generalized):
            yield run


def examples(entries: list[Entry]) -> dict[str, np.ndarray]:
    draw, found = np.random.default_rng(0), []
    for run in (run for entry in entries for run in variants(entry)):
        spread = (np.arange(MOMENTS) + draw.random(MOMENTS)) / MOMENTS
        if len(at := run.rows_at(1 / _estimate.FARTHEST + 0.92 * spread**1.35)):
            found.append(
                {
                    "features": _signals.features(run.signals, at).astype(np.float32),
                    "remaining": np.log(run.end / at - 1),
                    "is_finished": np.full(len(at), run.generalized is not None),
                    "fold": np.full(len(at), run.entry.fold),
                }
            )
    return {name: np.concatenate([each[name] for each in found]) for name in found[0]}


def scaling(features: np.ndarray) -> dict:
    """The features' means and deviations, and their covariance over the runs that have both."""
    fit = {"mean": np.nanmean(features, 0), "scale": np.nanstd(features, 0) + 0.02}
    scores = _estimate.standardized(features, fit)
    has = (~np.isnan(features)).reshape(scores.shape).astype(np.float32)
    variances, axes = np.linalg.eigh(scores.T @ scores / (has.T @ has).clip(1))
    fit["covariance"] = axes * variances.clip(0.05, None) @ axes.T
    distances = [_estimate.distance(each[None], fit)[0] for each in features[::20]]
    return fit | {"usual_distance": np.quantile(distances, 0.85)}


def network(
    x: torch.Tensor, y: torch.Tensor, is_finished: torch.Tensor, seed: int, updates: int
) -> dict:
    """Maximum likelihood. A run that ended first either never generalizes, or does so later."""
    torch.manual_seed(seed)
    first, _, last = net = nn.Sequential(
        nn.Linear(x.shape[1], HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, 3)
    )
    optimizer = torch.optim.AdamW(net.parameters(), RATE, weight_decay=DECAY, fused=True)
    for step, rows in enumerate(torch.randint(len(x), (updates, BATCH))):
        optimizer.param_groups[0]["lr"] = RATE * min(0.05 + step / 30, 1 - step / updates)
        noise = INPUT_NOISE * torch.randn(BATCH, x.shape[1]) * (x[rows] != 0)
        ever, center, log_width = net(x[rows] + noise).T
        log_width = log_width.clamp(*_estimate.LOG_WIDTHS)
        z = (y[rows] - center) / log_width.exp()
        seen = logsigmoid(ever) + logsigmoid(z) + logsigmoid(-z) - log_width
        unseen = torch.logaddexp(logsigmoid(-ever), logsigmoid(ever) + logsigmoid(-z))
        optimizer.zero_grad()
        (-torch.where(is_finished[rows], seen, unseen).mean()).backward()
        optimizer.step()
    weights = {"hidden": first.weight.T, "hidden_bias": first.bias[None]}
    weights |= {"output": last.weight.T, "output_bias": last.bias[None]}
    return {name: each.detach().numpy() for name, each in weights.items()}


def networks_by_fold(data: dict[str, np.ndarray], fit: dict, updates: int) -> list[list[dict]]:
    """For each fold, the networks that have not seen it."""
    inputs = _estimate.network_inputs(data["features"], fit)
    x, y = (torch.tensor(each).float() for each in (inputs, data["remaining"]))
    is_finished, found = torch.tensor(data["is_finished"]), []
    for fold in range(corpus.FOLDS):
        rows, seeds = data["fold"] != fold, range(fold, NETWORKS_PER_FOLD * 100, 100)
        found.append(
            [network(x[rows], y[rows], is_finished[rows], seed, updates) for seed in seeds]
        )
    return found


def stacked(networks: list[dict]) -> dict:
    return {name: np.stack([each[name] for each in networks]) for name in networks[0]}


def widening(asked: list[tuple[_estimate.Estimate, int]]) -> float:
    """The factor on the widths with which the 80% interval holds 80% of these outcomes."""

    def covered(factor: float) -> float:
        levels = [found._replace(width=factor * found.width).level_of(end) for found, end in asked]
        return np.mean(np.abs(np.concatenate(levels) - 0.5) < 0.4)

    return brentq(lambda factor: covered(factor) - 0.8, 0.05, 10, xtol=0.005)


def lowest_chance(run: Run, fit: dict) -> float:
    """With a tight budget, the advice would stop this run if its bar were any higher."""
    budget, steps = TIGHT * run.end, run.test.steps[_signals.MIN_ROWS - 1 :].astype(float)
    at = steps[(steps >= _stopping.WAIT * budget) & (steps < run.end)]
    if not len(at := at[~_stopping.is_promising(run.test, at)]):
        return 1
    looks = [run.estimate(fit, at * look) for look in _outlook.LOOKS]
    return np.max([each.chance_by(_stopping.GRACE * budget) for each in looks], 0).min()


def study_estimates(runs: list[Run], folds: list[dict]) -> Iterable:
    for run in [run for run in runs if run.entry.is_late][::3]:
        others = [
            (other.signals, other.end)
            for other in runs
            if other.entry.source == run.entry.source and other.entry.setting != run.entry.setting
        ]
        for now in run.rows_at(ASKED_AT):
            found, _ = _study.corrected(run.signals, now, others[:60], folds[run.entry.fold])
            if found is not None:
                yield found, run.end


def fitted(ours: list[Entry], public: list[Entry], updates: int) -> dict:
    """The advice's bar suits the hardest group, on runs that a fold has not seen."""
    data = examples(ours + public)
    fit = scaling(data["features"]) | {"study_width": 1.0}
    networks = networks_by_fold(data, fit, updates)
    normalized = [each for each in ours if each.source == "normalized transformer"]
    others = [each for each in ours if each.source != "normalized transformer"]
    groups = [
        [Run(each, each.history(names)) for each in entries if each.generalized]
        for entries, names in (
            (normalized, corpus.EVERYTHING),
            (normalized, corpus.STANDARD),
            (others, corpus.EVERYTHING),
            (others, corpus.NO_MARGIN),
            (public, corpus.CURVES),
        )
    ]
    groups = [[run for run in group if run.signals] for group in groups if group]
    folds = [fit | stacked(each) for each in networks]
    bars = [
        np.quantile([lowest_chance(run, folds[run.entry.fold]) for run in group], 1 - KEPT)
        for group in ([run for run in group if run.end >= 1000] for group in groups)
    ]
    fit["hopeless"] = min(*bars, HIGHEST_BAR)
    fit["study_width"] = widening([each for g in groups for each in study_estimates(g, folds)])
    return fit | stacked([each for fold in networks for each in fold])


if __name__ == "__main__":
    parser = corpus.parser(__doc__)
    parser.add_argument("--out", type=Path, default=TARGET)
    parser.add_argument("--retrain", action="store_true", help="train the corpus anew first")
    parser.add_argument("--without", nargs="+", default=[], help="families to leave out")
    parser.add_argument("--updates", type=int, default=2500, help="of each network")
    options = parser.parse_args()
    if options.retrain:
        train_corpus.rebuild(options.corpus)
    torch.set_num_threads(1)
    parts = corpus.ours(options.corpus, "calibration"), corpus.public(options.public, "calibration")
    kept = ([each for each in part if each.source not in options.without] for part in parts)
    fit = fitted(*kept, options.updates)
    print({name: round(float(value), 4) for name, value in fit.items() if not np.ndim(value)})
    np.savez_compressed(options.out, **{name: np.float32(value) for name, value in fit.items()})
