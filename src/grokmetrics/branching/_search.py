"""Searching for the rate and the decay that make a run generalize."""

import math
from typing import Any, NamedTuple

from torch import nn

from grokmetrics._support import randomness
from grokmetrics._support.modules import private_copy
from grokmetrics.branching._learner import Learner
from grokmetrics.branching._prescription import Prescription
from grokmetrics.branching._schedule import is_scheduled
from grokmetrics.branching._trial import Bench, Candidate
from grokmetrics.history import History

# Each is a multiple of the usual rate, and the share by which a step shrinks the weights.
FIRST_TRIALS = ((5, 0.005), (10, 0.012), (5, 0.012), (2.5, 0.005), (10, 0.025))
_STRETCHES = 25  # in the budget
_FINALISTS = 3
# Factors on the rate and on the decay.
_TIGHTER, _LOOSER, _STEADIER = (1.0, 1.5), (0.75, 0.5), (0.5, 0.75)
_ADJUSTMENTS = 3  # after which a trial that stalls far from the goal is given up
_GOAL_SCORE = 2


class Find(NamedTuple):
    """A moment at which a trial met the goal, on the half of the test set that chooses."""

    history: History
    prescription: Prescription | None
    model: nn.Module
    progress: float

    @property
    def step(self) -> int:
        return self.history.last_step


class Search:
    """Successive halving. The finalists are then followed in turn, and adjusted if they stall."""

    def __init__(self, bench: Bench, parent: Learner, budget: int, bar: Any) -> None:
        self.candidates: list[Candidate] = []
        self.best: Find | None = None
        self.start = History([{"step": 0, **bench.scores(parent.model)}])
        self.has_had_a_scheduler = is_scheduled(parent.optimizer)
        self.bench, self._parent, self._budget, self._bar = bench, parent, budget, bar
        self._stretch, self._is_settled = max(budget // _STRETCHES, 1), False

    @property
    def spent(self) -> int:
        return sum(each.steps for each in self.candidates)

    def run(self) -> None:
        random_state, optimizer = randomness.get_state(), self._parent.optimizer
        for wanted in (None, *(Prescription.of(optimizer, *each) for each in FIRST_TRIALS)):
            if not self._is_over():
                randomness.set_state(random_state)
                self.candidates.append(
                    Candidate(self.bench, self._parent.copy(), wanted, self.start)
                )
                self._advance(self.candidates[-1])
                self._keep_the_best()
        for finalist in self._keep_the_best():
            self._advance(finalist)
        for finalist in self._keep_the_best():
            self._follow(finalist)
            finalist.drop()

    def _follow(self, candidate: Candidate) -> None:
        stalls = 0
        while candidate.learner is not None and not self._is_over():
            if self._is_too_slow(candidate):
                stalls, factors = stalls + 1, self._adjustment(candidate)
                if candidate.prescription is None or (
                    stalls > _ADJUSTMENTS and factors != _STEADIER
                ):
                    return
                candidate.adjust(*factors)
                self._advance(candidate)
            self._advance(candidate)

    def _adjustment(self, candidate: Candidate) -> tuple[float, float]:
        train, test = self.bench.curves(candidate.history)
        since = candidate.steps - self._stretch
        if test.progress[test.steps > since].mean() >= 0.75:  # so only its own noise holds it back
            return _STEADIER
        fits = train is not None and train.reached[train.steps > since].all()
        return _TIGHTER if fits else _LOOSER

    def _is_too_slow(self, candidate: Candidate) -> bool:
        """Whether, at the pace of its last stretch, it would need over half of what is left."""
        now, stretch = candidate.steps, self._stretch
        score = candidate.score(now - stretch, now)
        gain = score - candidate.score(now - 2 * stretch, now - stretch)
        return gain * (self._budget - self.spent) / stretch / 2 < max(_GOAL_SCORE - score, 0.1)

    def _advance(self, candidate: Candidate) -> None:
        """By one stretch, keeping a copy of the best model that meets the goal."""
        end = candidate.steps + self._stretch
        while candidate.learner is not None and candidate.steps < end and not self._is_over():
            steps = min(self.bench.every, end - candidate.steps, self._budget - self.spent)
            candidate.advance(steps, self._bar.update)
            test = self.bench.curves(candidate.history)[1]
            shown = f"{candidate.prescription or 'no change'}: {test.show(test.values[-1])}"
            self._bar.set_postfix_str(shown, refresh=False)
            if candidate.learner is None or not test.reached[-1]:
                continue
            if self.best is None or test.progress[-1] > self.best.progress:
                model, progress = private_copy(candidate.learner.model), float(test.progress[-1])
                self.best = Find(
                    History(candidate.history), candidate.prescription, model, progress
                )
            self._is_settled = self.best.progress >= self._safe_progress(test.goal_progress)

    def _safe_progress(self, goal: float) -> float:
        """The other half will differ by chance, so just meeting the goal is not enough."""
        error = math.sqrt(goal * (1 - goal) / len(self.bench.scored["test"].labels))
        return min(goal + max((1 - goal) / 2, 1.5 * error), 1)

    def _keep_the_best(self) -> list[Candidate]:
        """The finalists, the best first. The control is one only if it improves."""
        alive = [each for each in self.candidates if each.learner is not None]
        moving = [c for c in alive if c.prescription or self._merit(c) > c.score(0, 0) + 0.05]
        finalists = sorted(moving, key=self._merit, reverse=True)[:_FINALISTS]
        for candidate in set(alive) - set(finalists):
            candidate.drop()
        return finalists

    def _merit(self, candidate: Candidate) -> float:
        """A network that is wiped out scores as chance does, which beats one that memorizes."""
        train = self.bench.curves(candidate.history)[0]
        unfitted = 0.0 if train is None else 1 - float(train.progress[-2:].max().clip(0, 1))
        return (
            candidate.score(candidate.steps - self._stretch / 4, candidate.steps) - 0.3 * unfitted
        )

    def _is_over(self) -> bool:
        return self._is_settled or self.spent >= self._budget
