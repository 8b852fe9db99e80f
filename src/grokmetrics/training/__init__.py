"""The one training loop."""

from grokmetrics.training._progress import in_sweep
from grokmetrics.training._stacked import train_stacked
from grokmetrics.training._stopping import advised_ending
from grokmetrics.training._train import train

__all__ = ["advised_ending", "in_sweep", "train", "train_stacked"]
