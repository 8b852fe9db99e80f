"""Fits every constant in the package's forecast.json, on the calibration runs alone."""

import json
from pathlib import Path

import corpus
import numpy as np
import torch
from torch.nn.functional import logsigmoid

import grokmetrics as gm
from grokmetrics.analysis._future import estimate as _estimate
from grokmetrics.analysis._future import signals as _signals
from grokmetrics.analysis._future import stopping as _stopping
from grokmetrics.analysis._future import study as _study

MOMENTS = np.array([0.05, 0.08, 0.12, 0.17, 0.23, 0.3, 0.37, 0.45, 0.55, 0.65, 0.75, 0.87])
ASKED_AT = np.array([0.2, 1 / 3, 0.5, 0.6, 0.8])
HIDDEN_UNITS = {"margin score": 4, "test accuracy and loss": 8, "test score": 4, "test loss": 4}
LOST = 0.025  # the share of late runs that the advice may lose, and the highest bar it may have
RIDGE, STARTS = 4e-3, 4
TARGET = Path(_estimate.__file__).with_name("forecast.json")


class Run:
    def __init__(self, entry: corpus.Entry) -> None:
        self.entry, (train, test) = entry, gm.Criterion().curves(entry.history)
        self.signals = _signals.signals_in(entry.history, gm.Criterion(), train, test)
        self.steps, self.end = test.steps, entry.generalized or test.steps[-1]
        self.is_far = np.array(
            [
                test.progress[(test.steps >= s / 2) & (test.steps <= s)].max() < 0.8
                for s in test.steps
            ]
        )

    def estimate(self, fit: dict, source: str, at: np.ndarray) -> _estimate.Estimate:
        return _estimate.apply(fit, _estimate.features(self.signals, source, at), at)


