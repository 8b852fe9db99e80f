"""Looking into a user's model without disturbing it."""

import copy
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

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
    try:
        model.eval()
        with torch.no_grad():
            yield
    finally:
        # Through train(), which modules may override; parents come first, so children win.
        for module, training in modes:
            if module.training != training:
                module.train(training)


def logits_of(output: Any, position: int | None = None) -> Tensor:
    """The logits in a tensor, a tuple that starts with them, a mapping or an output object."""
    if isinstance(output, Tensor):
        logits: Any = output
    elif isinstance(output, Mapping):
        logits = output.get("logits")
    else:
        logits = getattr(output, "logits", output[0] if isinstance(output, tuple | list) else None)
    if not isinstance(logits, Tensor):
        raise TypeError(
            f"The model returned a {type(output).__name__} without logits. Return a tensor, a "
            'tuple that starts with one, or something that holds it as "logits".'
        )
    if position is None:
        return logits
    if logits.ndim != 3 or not -logits.shape[1] <= position < logits.shape[1]:
        raise ValueError(
            f"position is {position}, but the logits have shape {tuple(logits.shape)}. Pass it "
            "only for logits (examples, positions, classes), and within the positions."
        )
    return logits[:, position]


def private_copy(model: nn.Module) -> nn.Module:
    if any(is_sharded(parameter) for parameter in model.parameters()):
        raise ValueError(
            "model is sharded, and torch cannot copy it. Load its full state dict into an "
            "unsharded model, and pass that."
        )
    model = unwrap(model)
    # Activations that a model has stashed on itself cannot be deep-copied while in a graph.
    stashed = {
        id(value): value.detach()
        for module in model.modules()
        for value in vars(module).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    twin = copy.deepcopy(model, stashed)
    for module in twin.modules():
        # After model.compile(), this is bound to the original.
        vars(module).pop("_compiled_call_impl", None)
    return twin
