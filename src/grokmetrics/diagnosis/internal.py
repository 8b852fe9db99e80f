"""What the layers above take from here. None of it is for users."""

from grokmetrics.diagnosis._ranking import ranked_tables

__all__ = ["ranked_tables"]
