"""The one training loop, and sweeps of it."""

from grokmetrics.training._results import Run, SweepResults
from grokmetrics.training._stacked import train_stacked
from grokmetrics.training._sweep import grid, sweep
from grokmetrics.training._train import train

__all__ = ["Run", "SweepResults", "grid", "sweep", "train", "train_stacked"]
