"""The record of a run, and its files."""

from grokmetrics.history._columns import Floats, Series, Steps, flattened
from grokmetrics.history._conditions import band, conditions, one_condition, seed_of, varied
from grokmetrics.history._ending import REASONS, Ending, Reason
from grokmetrics.history._history import History
from grokmetrics.history._log_file import LogFile
from grokmetrics.history._names import meaning, quantity, standard_names
from grokmetrics.history._runs import Run, Runs, named_runs

__all__ = [
    "REASONS",
    "Ending",
    "Floats",
    "History",
    "LogFile",
    "Reason",
    "Run",
    "Runs",
    "Series",
    "Steps",
    "band",
    "conditions",
    "flattened",
    "meaning",
    "named_runs",
    "one_condition",
    "quantity",
    "seed_of",
    "standard_names",
    "varied",
]
