"""The parts of a call to `train` that decide its result, by the names that a refusal uses."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from grokmetrics._support.modules import hooks_on, unwrap
from grokmetrics.identity import Description, is_inert, without_text
from grokmetrics.optim import layers
from grokmetrics.tracking import Tracker, is_trackers_hook

WEIGHTS = "initial weights"

_MODULE_PLUMBING = {*vars(nn.Module()), "_compiled_call_impl"} - {"training"}
_OPTIMIZER_PLUMBING = {"defaults", "state", "param_groups", "inner", "step"}
_TORCHS_OWN = ("_optimizer_", "_opt_called", "_warned_", "_zero_grad_", "_step_supports_")

Parts = Iterator[tuple[str, Any]]


@dataclass(frozen=True)
class Experiment:
    model: nn.Module
    optimizer: Optimizer
    scheduler: LRScheduler | None
    tracker: Tracker
    arguments: Mapping[str, Any]
    scores: Callable[[], dict[str, float]]

    def describe(self) -> dict[str, str]:
        """Its parts as they are now."""
        parts = dict(self.arguments)
        for part in (self._model(), self._optimizer(), self._scheduler(), self._tracker()):
            parts.update(part)
        return without_text(Description(parts, self._described()).parts, self.own_words())

    def own_words(self) -> set[str]:
        """The parts whose text is a name from the code. Any other text might be a password."""
        groups = [f"params of group {index}" for index in range(len(self.optimizer.param_groups))]
        return {"loss", "optimizer", "scheduler", "frozen parameters", *groups}

    def _described(self) -> list[Any]:
        """These have parts of their own, and need not count again where a function holds them."""
        owners = [self.model, unwrap(self.model), *layers(self.optimizer), self.tracker]
        return owners if self.scheduler is None else [*owners, self.scheduler]

    def _model(self) -> Parts:
        model = unwrap(self.model)
        parameters = dict(model.named_parameters())
        yield WEIGHTS, [*model.state_dict().values(), *model.buffers()]
        yield "frozen parameters", [name for name, p in parameters.items() if not p.requires_grad]
        hooks = [getattr(p, "_backward_hooks", None) for p in parameters.values()]
        yield "the parameters' hooks", [self._active((each or {}).values()) for each in hooks]
        for name, layer in model.named_modules():
            if unwrap(layer) is layer:
                owner = f"layer {name}'s" if name else "the model's"
                yield from self._attributes(owner, layer, _MODULE_PLUMBING)

    def _optimizer(self) -> Parts:
        names = {id(parameter): name for name, parameter in self.model.named_parameters()}
        yield "optimizer", [type(layer).__name__ for layer in layers(self.optimizer)]
        yield "the optimizer's state", list(self.optimizer.state.values())
        for layer in layers(self.optimizer):
            skipped = _OPTIMIZER_PLUMBING | {n for n in vars(layer) if n.startswith(_TORCHS_OWN)}
            yield from self._attributes(f"{type(layer).__name__}'s", layer, skipped)
        for index, group in enumerate(self.optimizer.param_groups):
            members = [names.get(id(parameter), parameter) for parameter in group["params"]]
            for name, value in (group | {"params": members}).items():
                yield f"{name} of group {index}", value

    def _scheduler(self) -> Parts:
        yield "scheduler", type(self.scheduler).__name__
        if self.scheduler is not None:
            yield from self._attributes("the scheduler's", self.scheduler, {"optimizer"})

    def _tracker(self) -> Parts:
        tracker = self.tracker
        yield "every", tracker.every
        yield "embedding", tracker.embedding
        yield "whether the optimizer is watched", tracker.optimizer is not None
        for name, measure in tracker.measures.items():
            yield f"the measure {name}", self._active([measure])

    def _attributes(self, owner: str, thing: Any, skipped: set[str]) -> Parts:
        yield f"{owner} class", type(thing)
        yield f"{owner} hooks", self._active(hooks_on(thing))
        for name, value in vars(thing).items():
            if name not in skipped:
                yield f"{owner} {name}", value

    def _active(self, functions: Iterable[Any]) -> list[Any]:
        """Less the tracker's own hooks, and functions that cannot touch the run."""
        return [
            each
            for each in functions
            if not is_trackers_hook(each) and not is_inert(each, self._described())
        ]
