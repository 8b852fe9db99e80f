"""A learning rate and a weight decay for one optimizer, as the lines of PyTorch that set them."""

from dataclasses import dataclass, field, replace
from itertools import count
from typing import Self

from torch import nn
from torch.optim import SGD, Adam, AdamW, Optimizer

from grokmetrics.branching._schedule import end_schedule
from grokmetrics.optim import decay_key, layers

_ADAMS_USUAL_RATE = 1e-3
_OWN_KEY = "shrink"  # where a group holds the decay, if the optimizer has none that will serve

_SHRINKING = f"""

def shrink(optimizer, *_):
    for group in optimizer.param_groups:
        for weight in (each for each in group["params"] if each.grad is not None):
            weight.data.mul_(1 - group["lr"] * group["{_OWN_KEY}"])

optimizer.register_step_pre_hook(shrink)"""

_ADJUSTING = """

def adjust(optimizer, *_):
    for group in optimizer.param_groups:
        group["{counter}"] += 1
        rate, decay = {later}.get(group["{counter}"], (1, 1))
        group["lr"] *= rate
        group["{key}"] *= decay

optimizer.register_step_post_hook(adjust)"""


@dataclass(frozen=True)
class Prescription:
    """A change, which runs its own `code`, so that what is printed is what was tried.

    Attributes:
        rates: For each parameter group.
        key: The setting that takes the `decay`.
        decouples: Whether Adam must be told to decay as AdamW does.
        needs_hook: Whether the optimizer has no such setting, so that a hook must shrink.
        counter: The setting that counts the steps since.
        later: By step, the factors on the rates and on the decay from then on.
    """

    rates: tuple[float, ...]
    decay: float
    key: str
    decouples: bool
    needs_hook: bool
    counter: str
    later: dict[int, tuple[float, float]] = field(default_factory=dict)

    @classmethod
    def of(cls, optimizer: Optimizer, pace: float, shrinkage: float) -> Self:
        """With `pace` times the usual rate, and weights that lose `shrinkage` in each step.

        Adam's steps are as large as its rate in any network, so it has a usual rate. For another
        optimizer, that is the user's own. Both are for the group that holds the most weights,
        and a group that was slower than it stays so.
        """
        groups, innermost = optimizer.param_groups, layers(optimizer)[-1]
        own = [float(group.get("initial_lr", group["lr"])) for group in groups]
        is_adam = isinstance(innermost, Adam | AdamW)
        sizes = [sum(weight.numel() for weight in group["params"]) for group in groups]
        # A group with a rate of 0 is frozen, and sets no rate however large it is.
        *_, main = max((rate > 0, size, rate) for rate, size in zip(own, sizes, strict=True))
        lr = pace * (_ADAMS_USUAL_RATE if is_adam or not main else main)
        rates = tuple(_rounded(lr * (min(each / main, 1) if main else 1)) for each in own)

        key = decay_key(optimizer) if "weight_decay" in optimizer.defaults else None
        is_unwrapped = key == "weight_decay"
        if is_unwrapped and isinstance(innermost, SGD):  # its momentum carries the decay too
            shrinkage *= 1 - max(group["momentum"] for group in groups)
        is_decoupled = groups[0].get("decoupled_weight_decay")  # None where there is no choice
        serves = is_unwrapped and (is_decoupled is not None or isinstance(innermost, AdamW | SGD))
        if not (serves or key == "decoupled_decay"):
            key = _OWN_KEY
        # An earlier remedy has left its own count, and perhaps the hook that shrinks.
        counter = next(n for n in (f"steps{i or ''}" for i in count()) if n not in groups[0])
        decouples, needs_hook = serves and is_decoupled is False, key not in groups[0]
        return cls(rates, _rounded(shrinkage / lr), str(key), decouples, needs_hook, counter)

    def __call__(self, model: nn.Module, optimizer: Optimizer) -> None:
        exec(self.code, {"optimizer": optimizer})
        end_schedule(optimizer)

    def adjusted(self, optimizer: Optimizer, step: int, rate: float, decay: float) -> Self:
        """Multiplies the settings of a running optimizer, and notes when."""
        for group in optimizer.param_groups:
            group["lr"] *= rate
            group[self.key] *= decay
        return replace(self, later=self.later | {step: (rate, decay)})

    @property
    def code(self) -> str:
        loop, lr = "for group in optimizer.param_groups:", repr(self.rates[0])
        if len(set(self.rates)) > 1:
            loop, lr = f"for group, lr in zip(optimizer.param_groups, {list(self.rates)}):", "lr"
        settings = f"lr={lr}, {self.key}={self.decay!r}"
        settings += ", decoupled_weight_decay=True" * self.decouples + f", {self.counter}=0" * bool(
            self.later
        )
        code = f"{loop}\n    group.update({settings})" + _SHRINKING * self.needs_hook
        return code + _ADJUSTING.format(
            later=self.later, key=self.key, counter=self.counter
        ) * bool(self.later)

    @property
    def name(self) -> str:
        return f"rate {max(self.rates):g}, decay {self.decay:g}"

    def __str__(self) -> str:
        rate, decay, stages = max(self.rates), self.decay, [self.name]
        for step, (rate_factor, decay_factor) in self.later.items():
            rate, decay = rate * rate_factor, decay * decay_factor
            stages.append(f"from step {step:,}, rate {rate:.2g}, decay {decay:.2g}")
        return "; ".join(stages)


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
