"""The one training loop."""

from grokmetrics.training._progress import in_sweep
from grokmetrics.training._stacked import train_stacked
from grokmetrics.training._stopping import should_stop
from grokmetrics.training._train import train

__all__ = ["in_sweep", "should_stop", "train", "train_stacked"]
