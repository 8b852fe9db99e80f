"""What counts as fitted and as generalized, in a history or in one look at a model."""

from grokmetrics.criterion._criterion import Criterion, criterion_of, margin_goal
from grokmetrics.criterion._curve import ACCURACY_GOAL, Curve
from grokmetrics.criterion._series import first_step, if_present, is_current

__all__ = [
    "ACCURACY_GOAL",
    "Criterion",
    "Curve",
    "criterion_of",
    "first_step",
    "if_present",
    "is_current",
    "margin_goal",
]
