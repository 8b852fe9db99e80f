"""Searching for the rate and the decay that make a run generalize."""

import math
from typing import Any, NamedTuple

import numpy as np
from torch import nn

from grokmetrics._support import randomness
from grokmetrics._support.modules import private_copy
from grokmetrics.branching._learner import Learner
from grokmetrics.branching._prescription import Prescription
from grokmetrics.branching._schedule import is_scheduled
from grokmetrics.branching._trial import Bench, Candidate
from grokmetrics.criterion import ACCURACY_GOAL
from grokmetrics.history import Floats, History

# Each is a multiple of the usual rate, and the share by which a step shrinks the weights. The
# first is seldom the fastest, but it rescues the most runs if it is given time.
_HARSHER, _MILDER = ((10, 0.012), (5, 0.012), (10, 0.025)), ((2.5, 0.005),)
FIRST_TRIALS = ((5, 0.005), *_HARSHER, *_MILDER)
_STRETCHES = 25  # in the budget
_FINALISTS = 3
# Factors on the rate and on the decay.
_TIGHTER, _LOOSER, _STEADIER, _LIVELIER = (1.0, 1.5), (0.75, 0.5), (0.5, 0.75), (2.0, 1.0)
_AS_IT_IS = (1.0, 1.0)  # it has stalled, so it gives up its turn, but nothing is changed
_ADJUSTMENTS, _ADJUSTMENTS_NEAR = 2, 4  # after which a trial that stands still is given up
_STILL = 0.04  # a gain of score in one stretch
_WIPED_OUT, _NEAR = 0.03, 0.75  # progress, in training and on the test set
_COMFORTABLE, _PERFECT = 0.9, 0.99  # progress in training
_GOAL_SCORE = 2


class Find(NamedTuple):
    """A moment at which a trial met the goal, on the half of the test set that chooses."""

    history: History
    prescription: Prescription | None
    model: nn.Module
    merit: tuple[bool, float]  # whether it met it at the look before too, and its progress

    @property
    def step(self) -> int:
        return self.history.last_step


