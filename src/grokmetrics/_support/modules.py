"""Looking into a user's model without disturbing it."""

import copy
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from grokmetrics._support import checks
from grokmetrics._support.tensors import Array, as_tensor, is_sharded

BATCH_SIZE = 4096

Weights = nn.Module | Mapping[str, Tensor]

# What torch.compile, DDP, activation checkpointing and TransformerLens insert into names.
_WRAPPER_NAMES = {"_orig_mod", "module", "_checkpoint_wrapped_module", "_original_component"}


def unwrap(model: nn.Module) -> nn.Module:
    """The module under `torch.compile` and DDP, so that measuring neither recompiles nor syncs."""
    if isinstance(model, nn.parallel.DistributedDataParallel | nn.DataParallel):
        return unwrap(model.module)
    inner = next((each for name, each in model.named_children() if name == "_orig_mod"), None)
    return model if inner is None else unwrap(inner)


def bare_name(name: str) -> str:
    return ".".join(part for part in name.split(".") if part not in _WRAPPER_NAMES)


def resolve(name: str, names: Collection[str], kind: str) -> str:
    """The one of `names` that the user means, whatever wrappers have inserted."""
    if name in names:
        return name
    matches = [found for found in names if bare_name(found) == bare_name(name)]
    if len(matches) != 1:
        raise ValueError(
            f'"{name}" names no single {kind}. Pass one of the nearest: '
            f"{checks.nearest(name, names)}."
        )
    return matches[0]


def trainable(optimizer: torch.optim.Optimizer) -> list[Tensor]:
    return [p for group in optimizer.param_groups for p in group["params"] if p.requires_grad]


def hooks_on(owner: object) -> list[Any]:
    """The hooks that a module or an optimizer calls in a training step."""
    return [
        hook
        for name, hooks in vars(owner).items()
        if name.endswith("_hooks") and any(word in name for word in ("forward", "backward", "step"))
        for hook in hooks.values()
    ]


def device_of(model: nn.Module, default: torch.device) -> torch.device:
    return next((parameter.device for parameter in model.parameters()), default)


def batches(model: nn.Module, inputs: Array, batch_size: int = BATCH_SIZE) -> Iterator[Tensor]:
    """The inputs, a batch at a time on the model's device."""
    tensor = as_tensor(inputs)
    if not len(tensor):
        raise ValueError("inputs is empty. Pass at least one example.")
    device = device_of(model, tensor.device)
    return (batch.to(device) for batch in tensor.split(checks.integer("batch_size", batch_size, 1)))


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Eval mode without gradients. Each submodule then gets its own mode back."""
    modes = [(module, module.training) for module in model.modules()]
    caches_casts = torch.is_autocast_cache_enabled()
    try:
        # Cached casts may be of older weights, and ours would have no gradient for training.
        torch.set_autocast_cache_enabled(False)
        model.eval()
        with torch.no_grad():
            yield
    finally:
        torch.set_autocast_cache_enabled(caches_casts)
        # Through train(), which modules may override; parents come first, so children win.
        for module, training in modes:
            if module.training != training:
                module.train(training)


class Interceptor(TorchFunctionMode):
    """Hands every torch function that is called to `handle(name, function, *args, **kwargs)`."""

    def __init__(self, handle: Callable[..., Any]) -> None:
        super().__init__()
        self._handle = handle

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._handle(getattr(func, "__name__", "").strip("_"), func, *args, **(kwargs or {}))


def intercept(
    model: nn.Module, handle: Callable[..., Any], begin: Callable[..., object] | None = None
) -> Callable[[], object]:
    """Runs each forward pass under an `Interceptor`, until the returned function is called.

    `begin` is shown each pass's arguments first.
    """
    own = vars(model).get("forward")
    is_intercepted = isinstance(own, partial) and own.func is _intercepted
    forward, earlier = own.args if own and is_intercepted else (model.forward, ())
    # Not by hooks, which Ctrl-C would pass by. A partial also follows the model into a deep copy.
    vars(model)["forward"] = partial(_intercepted, forward, (*earlier, (handle, begin)))
    return lambda: vars(model).update(forward=own) if own else vars(model).pop("forward")


def _intercepted(forward: Any, handlers: Any, /, *args: Any, **kwargs: Any) -> Any:
    with ExitStack() as modes:
        # The latest is asked first, and so gets what the earlier ones make of a call, as hooks do.
        for handle, begin in handlers:
            if begin is not None:
                begin(*args, **kwargs)
            modes.enter_context(Interceptor(handle))
        return forward(*args, **kwargs)


def private_copy(model: nn.Module, memo: dict[int, Any] | None = None) -> nn.Module:
    if any(is_sharded(parameter) for parameter in model.parameters()):
        raise ValueError(
            "model is sharded, and torch cannot copy it. Load its full state dict into an "
            "unsharded model, and pass that."
        )
    with Interceptor(_copy_without_graphs):
        twin = copy.deepcopy(unwrap(model), memo)
    for module in twin.modules():
        # After model.compile(), this is bound to the original.
        vars(module).pop("_compiled_call_impl", None)
    return twin


def _copy_without_graphs(name: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Activations that a model has kept on itself cannot be deep-copied while in a graph."""
    is_in_a_graph = name == "deepcopy" and not args[0].is_leaf
    return args[0].detach().clone() if is_in_a_graph else function(*args, **kwargs)
