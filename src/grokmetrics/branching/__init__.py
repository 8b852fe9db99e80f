"""Experiments on a run in progress: what a change would do, and which makes it grok."""

from grokmetrics.branching._branch import branch
from grokmetrics.branching._find_remedy import find_remedy
from grokmetrics.branching._learner import Change
from grokmetrics.branching._remedy import Remedy, Trial

__all__ = ["Change", "Remedy", "Trial", "branch", "find_remedy"]
