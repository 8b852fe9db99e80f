"""A model with its optimizer and scheduler, copied as one and changed as one."""

import copy
import warnings
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any, Self

import torch
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from grokmetrics._support import checks
from grokmetrics._support.modules import hooks_on, private_copy, unwrap
from grokmetrics.branching._schedule import is_scheduled, rates_of, rescaled
from grokmetrics.identity import digest, reaches
from grokmetrics.optim import layers
from grokmetrics.tracking import is_trackers_hook

Change = Callable[[nn.Module, Optimizer], object]
"""A function of a model and its optimizer. It edits them, and may return another optimizer."""


@dataclass
class Learner:
    model: nn.Module
    optimizer: Optimizer
    scheduler: LRScheduler | None

    @classmethod
    def copied_from(
        cls, model: nn.Module, optimizer: Optimizer, scheduler: LRScheduler | None
    ) -> Self:
        """A copy of the user's own, through which nothing can reach theirs."""
        if torch.is_inference_mode_enabled():
            raise RuntimeError(
                "No copy can train under torch.inference_mode. Call this outside it."
            )
        _check_owner("optimizer", optimizer, model)
        if scheduler is not None:
            _check_scheduler(scheduler, optimizer)
        elif is_scheduled(optimizer):
            message = "optimizer has had a scheduler, and none is given, so its rate will be held"
            warnings.warn(f"{message}. To go on with the schedule, pass scheduler=.", stacklevel=3)
        if not model.training and any(map(_depends_on_the_mode, model.modules())):
            message = (
                "model is in eval mode, so its copies train without dropout or batch statistics"
            )
            warnings.warn(f"{message}. If your loop uses them, call model.train().", stacklevel=3)
        theirs = [model, *layers(optimizer)]
        for hook in (hook for layer in layers(optimizer) for hook in hooks_on(layer)):
            is_shared = isinstance(hook, FunctionType) and not is_trackers_hook(hook)
            if is_shared and reaches(hook, theirs):
                raise ValueError(
                    f"optimizer has a hook, {hook.__name__}, that holds your own tensors, so a "
                    "copy would act on them. Let it use its optimizer argument, or remove it."
                )
        return cls(unwrap(model), optimizer, scheduler).copy()

    def copy(self) -> Self:
        copies: dict[int, Any] = {}
        private_copy(self.model, copies)
        return copy.deepcopy(self, copies)

    def apply(self, change: Change | None) -> None:
        """A schedule goes on at the change's own scale, unless it or its optimizer is replaced."""
        groups, rates = self.optimizer.param_groups, rates_of(self.optimizer)
        if change and isinstance(returned := change(self.model, self.optimizer), Optimizer):
            self.optimizer = returned
        _check_owner("The change's optimizer", self.optimizer, self.model)
        goes_on = self.optimizer.param_groups is groups and is_scheduled(self.optimizer)
        self.scheduler = rescaled(self.scheduler, rates) if self.scheduler and goes_on else None

    def fingerprint(self) -> str:
        frozen = [not each.requires_grad for each in self.model.parameters()]
        return digest([replace(self, scheduler=None), frozen])

    def updates_done(self, after: int | None) -> int:
        """As given, or else as the scheduler or the optimizer has counted them."""
        if after is not None:
            return checks.integer("after", after, 0)
        return max(getattr(self.scheduler, "last_epoch", 0), _steps_counted(self.optimizer))

    def __getstate__(self) -> Any:
        """With what torch leaves out of a copy: an optimizer's own attributes, and hooks."""
        attributes = [_attributes(layer) for layer in layers(self.optimizer)]
        hooks = [getattr(each, "_backward_hooks", None) for each in self.model.parameters()]
        return vars(self), attributes, hooks

    def __setstate__(self, state: Any) -> None:
        fields, attributes, hooks = state
        vars(self).update(fields)
        for layer, own in zip(layers(self.optimizer), attributes, strict=True):
            vars(layer).update(own)
        for parameter, own in zip(self.model.parameters(), hooks, strict=True):
            for hook in (own or {}).values():
                parameter.register_hook(hook)


def _attributes(optimizer: Optimizer) -> dict[str, Any]:
    """Less a tracker's hooks, and the `step` that a scheduler binds to the original."""
    return {
        name: OrderedDict(each for each in value.items() if not is_trackers_hook(each[1]))
        if name.startswith("_optimizer_step_")
        else value
        for name, value in vars(optimizer).items()
        if name != "step"
    }


def _check_owner(name: str, optimizer: Optimizer, model: nn.Module) -> None:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"{name} is a {type(optimizer).__name__}. Pass a torch optimizer.")
    held = {id(parameter) for group in optimizer.param_groups for parameter in group["params"]}
    if foreign := held - set(map(id, model.parameters())):
        raise ValueError(
            f"{name} holds {len(foreign)} tensors that are not the model's, of {len(held)}. It "
            "may be another model's: build it from this one's parameters."
        )


def _steps_counted(optimizer: Optimizer) -> int:
    return int(max((state.get("step", 0) for state in optimizer.state.values()), default=0))


def _check_scheduler(scheduler: LRScheduler, optimizer: Optimizer) -> None:
    if scheduler.optimizer.param_groups is not optimizer.param_groups:
        raise ValueError("scheduler is another optimizer's. Pass the one that steps this one.")
    remedy = "but a copy would step it after every update. Leave it out, to hold the present rate."
    if isinstance(scheduler, ReduceLROnPlateau):
        raise TypeError(f"scheduler is ReduceLROnPlateau, which follows a metric, {remedy}")
    own, updates = getattr(scheduler, "last_epoch", 0), _steps_counted(optimizer)
    if 0 < 2 * own <= updates:
        raise ValueError(f"scheduler has had {own:,} steps in {updates:,} updates, {remedy}")


def _depends_on_the_mode(module: nn.Module) -> bool:
    is_dropout = isinstance(module, nn.Dropout) and module.p > 0
    return is_dropout or bool(getattr(module, "track_running_stats", False))
