"""Keeping a changed rate under a scheduler, which might write over it."""

import math
from collections.abc import Sequence
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from grokmetrics.optim import assign


def rates_of(optimizer: Optimizer) -> list[float]:
    return [float(group["lr"]) for group in optimizer.param_groups]


def is_scheduled(optimizer: Optimizer) -> bool:
    """By the mark that every scheduler leaves."""
    return "initial_lr" in optimizer.param_groups[0]


def end_schedule(optimizer: Optimizer) -> None:
    for group in optimizer.param_groups:
        group.pop("initial_lr", None)


class _Rescaled:
    """The scheduler sees only its own rates, and the optimizer only multiples of them."""

    def __init__(self, scheduler: LRScheduler, rates: list[float], factors: list[float]) -> None:
        self._scheduler, self._rates, self._factors = scheduler, rates, factors

    def step(self) -> None:
        if self._scheduler.last_epoch >= getattr(self._scheduler, "total_steps", math.inf):
            return  # past its end, OneCycleLR would raise
        self._set(self._rates)
        self._scheduler.step()
        self._rates = rates_of(self._scheduler.optimizer)
        self._set([rate * factor for rate, factor in zip(self._rates, self._factors, strict=True)])

    def _set(self, rates: Sequence[float]) -> None:
        for group, rate in zip(self._scheduler.optimizer.param_groups, rates, strict=True):
            assign(group, "lr", rate)


def rescaled(scheduler: Any, before: list[float]) -> Any:
    """The schedule, scaled as the rates have been since they were `before`, if it can be."""
    after = rates_of(scheduler.optimizer)
    if len(after) != len(before) or any(
        new and not old for new, old in zip(after, before, strict=True)
    ):
        return None
    factors = [new / old if old else 1 for new, old in zip(after, before, strict=True)]
    return _Rescaled(scheduler, before, factors)
