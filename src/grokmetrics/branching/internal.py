"""What the layers above take from here. None of it is for users."""

from grokmetrics.branching._schedule import end_schedule

__all__ = ["end_schedule"]
