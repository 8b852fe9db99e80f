"""Measuring on a schedule."""

from grokmetrics.tracking._replay import replay
from grokmetrics.tracking._schedule import Schedule, log_spaced
from grokmetrics.tracking._snapshot import snapshot
from grokmetrics.tracking._tracker import Tracker
from grokmetrics.tracking._updates import is_trackers_hook

__all__ = ["Schedule", "Tracker", "is_trackers_hook", "log_spaced", "replay", "snapshot"]
