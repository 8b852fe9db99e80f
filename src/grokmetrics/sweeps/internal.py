"""What the layers above take from here. None of it is for users."""

from grokmetrics.sweeps._folder import is_sweep_folder
from grokmetrics.sweeps._workers import InThisProcess

__all__ = ["InThisProcess", "is_sweep_folder"]
