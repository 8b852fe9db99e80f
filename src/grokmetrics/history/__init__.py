"""The record of a run, and its files."""

from grokmetrics.history._columns import Floats, Steps, flattened
from grokmetrics.history._history import History
from grokmetrics.history._log_file import LogFile
from grokmetrics.history._names import is_training_loss, standard_names
from grokmetrics.history._runs import Run, Runs, named_runs

__all__ = [
    "Floats",
    "History",
    "LogFile",
    "Run",
    "Runs",
    "Steps",
    "flattened",
    "is_training_loss",
    "named_runs",
    "standard_names",
]
