"""Measuring on a schedule."""

from grokmetrics.tracking._replay import checkpoint_files, load_checkpoint, replay
from grokmetrics.tracking._schedule import Schedule, log_spaced
from grokmetrics.tracking._snapshot import snapshot
from grokmetrics.tracking._tracker import Tracker
from grokmetrics.tracking._updates import is_trackers_hook

__all__ = [
    "Schedule",
    "Tracker",
    "checkpoint_files",
    "is_trackers_hook",
    "load_checkpoint",
    "log_spaced",
    "replay",
    "snapshot",
]
