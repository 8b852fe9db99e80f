"""The distribution of the steps that a run still needs, on which forecast and advice both rest.

A run may never generalize. If it will, the log of the steps still needed, as a multiple of those
done, is logistic. The chance, the center and the width are a regression on the run's `Signal`s,
whose constants `scripts/fit_forecast.py` writes to `forecast.json`.
"""

import functools
import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from grokmetrics.analysis._future.signals import Signal
from grokmetrics.history import Floats

# Best first. Each regression needs these signals, and also uses the optional ones if present.
NEEDS = {
    "margin score": ("margin", "accuracy", "loss", "plain loss"),
    "margin score alone": ("margin",),
    "test accuracy and loss": ("accuracy", "best", "loss", "plain loss"),
    "test score": ("accuracy", "best"),
    "test loss": ("loss", "plain loss"),
}
OPTIONAL = ("fit", "training loss", "norm")
WIDTHS = (0.05, 4.0)


class Estimate(NamedTuple):
    """For each of the steps `at`: the chance of `ever` generalizing, and a `center` and `width`."""

    at: Floats
    ever: Floats
    center: Floats
    width: Floats

    def quantile(self, level: float) -> Floats:
        """The step by which it generalizes with this chance, if it ever does."""
        remaining: Floats = np.exp(self.center + self.width * np.log(level / (1 - level)))
        return self.at * (1 + remaining)

    def chance_by(self, step: float) -> Floats:
        remaining = np.log(np.maximum(step / self.at - 1, 1e-9))
        return self.ever * _logistic((remaining - self.center) / self.width)


def source_of(signals: Mapping[str, Signal]) -> str | None:
    return next((name for name, needs in NEEDS.items() if set(needs) <= signals.keys()), None)


def features(signals: Mapping[str, Signal], source: str, at: Floats) -> Floats:
    """(steps, features). An optional signal also has a flag for its presence."""
    columns = [signals[name].features(at) for name in NEEDS[source]]
    for name in OPTIONAL:
        own = signals[name].features(at) if name in signals else np.zeros((len(at), 3))
        columns += [own, np.full((len(at), 1), name in signals)]
    return np.hstack(columns)


def estimate(signals: Mapping[str, Signal], source: str, at: Sequence[float] | Floats) -> Estimate:
    at = np.asarray(at, float)
    return apply(constants()[source], features(signals, source, at), at)


def apply(fit: Mapping[str, Any], inputs: Floats, at: Floats) -> Estimate:
    # Past the range that it was fitted on, a regression is not to be extended.
    inputs = (inputs.clip(fit["lowest"], fit["highest"]) - fit["mean"]) / fit["scale"]
    hidden = np.tanh(inputs @ fit["hidden"] + fit["hidden_bias"])
    ever, center, width = (inputs @ fit["linear"] + hidden @ fit["output"] + fit["bias"]).T
    return Estimate(at, _logistic(ever), center, np.exp(width).clip(*WIDTHS) * fit["widening"])


@functools.cache
def constants() -> dict[str, dict[str, Floats]]:
    stored = json.loads(
        files("grokmetrics.analysis._future").joinpath("forecast.json").read_bytes()
    )
    fits = {name: {key: np.array(v) for key, v in stored[name].items()} for name in NEEDS}
    return {name: fit | {"output": fit["output"].reshape(-1, 3)} for name, fit in fits.items()}


def _logistic(x: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(x / 2)
