"""What a layer keeps outside its state dict: numbers, tensors, arrays and generators."""

import random
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_TORCHS_OWN = vars(nn.Module()).keys()


def loose_state(model: nn.Module) -> dict[str, dict[str, Any]]:
    """By layer and attribute, in types that load with `weights_only=True`."""
    return {
        path: {
            name: saved
            for name, value in vars(layer).items()
            if name not in _TORCHS_OWN and (saved := _saved(value)) is not None
        }
        for path, layer in model.named_modules()
    }


def set_loose_state(model: nn.Module, state: dict[str, dict[str, Any]]) -> None:
    device = next(model.parameters()).device
    for path, layer in model.named_modules():
        for name, saved in state.get(path, {}).items():
            setattr(layer, name, _restored(vars(layer).get(name), saved, device))


def _saved(value: Any) -> Any:
    if isinstance(value, bool | int | float):
        return value
    if isinstance(value, torch.Generator):
        return value.get_state()
    if isinstance(value, Tensor):
        return {"tensor": value.detach(), "is_on_cpu": value.is_cpu}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "fiub":
        return {"array": value.tolist(), "dtype": value.dtype.str}
    if isinstance(value, np.random.Generator):
        return {"generator": _listed(value.bit_generator.state)}
    if isinstance(value, np.random.RandomState):
        return {"generator": _listed(value.get_state(legacy=False))}
    return {"generator": value.getstate()} if type(value) is random.Random else None


def _listed(state: Any) -> Any:
    if isinstance(state, dict):
        return {name: _listed(each) for name, each in state.items()}
    return state.tolist() if isinstance(state, np.ndarray) else state


def _restored(live: Any, saved: Any, device: torch.device) -> Any:
    """In place where that can be, since a loss or another layer may hold the same object."""
    if isinstance(saved, Tensor):
        live.set_state(saved)
    elif not isinstance(saved, dict):
        return saved
    elif "array" in saved:
        return np.array(saved["array"], saved["dtype"])[()]
    elif "tensor" in saved:
        tensor = saved["tensor"]
        is_alike = isinstance(live, Tensor) and (live.shape, live.dtype) == (
            tensor.shape,
            tensor.dtype,
        )
        if not (is_alike and live.is_contiguous()):
            return tensor if saved["is_on_cpu"] else tensor.to(device)
        live.data.copy_(tensor)
    elif isinstance(live, np.random.Generator):
        live.bit_generator.state = saved["generator"]
    elif isinstance(live, np.random.RandomState):
        live.set_state(saved["generator"])
    else:
        live.setstate(saved["generator"])
    return live
