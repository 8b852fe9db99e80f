"""What the layers above take from here. None of it is for users."""

from grokmetrics.tasks._objective import IGNORED, Objective
from grokmetrics.tasks._readout import Readout, aligned_labels
from grokmetrics.tasks._task import as_task

__all__ = ["IGNORED", "Objective", "Readout", "aligned_labels", "as_task"]