def examples(runs: list[Run], source: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each run at a dozen moments, and at some of those again without its optional signals."""
    inputs, remaining, is_finished = [], [], []
    for index, run in enumerate(runs):
        at = (run.end * MOMENTS)[run.end * MOMENTS >= run.steps[4]]
        for hidden, moments in (
            ((), at),
            (("norm",), at[index % 3 :: 3]),
            (_estimate.OPTIONAL, at[(index + 1) % 3 :: 3]),
        ):
            signals = {name: each for name, each in run.signals.items() if name not in hidden}
            inputs.append(_estimate.features(signals, source, moments))
            remaining.append(np.log(run.end / moments - 1))
            is_finished.append(np.full(len(moments), run.entry.generalized is not None))
    return np.vstack(inputs), np.concatenate(remaining), np.concatenate(is_finished)


def likeliest(
    x: torch.Tensor, y: torch.Tensor, is_finished: torch.Tensor, hidden_units: int, seed: int
) -> dict:
    """Maximum likelihood. A run that ended first either never generalizes, or does so later."""
    torch.manual_seed(seed)
    fit = {
        "linear": torch.zeros(x.shape[1], 3),
        "bias": torch.zeros(3),
        "hidden": torch.randn(x.shape[1], hidden_units) / x.shape[1] ** 0.5,
        "hidden_bias": torch.zeros(hidden_units),
        "output": torch.randn(hidden_units, 3) / 10,
    }
    free = [each.requires_grad_() for each in fit.values() if each.numel()]
    optimizer = torch.optim.LBFGS(free, max_iter=120, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        bent = (x @ fit["hidden"] + fit["hidden_bias"]).tanh() @ fit["output"]
        ever, center, log_width = (x @ fit["linear"] + bent + fit["bias"]).T
        log_width = log_width.clamp(*np.log(_estimate.WIDTHS))
        z = (y - center) / log_width.exp()
        seen = logsigmoid(ever) + logsigmoid(z) + logsigmoid(-z) - log_width
        unseen = torch.logaddexp(logsigmoid(-ever), logsigmoid(ever) + logsigmoid(-z))
        value = RIDGE * sum(each.square().sum() for each in free if each.ndim > 1)
        value = value - torch.where(is_finished, seen, unseen).mean()
        value.backward()
        return value

    optimizer.step(loss)
    return {name: each.detach().double().numpy() for name, each in fit.items()}


def fitted(runs: list[Run], source: str) -> dict:
    """The mean of a few fits from different starts, which is itself one regression."""
    inputs, remaining, is_finished = examples(runs, source)
    mean, scale = inputs.mean(0), inputs.std(0) + 1e-3
    x, y = (torch.tensor(each).float() for each in ((inputs - mean) / scale, remaining))
    seeds = range(STARTS if source in HIDDEN_UNITS else 1)
    fits = [
        likeliest(x, y, torch.tensor(is_finished), HIDDEN_UNITS.get(source, 0), seed)
        for seed in seeds
    ]
    return {
        **{name: np.mean([each[name] for each in fits], 0) for name in ("linear", "bias")},
        **{name: np.hstack([each[name] for each in fits]) for name in ("hidden", "hidden_bias")},
        "output": np.vstack([each["output"] for each in fits]) / len(fits),
        **{"mean": mean, "scale": scale, "lowest": inputs.min(0), "highest": inputs.max(0)},
        **{"widening": 1.0, "study_width": 1.0},
    }


def late(runs: list[Run]) -> list[Run]:
    return [run for run in runs if (run.entry.generalized or 0) >= corpus.LATE]


def eighty_percent(errors: list) -> float:
    """The factor on the widths with which the 80% interval covers 80% of these errors."""
    return float(np.quantile(np.abs(np.concatenate(errors)), 0.8) / np.log(9))


def scaled_error(run: Run, found: _estimate.Estimate) -> np.ndarray:
    return (np.log(run.end / found.at - 1) - found.center) / found.width


def lowest_chance(run: Run, fit: dict, source: str) -> float:
    """The advice would stop this run if its bar were any higher."""
    budget = run.entry.budget
    is_asked = (run.steps >= max(_stopping.WAIT * budget, run.steps[4])) & (
        run.steps < min(run.end, budget)
    )
    at = run.steps[is_asked & run.is_far].astype(float)
    chances = [run.estimate(fit, source, at * look).chance_by(budget) for look in _stopping.LOOKS]
    return np.max(chances, 0).min(initial=1)


def study_errors(runs: list[Run], fit: dict, source: str) -> list:
    _estimate.constants = _study.constants = lambda: {source: fit}
    errors = []
    for run in late(runs)[::2]:
        others = [
            (other.signals, other.end)
            for other in runs
            if other.entry.source == run.entry.source and other.entry.generalized
            if other.entry.setting != run.entry.setting
        ]
        for share in ASKED_AT[1::2]:
            own = run.estimate(fit, source, np.array([share * run.end]))
            errors.append(scaled_error(run, _study.corrected(own, run.signals, source, others)[0]))
    return errors


def calibrated(runs: list[Run], source: str) -> dict:
    """The width and the advice's bar are set on runs that each fold's fit has not seen."""
    runs = [run for run in runs if set(_estimate.NEEDS[source]) <= run.signals.keys()]
    folds = [fitted([run for run in runs if run.entry.fold != fold], source) for fold in range(4)]
    estimates = ((r, r.estimate(folds[r.entry.fold], source, r.end * ASKED_AT)) for r in late(runs))
    widening = eighty_percent([scaled_error(run, found) for run, found in estimates])
    folds = [each | {"widening": widening} for each in folds]
    at_risk = [run for run in runs if (run.entry.generalized or 0) > 0.1 * run.entry.budget]
    chances = [lowest_chance(run, folds[run.entry.fold], source) for run in at_risk]
    fit = fitted(runs, source) | {"widening": widening}
    fit["hopeless"] = min(float(np.quantile(chances, LOST)), LOST)
    fit["study_width"] = eighty_percent(study_errors(runs, fit, source))
    print(source, {name: round(fit[name], 3) for name in ("widening", "hopeless", "study_width")})
    return {name: np.round(value, 5).tolist() for name, value in fit.items()}


if __name__ == "__main__":
    parser = corpus.parser(__doc__)
    parser.add_argument("--out", type=Path, default=TARGET)
    options = parser.parse_args()
    torch.set_num_threads(1)
    entries = corpus.ours(options.corpus, "calibration") + corpus.public(
        options.public, "calibration"
    )
    runs = [Run(entry) for entry in entries]
    credit = (
        "Written by scripts/fit_forecast.py. All but the margin score's constants were fitted in "
        "part on the public runs that docs/forecast-scores.md credits."
    )
    fits = {"about": credit} | {source: calibrated(runs, source) for source in _estimate.NEEDS}
    lines = (f" {json.dumps(name)}: {json.dumps(fit)}" for name, fit in fits.items())
    options.out.write_text("{\n" + ",\n".join(lines) + "\n}\n")
