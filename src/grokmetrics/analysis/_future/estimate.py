"""The distribution of the steps that a run still needs, on which forecast and advice both rest.

A run may never generalize. If it will, the log of the steps still needed, as a multiple of those
done, is logistic. Several small networks each turn the run's signals into that chance, center and
width. `scripts/fit_forecast.py` writes their constants to `forecast.npz`.

They are asked twice: with every signal, and with the plain curves alone. What the finer signals
mean varies between kinds of network, and where they mislead, the two answers part.
"""

import functools
from collections.abc import Mapping
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from grokmetrics.analysis._future.signals import plain
from grokmetrics.history import Floats

FARTHEST = 20  # times the steps so far: the networks saw no run at an earlier moment
LOG_WIDTHS = (-3.0, 1.4)

Constants = Mapping[str, Floats]


class Estimate(NamedTuple):
    """For each of the steps `at`: the chance of `ever` generalizing, and a `center` and `width`.

    Attributes:
        strangeness: The distance from the runs that are known. Most of those are under 1.
    """

    at: Floats
    ever: Floats
    center: Floats
    width: Floats
    strangeness: Floats

    def chance_by(self, step: float | Floats) -> Floats:
        return self.ever * self._share_by(step)

    def quantile(self, level: float) -> Floats:
        """The step by which it generalizes with this chance, if it does within `FARTHEST`."""
        share = level * self._share_by(FARTHEST * self.at)
        remaining: Floats = np.exp(self.center + self.width * np.log(share / (1 - share)))
        return self.at * (1 + remaining)

    def level_of(self, step: float | Floats) -> Floats:
        """The inverse of `quantile`."""
        return self._share_by(step) / self._share_by(FARTHEST * self.at)

    def _share_by(self, step: float | Floats) -> Floats:
        remaining = np.log(np.maximum(step / self.at - 1, 1e-9))
        return _logistic((remaining - self.center) / self.width)


def estimate(features: Floats, at: Floats, fit: Constants) -> Estimate:
    """From the `features` (steps, signals, features) of one run."""
    views = np.stack([network_inputs(each, fit) for each in (features, plain(features))])
    hidden = views[:, None] @ fit["hidden"] + fit["hidden_bias"]
    outputs = (hidden * _logistic(hidden)) @ fit["output"] + fit["output_bias"]
    evers, centers, log_widths = np.moveaxis(outputs, 3, 0)  # each (views, networks, steps)
    variances = np.exp(2 * log_widths.clip(*LOG_WIDTHS))
    precisions = 1 / variances.mean(1)
    ever, center = (np.average(each.mean(1), 0, precisions) for each in (_logistic(evers), centers))
    # The width of a logistic that spreads about that center as all the answers together do.
    width = np.sqrt((variances + (centers - center) ** 2 * 3 / np.pi**2).mean((0, 1)))
    strangeness = distance(features, fit) / fit["usual_distance"]
    return Estimate(at, ever, center, width * strangeness.clip(1, None) ** 1.5, strangeness)


def standardized(features: Floats, fit: Constants) -> Floats:
    """(steps, all features), with 0 for those that are missing."""
    scores: Floats = np.nan_to_num((features - fit["mean"]) / fit["scale"])
    return scores.reshape(len(features), -1)


def network_inputs(features: Floats, fit: Constants) -> Floats:
    """Past the range that it was fitted on, a network is not to be extended."""
    return np.hstack([standardized(features, fit).clip(-4, 4), ~np.isnan(features[..., 0])])


def distance(features: Floats, fit: Constants) -> Floats:
    """Mahalanobis's, for each feature that one run has, as a root mean square."""
    has = ~np.isnan(features[0].ravel())
    scores = standardized(features, fit)[:, has].T
    whitened = np.linalg.solve(fit["covariance"][np.ix_(has, has)], scores)
    distances: Floats = np.sqrt((scores * whitened).mean(0))
    return distances


@functools.cache
def constants() -> Constants:
    with files(__package__).joinpath("forecast.npz").open("rb") as file:
        return {name: values.astype(float) for name, values in np.load(file).items()}


def _logistic(x: Floats) -> Floats:
    chances: Floats = np.exp(-np.logaddexp(0, -x.clip(-600, None)))
    return chances
