"""One copy of a run on trial: trained in stretches, and scored on the half that chooses."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from torch import nn

from grokmetrics._support import randomness
from grokmetrics.branching._learner import Learner
from grokmetrics.branching._prescription import Prescription
from grokmetrics.criterion import Criterion, Curve
from grokmetrics.history import History
from grokmetrics.tasks import Examples
from grokmetrics.tasks.internal import Objective, Readout
from grokmetrics.training import batches, scores_of, updater


@dataclass(frozen=True)
class Bench:
    """What all trials share. `scored` holds the examples for the "train" and "test" columns."""

    objective: Objective
    train: Examples
    scored: dict[str, Examples]
    criterion: Criterion
    batch_size: int | None
    seed: int
    after: int
    every: int

    def scores(self, model: nn.Module, **examples: Examples) -> dict[str, float]:
        return scores_of(Readout(model, self.objective), examples or self.scored)

    def curves(self, history: History) -> tuple[Curve | None, Curve]:
        train, test = self.criterion.curves(history)
        if test is None:
            raise ValueError("The model's test scores are not finite. Go back to a checkpoint.")
        return train, test


class Candidate:
    """Its `prescription` is None if it is the control. Once it is dropped, only its rows remain."""

    def __init__(
        self, bench: Bench, learner: Learner, prescription: Prescription | None, start: History
    ) -> None:
        self.prescription, self.history = prescription, History(start)
        self.steps, self.error = 0, ""
        self._bench, self._random_state = bench, randomness.get_state()
        # An epoch's last few examples would be a jolt, at the rates that are tried.
        size = min(bench.batch_size or 0, len(bench.train.labels))
        stream = batches(bench.train, bench.batch_size, bench.seed, bench.after)
        self._batches = (each for each in stream if 2 * len(each.labels) >= size)
        self.learner: Learner | None = learner
        learner.apply(prescription)

    @property
    def name(self) -> str:
        if self.prescription is None:
            return "no change"
        return self.prescription.name + ", then adjusted" * bool(self.prescription.later)

    def advance(self, steps: int, on_step: Callable[[], object]) -> None:
        """Trains and adds a row. If that diverges, or raises under a change, it is dropped."""
        assert self.learner is not None
        model, optimizer = self.learner.model, self.learner.optimizer
        readout = Readout(model, self._bench.objective)
        forward, scheduler = partial(readout, forward=model), self.learner.scheduler
        randomness.set_state(self._random_state)
        update = updater(model, forward, readout.loss, optimizer, scheduler, cuda_graph=False)
        try:
            for _ in range(steps):
                self.steps += 1
                on_step()
                update(next(self._batches))
            row = self._bench.scores(model)
        except Exception as error:
            if self.prescription is None:  # so the fault is in the run itself
                raise
            self.learner, self.error = None, f"raised {type(error).__name__}: {error}"
            return
        self._random_state = randomness.get_state()
        if math.isfinite(row["train_loss"] + row["test_loss"]):
            self.history.append(self.steps, **row)
        else:
            self.learner, self.error = None, "diverged"

    def adjust(self, rate: float, decay: float) -> None:
        if self.prescription is not None and self.learner is not None:
            optimizer = self.learner.optimizer
            self.prescription = self.prescription.adjusted(optimizer, self.steps, rate, decay)

    def drop(self) -> None:
        self.learner = None

    def score(self, start: float, end: float) -> float:
        """Its mean between these steps, on a scale from 0 at chance to about 2 when it generalizes.

        The logit score moves first. The margin score would too, but it also rises when decay wipes
        a network out, since all the margins then draw together.
        """
        history = self.history
        if "test_chance_loss" in history:
            scores = 2 * (1 - history["test_loss"] / history["test_chance_loss"])
        else:
            scores = np.nan_to_num(history["test_logit_score"]) + history["test_accuracy"]
        return float(np.interp(np.linspace(start, end, 9), history.steps, scores).mean())
