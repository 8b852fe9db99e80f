"""The size of the weights."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from grokmetrics._support.modules import Weights, bare_name, unwrap
from grokmetrics._support.tensors import Array, as_tensor, is_sharded, total_norm


@torch.no_grad()
def weight_norm(model_or_tensors: Weights | Array | Iterable[Array]) -> float:
    """The square root of the sum of every weight squared.

    Short rows are summed in float32 and combined in float64, which is right to 1e-6 at any size
    and needs no full-size temporary. Tied weights count once. Under FSDP2, call it on every rank.

    Args:
        model_or_tensors: A module (its parameters, not its buffers), a tensor, several tensors,
            or a state dict. A state dict does not mark its buffers, so every floating-point
            entry counts: leave buffers out, or load it into the model.

    Examples:
        >>> weight_norm([torch.tensor([3.0]), torch.tensor([4.0])])
        5.0
    """
    return total_norm(_distinct_weights(model_or_tensors).values()).item()


@torch.no_grad()
def parameter_norms(model: Weights) -> dict[str, float]:
    """Each parameter's norm, by name. Their squares sum to the square of `weight_norm`.

    Examples:
        >>> parameter_norms({"weight": torch.ones(2, 2), "bias": torch.zeros(2)})
        {'weight': 2.0, 'bias': 0.0}
    """
    weights = _distinct_weights(model)
    return {bare_name(name): total_norm([weights[name]]).item() for name in weights}


def distance_from(start: nn.Module) -> Callable[[nn.Module], float]:
    """A measure of `|w - w0|`, where `w0` is a copy of the weights that `start` has now.

    Make it before training, or before loading a checkpoint, for the distance from
    initialisation. Under FSDP2, make it after sharding.

    Examples:
        >>> model = nn.Linear(4, 1, bias=False)
        >>> distance = distance_from(model)
        >>> _ = model.weight.data.add_(1)
        >>> round(distance(model), 5)
        2.0
    """
    origins = [parameter.detach().clone() for parameter in unwrap(start).parameters()]

    @torch.no_grad()
    def distance(model: nn.Module) -> float:
        pairs = zip(model.parameters(), origins, strict=True)
        return total_norm(now - origin.to(now.device) for now, origin in pairs).item()

    return distance


def _distinct_weights(source: Any) -> dict[str, Tensor]:
    if isinstance(source, nn.Module):
        weights: dict[str, Tensor] = dict(source.named_parameters())
        if any(getattr(weight, "_fsdp_flattened", False) for weight in weights.values()):
            raise ValueError("model is under FSDP1, which hides its shards. Use fully_shard.")
        return weights
    if isinstance(source, Mapping):
        named = {
            name: value
            for name, value in source.items()
            if not isinstance(value, Tensor) or value.is_floating_point() or value.is_complex()
        }
    else:
        named = dict(enumerate([source] if hasattr(source, "shape") else source))
    distinct: dict[Any, tuple[str, Tensor]] = {}
    for name, value in named.items():
        if not hasattr(value, "shape"):
            raise TypeError(
                f"Entry {name!r} of the weights is a {type(value).__name__}. "
                "Pass a module, tensors, or a state dict of tensors."
            )
        tensor = value if isinstance(value, Tensor) else as_tensor(value)
        distinct.setdefault(_identity(tensor), (str(name), tensor))
    return dict(distinct.values())


def _identity(tensor: Tensor) -> Any:
    # A state dict holds tied weights as separate tensors on one storage.
    if is_sharded(tensor) or tensor.is_sparse or not tensor.numel():
        return id(tensor)
    return tensor.device, tensor.data_ptr(), tensor.shape, tensor.stride()