class Search:
    """Successive halving. The finalists are then followed in turn, and adjusted if they stall.

    The first trial is the fallback. It stays a finalist, and half of the budget is kept for it.
    """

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
        for pair in (None, *FIRST_TRIALS):
            if not self._is_over() and not self._is_pointless(pair):
                randomness.set_state(random_state)
                wanted = pair and Prescription.of(optimizer, *pair)
                self.candidates.append(
                    Candidate(self.bench, self._parent.copy(), wanted, self.start)
                )
                self._advance(self.candidates[-1])
                while pair is None and self._is_arriving(self.candidates[0]):
                    self._advance(self.candidates[0])
                self._keep_the_best()
        for finalist in self._keep_the_best():
            self._advance(finalist)
        waiting = self._keep_the_best()
        while waiting and not self._is_over():
            self._follow(leader := waiting.pop(0))
            waiting += [leader] * (leader.learner is not None)

    @property
    def _fallback(self) -> Candidate | None:
        return next((each for each in self.candidates[1:2] if each.learner is not None), None)

    def _is_arriving(self, control: Candidate) -> bool:
        """A run that is about to generalize as it is must not be told to change."""
        if control.learner is None or self._is_over():
            return False
        is_near = self._lately(control)[1][-1] >= _NEAR
        is_there = self.bench.curves(control.history)[1].reached[-1]
        return bool(is_there or (is_near and self._gain(control) >= _STILL))

    def _is_pointless(self, pair: tuple[float, float] | None) -> bool:
        """A run that fits under the fallback needs no milder trial, and any other no harsher."""
        if pair is None or self._fallback is None:
            return False
        return pair in (_MILDER if self._fits(self._fallback) else _HARSHER)

    def _fits(self, candidate: Candidate) -> bool:
        return bool(self._lately(candidate)[0].max() >= _COMFORTABLE)

    def _follow(self, candidate: Candidate) -> None:
        """Until it is lost, or it will be slow to tell, so that the others get their turn."""
        while candidate.learner is not None and not self._is_over():
            factors = self._adjustment(candidate)
            if self._must_yield(candidate, factors) or (factors and self._is_lost(candidate)):
                candidate.drop()
                return
            is_spared = candidate is self._fallback and not self._is_near(candidate)
            is_left_alone = is_spared or factors == _AS_IT_IS
            if factors and not is_left_alone:
                candidate.adjust(*factors)
            self._advance(candidate)
            if factors and (is_left_alone or factors == _LOOSER):
                return

    def _adjustment(self, candidate: Candidate) -> tuple[float, float] | None:
        """None while, at its present pace, it needs under half of the budget that is left."""
        later = candidate.prescription.later if candidate.prescription else {}
        if candidate.steps < max(later, default=-math.inf) + 2 * self._stretch:
            return None  # the last one has yet to show
        gain, stretches = self._gain(candidate), (self._budget - self.spent) / self._stretch
        score = candidate.score(candidate.steps - self._stretch, candidate.steps)
        if gain * stretches / 2 >= max(_GOAL_SCORE - score, 0.1):
            return None
        if self._is_near(candidate):
            # Its noise holds it back, unless it fits throughout or has been calmed twice running.
            fit = self._lately(candidate, stretches=3)[0].min()
            is_calm = fit >= _PERFECT or [*later.values()][-2:] == [_STEADIER] * 2
            return _LIVELIER if is_calm else _STEADIER
        if self._lately(candidate)[0].min() >= ACCURACY_GOAL:
            return _TIGHTER
        if gain >= _STILL:  # struggling to fit is no fault in one that still improves
            return None
        return _AS_IT_IS if self._fits(candidate) else _LOOSER

    def _is_lost(self, candidate: Candidate) -> bool:
        if candidate.prescription is None:  # the control is never adjusted
            return True
        chances = _ADJUSTMENTS_NEAR if self._is_near(candidate) else _ADJUSTMENTS
        has_had_them = len(candidate.prescription.later) >= chances
        is_wiped_out = self._lately(candidate)[0].mean() < _WIPED_OUT
        return bool(self._gain(candidate) < _STILL and (has_had_them or is_wiped_out))

    def _must_yield(self, candidate: Candidate, factors: tuple[float, float] | None) -> bool:
        """Whether its steps are better spent on the fallback."""
        fallback = self._fallback
        if fallback is None or fallback is candidate:
            return False
        is_behind = self._merit(candidate) < self._merit(fallback)
        if self.spent - fallback.steps >= self._budget / 2:
            return is_behind or self._gain(candidate) < _STILL
        # Loosened, it would only come to be like the fallback.
        return factors == _LOOSER and (is_behind or self._fits(fallback))

    def _is_near(self, candidate: Candidate) -> bool:
        return bool(self._lately(candidate)[1].mean() >= _NEAR)

    def _gain(self, candidate: Candidate) -> float:
        now, before = candidate.steps, candidate.steps - self._stretch
        return candidate.score(before, now) - candidate.score(before - self._stretch, before)

    def _lately(self, candidate: Candidate, stretches: int = 1) -> tuple[Floats, Floats]:
        """Its progress in its last stretches, from its lowest test score: in training and test."""
        train, test = self.bench.curves(candidate.history)
        is_late = test.steps > test.steps[-1] - stretches * self._stretch
        return np.ones(1) if train is None else train.progress[is_late], test.progress[is_late]

    def _advance(self, candidate: Candidate) -> None:
        """By one stretch, keeping a copy of the best model that meets the goal."""
        end = candidate.steps + self._stretch
        while candidate.learner is not None and candidate.steps < end and not self._is_over():
            steps = min(self.bench.every, end - candidate.steps, self._budget - self.spent)
            candidate.advance(steps, self._bar.update)
            test = self.bench.curves(candidate.history)[1]
            shown = f"{candidate.name}: {test.show(test.values[-1])}"
            self._bar.set_postfix_str(shown, refresh=False)
            if candidate.learner is None or not test.reached[-1]:
                continue
            merit = bool(test.reached[-2]), float(test.progress[-1])
            if self.best is None or merit > self.best.merit:
                model = private_copy(candidate.learner.model)
                self.best = Find(History(candidate.history), candidate.prescription, model, merit)
            has_held = test.reached[test.steps >= candidate.steps - 2 * self._stretch].all()
            is_safe = self.best.merit >= (True, self._safe_progress(test.goal_progress))
            self._is_settled = bool(is_safe or has_held)

    def _safe_progress(self, goal: float) -> float:
        """The other half will differ by chance, so just meeting the goal is not enough."""
        error = math.sqrt(goal * (1 - goal) / len(self.bench.scored["test"].labels))
        return min(goal + max((1 - goal) / 2, 1.5 * error), 1)

    def _keep_the_best(self) -> list[Candidate]:
        """The finalists, the best first. The control is one only if it improves."""
        alive = [each for each in self.candidates if each.learner is not None]
        moving = [c for c in alive if c.prescription or self._merit(c) > c.score(0, 0) + 0.05]
        ranked = sorted(moving, key=self._merit, reverse=True)
        kept = sorted(ranked, key=lambda each: each is not self._fallback)[:_FINALISTS]
        finalists = [each for each in ranked if each in kept]
        for candidate in set(alive) - set(finalists):
            candidate.drop()
        return finalists

    def _merit(self, candidate: Candidate) -> float:
        """A network that is wiped out scores as chance does, which beats one that memorizes."""
        fit = float(self._lately(candidate)[0][-2:].max().clip(0, 1))
        penalty = 1 if fit < _WIPED_OUT else 0.3 * (1 - fit)
        return candidate.score(candidate.steps - self._stretch / 4, candidate.steps) - penalty

    def _is_over(self) -> bool:
        return self._is_settled or self.spent >= self._budget
