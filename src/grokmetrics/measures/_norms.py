"""The size of the weights."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from grokmetrics._support.modules import Weights, bare_name, unwrap
from grokmetrics._support.tensors import Array, as_tensor, is_sharded, total_norm

_BUFFER_NAME = re.compile(
    r"running_(mean|var)|IGNORE|masked_bias|inv_freq|freqs_cis|rotary_(sin|cos)|(sin|cos)_cached"
)
_MASK_NAME = re.compile(r"(.*[._])?(mask|tril)|(.*\.)?(attn|attention)\.bias")


@torch.no_grad()
def weight_norm(model_or_tensors: Weights | Array | Iterable[Array]) -> float:
    """The square root of the sum of every weight squared.

    Short rows are summed in float32 and combined in float64, which is right to 1e-6 at any size
    and needs no full-size temporary. Tied weights count once. Under FSDP2, call it on every rank.

    Args:
        model_or_tensors: A module (its parameters, not its buffers), a tensor, several tensors,
            or a state dict. A state dict does not mark its buffers. Those with a well-known name
            (running statistics, masks, rotary tables) are left out, and any others count.

    Raises:
        ValueError: For quantized weights, whose stored numbers are not their values.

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
    initialization. Under FSDP2, make it after sharding.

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


def is_buffer(name: str, tensor: Tensor) -> bool:
    """Whether an entry of a state dict is a count, or has a buffer's well-known name."""
    if not (tensor.is_floating_point() or tensor.is_complex()):
        return True
    if _MASK_NAME.fullmatch(name):  # a learned mask or bias takes more than two values
        return tensor.ndim > 1 and bool(((tensor == tensor.min()) | (tensor == tensor.max())).all())
    return bool(_BUFFER_NAME.fullmatch(name.rpartition(".")[2]))


def _refuse_quantized(is_quantized: bool) -> None:
    if is_quantized:
        raise ValueError("The weights are quantized. Pass the model as it was before that.")


def _distinct_weights(source: Any) -> dict[str, Tensor]:
    if isinstance(source, nn.Module):
        # torch's quantized layers keep their weights out of the parameters.
        _refuse_quantized(any(".nn.quantized" in type(m).__module__ for m in source.modules()))
        weights: dict[str, Tensor] = dict(source.named_parameters())
        if any(getattr(weight, "_fsdp_flattened", False) for weight in weights.values()):
            raise ValueError("model is under FSDP1, which hides its shards. Use fully_shard.")
        _refuse_quantized(any(w.dtype in (torch.int8, torch.uint8) for w in weights.values()))
        return weights
    if isinstance(source, Mapping):
        _refuse_quantized(
            any(
                "_packed_params" in str(name) or getattr(value, "is_quantized", False)
                for name, value in source.items()
            )
        )
        named = {
            name: value
            for name, value in source.items()
            if not (isinstance(value, Tensor) and is_buffer(str(name), value))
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
