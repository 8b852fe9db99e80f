"""The size of an optimizer's gradient and update, taken only on updates that will be logged."""

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from grokmetrics._support.modules import trainable
from grokmetrics._support.tensors import total_norm


def is_trackers_hook(hook: object) -> bool:
    return getattr(hook, "__module__", None) == __name__


class UpdateWatch:
    """Hooks on an optimizer, which go when this object does."""

    def __init__(self, optimizer: Any, is_due: Callable[[int], bool]) -> None:
        while isinstance(getattr(optimizer, "optimizer", None), Optimizer):
            optimizer = optimizer.optimizer  # under accelerate's or Lightning's proxy
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"optimizer is a {type(optimizer).__name__}. Pass a torch optimizer.")
        self.step = 0  # updates so far; the tracker corrects it at every record
        self._is_due = is_due
        self._before: list[Tensor] | None = None
        self._norms: dict[str, Tensor] = {}
        watch = weakref.proxy(self)
        for hook in (
            optimizer.register_step_pre_hook(lambda *args: watch.before_step(*args)),
            optimizer.register_step_post_hook(lambda *args: watch.after_step(*args)),
        ):
            weakref.finalize(self, hook.remove)

    def take(self) -> dict[str, Tensor]:
        norms, self._norms = self._norms, {}
        return norms

    def before_step(
        self, optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
        self._norms = {}
        if not self._is_due(self.step + 1):
            return None
        self._before = [parameter.detach().clone() for parameter in trainable(optimizer)]
        closure = args[1] if len(args) > 1 else kwargs.get("closure")
        if closure is None:
            self._measure_gradient(optimizer)
            return None

        def measured_closure() -> Any:
            loss = closure()
            if not self._norms:
                self._measure_gradient(optimizer)
            return loss

        return args[:1], {**kwargs, "closure": measured_closure}

    @torch.no_grad()
    def _measure_gradient(self, optimizer: Optimizer) -> None:
        norm = total_norm(p.grad for p in trainable(optimizer) if p.grad is not None)
        # GradScaler leaves a fused optimizer's gradients scaled, and hands it the scale.
        scale = getattr(optimizer, "grad_scale", None)
        self._norms["gradient_norm"] = norm if scale is None else norm / scale.to(norm.device)

    @torch.no_grad()
    def after_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> None:
        self.step += 1
        if self._before is not None:
            pairs = zip(self._before, trainable(optimizer), strict=True)
            self._norms["update_norm"] = total_norm(before.sub_(now) for before, now in pairs)
            self._before = None
