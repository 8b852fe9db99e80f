"""One split's column, with everything resolved that judging it takes."""

from typing import NamedTuple

import numpy as np

from grokmetrics.history import Floats, Steps

ACCURACY_GOAL = 0.95


class Curve(NamedTuple):
    """It runs from chance at `start`, by way of the `goal`, to the `best` that there can be.

    Attributes:
        why: Where a goal comes from that the user did not set, to follow it in a sentence.
        question: What the user must say before falling short of the goal means anything.
    """

    name: str
    steps: Steps
    values: Floats
    start: float
    goal: float
    best: float
    why: str = ""
    question: str = ""

    @property
    def is_accuracy(self) -> bool:
        return self.best == 1

    @property
    def progress(self) -> Floats:
        """0 at chance, and 1 when perfect."""
        return (self.values - self.start) / ((self.best - self.start) or 1)

    @property
    def goal_progress(self) -> float:
        """The `progress` at the goal."""
        return (self.goal - self.start) / (self.best - self.start)

    @property
    def reached(self) -> np.ndarray:
        """Whether each value meets the goal, allowing for 0.95 having passed through float32."""
        slack = 1e-7 * abs(self.goal)
        falls = self.best < self.start
        return self.values <= self.goal + slack if falls else self.values >= self.goal - slack

    @property
    def is_halfway(self) -> np.ndarray:
        """Whether each value is halfway from chance to perfect."""
        return self.progress >= 0.5 - 1e-7

    @property
    def words(self) -> str:
        return self.name.replace("_", " ")

    @property
    def rule(self) -> str:
        """The goal in words, as in "95% test accuracy"."""
        if self.is_accuracy:
            return f"{self.goal * 100:.4g}% {self.words}"
        return f"a {self.words} of {self.goal:.3g}{self.why}"

    @property
    def shortfall(self) -> str:
        """Why a curve does not count as having met its goal, to stand before that goal."""
        return "but has not yet sustained" if self.reached.any() else "short of"

    def show(self, value: float) -> str:
        return f"{value:.1%}".replace(".0%", "%") if self.is_accuracy else f"{value:.3g}"
