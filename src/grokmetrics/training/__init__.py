"""The one training loop."""

from grokmetrics.training._data import batches, examples_for
from grokmetrics.training._progress import in_sweep
from grokmetrics.training._stacked import train_stacked
from grokmetrics.training._stopping import advised_ending
from grokmetrics.training._train import scores_of, train
from grokmetrics.training._update import updater

__all__ = [
    "advised_ending",
    "batches",
    "examples_for",
    "in_sweep",
    "scores_of",
    "train",
    "train_stacked",
    "updater",
]
