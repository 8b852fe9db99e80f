"""What the layers above take from here. None of it is for users."""

from grokmetrics.sweeps._folder import is_sweep_folder

__all__ = ["is_sweep_folder"]
