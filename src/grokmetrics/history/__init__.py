"""The record of a run, and its files."""

from grokmetrics.history._history import History

__all__ = ["History"]
