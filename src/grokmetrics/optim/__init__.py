"""Wrappers around any torch optimizer. They nest, and behave as optimizers themselves."""

from grokmetrics.optim._decay import DecoupledDecay, L2Penalty, decay_key
from grokmetrics.optim._gradients import Grokfast, OrthogonalGradients
from grokmetrics.optim._projection import NormProjection
from grokmetrics.optim._wrapper import assign, layers

__all__ = [
    "DecoupledDecay",
    "Grokfast",
    "L2Penalty",
    "NormProjection",
    "OrthogonalGradients",
    "assign",
    "decay_key",
    "layers",
]
