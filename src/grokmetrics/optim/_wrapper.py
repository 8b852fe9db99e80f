"""What every wrapper shares: being an optimizer by delegating to one."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer


def _delegated(name: str) -> Any:
    return property(
        lambda self: getattr(self.inner, name),
        lambda self, value: setattr(self.inner, name, value),
    )


class OptimizerWrapper(Optimizer):
    """Steps in this order: closure, `_before_step`, the inner step, `_after_step`.

    Delegation is explicit. A `__getattr__` would expose a fused optimizer's claim to unscale
    gradients itself, and a wrapper would then act on scaled gradients and on skipped steps.
    Anything that changes lives in the parameter groups, and no parameter is cached, because
    frameworks swap parameters and run these methods on proxies.
    """

    inner: Optimizer  # not "optimizer", which Lightning's proxy and accelerate use for their own
    _fields: tuple[str, ...] = ()  # the subclass's settings, to copy and pickle

    # Loading a state dict replaces these on the inner optimizer.
    param_groups = _delegated("param_groups")
    state = _delegated("state")
    defaults = _delegated("defaults")
    # Schedule-free optimizers have these. Around any other, `hasattr` is False, as frameworks ask.
    train = _delegated("train")
    eval = _delegated("eval")

    def __init__(self, optimizer: Optimizer) -> None:
        name, found = type(self).__name__, type(optimizer).__name__
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"optimizer is a {found}. Pass a torch optimizer to {name}.")
        if isinstance(optimizer, torch.optim.LBFGS):
            raise ValueError(
                f"optimizer is LBFGS, which evaluates its closure many times a step, out of "
                f"{name}'s reach. Add the penalty to the loss, or use another optimizer."
            )
        if any(base.__name__ == "AcceleratedOptimizer" for base in type(optimizer).__mro__):
            raise ValueError(
                f"optimizer has been prepared by accelerate, so {name} would also act on "
                "accumulating and skipped steps. Wrap it first, then call prepare."
            )
        # Sets up torch's hooks, as Optimizer.__init__ would, but with no groups of its own.
        self.__setstate__({"inner": optimizer})

    def _before_step(self) -> None: ...

    def _after_step(self) -> None: ...

    def _refuse_schedule_free(self) -> None:
        if hasattr(self.inner, "train") and hasattr(self.inner, "eval"):
            raise ValueError(
                "optimizer is schedule-free, and keeps a second copy of the weights that "
                f"{type(self).__name__} cannot reach. Use its own weight_decay, or L2Penalty."
            )

    def _parameters(self) -> Iterator[Tensor]:
        return (parameter for group in self.param_groups for parameter in group["params"])

    def _dense_gradient(self, parameter: Tensor) -> Tensor | None:
        if parameter.grad is not None and parameter.grad.is_sparse:
            raise ValueError(
                f"{type(self).__name__} needs dense gradients, but a parameter of shape "
                f"{tuple(parameter.shape)} has a sparse one. Build its layer with sparse=False."
            )
        return parameter.grad

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        with torch.no_grad():
            self._before_step()
            self.inner.step()
            self._after_step()
        return loss

    def zero_grad(self, set_to_none: bool = True) -> None:
        self.inner.zero_grad(set_to_none)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        self.inner.add_param_group(param_group)

    def state_dict(self) -> dict[str, Any]:
        return self.inner.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.inner.load_state_dict(state_dict)

    # These hooks belong where the state dict is made.
    register_state_dict_pre_hook = _delegated("register_state_dict_pre_hook")
    register_state_dict_post_hook = _delegated("register_state_dict_post_hook")
    register_load_state_dict_pre_hook = _delegated("register_load_state_dict_pre_hook")
    register_load_state_dict_post_hook = _delegated("register_load_state_dict_post_hook")

    def __getstate__(self) -> dict[str, Any]:
        # Not __dict__: a scheduler puts a `step` there that is bound to the original.
        return {"inner": self.inner, **self.settings}

    @property
    def settings(self) -> dict[str, Any]:
        """The wrapper's own arguments, by name."""
        return {name: getattr(self, name) for name in self._fields}

    def __repr__(self) -> str:
        settings = "".join(f", {name}={value!r}" for name, value in self.settings.items())
        return f"{type(self).__name__}({self.inner!r}{settings})"


def layers(optimizer: Optimizer) -> list[Optimizer]:
    """The optimizer and everything that it wraps, outermost first."""
    inner = layers(optimizer.inner) if isinstance(optimizer, OptimizerWrapper) else []
    return [optimizer, *inner]


def assign(group: dict[str, Any], key: str, value: float) -> None:
    """A setting that is a tensor, as under a CUDA graph, stays that tensor."""
    if isinstance(group[key], Tensor):
        group[key].fill_(value)
    elif group[key] != value:
        group[key] = value
