"""The three forms in which models compute attention, each run on a pattern that can be edited."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._pytree import tree_leaves

from grokmetrics.sites._site import Edit

Form = Callable[..., Any]  # of the edit, torch's function and its arguments

_TORCHS_OWN = inspect.signature(F.multi_head_attention_forward)


def form_of(name: str, examples: int, args: Any, kwargs: Any) -> Form | None:
    """How to run this call, if it is an attention over (examples, heads, queries, keys)."""
    if name not in ("scaled_dot_product_attention", "multi_head_attention_forward", "softmax"):
        return None
    first = args[0] if args else kwargs.get("query", kwargs.get("input"))
    if name == "multi_head_attention_forward":
        return _torchs_own if first.ndim == 3 and first.shape[1] == examples else None
    if first.ndim not in (3, 4) or len(first) != examples:
        return None
    if name == "scaled_dot_product_attention":
        return _fused if first.ndim == 4 else None
    axis = args[1] if len(args) > 1 else kwargs.get("dim", kwargs.get("axis"))
    queries, keys = first.shape[-2:]
    is_square = queries == keys or (queries == 1 and first.ndim == 4)
    return _own_softmax if axis in (-1, first.ndim - 1) and is_square else None


def could_be_attention(name: str, args: Any, kwargs: Any) -> bool:
    """For a call of no known form: whether it is called attention, or is a softmax of a square."""
    if name != "softmax":
        return "attention" in name
    lengths = (args[0] if args else kwargs["input"]).shape[1:]
    return len(lengths) > 2 or len(set(lengths)) < len(lengths)


def could_be_scores(name: str, args: Any, result: Any) -> bool:
    """Whether this call multiplied two batches of matrices into squares."""
    if name not in ("matmul", "bmm", "baddbmm", "einsum") or result.ndim < 3:
        return False
    factors = [each for each in tree_leaves(args) if isinstance(each, Tensor) and each.ndim > 2]
    return len(factors) > 1 and len(set(result.shape[1:])) < result.ndim - 1


def _own_softmax(edit: Edit, function: Any, /, *args: Any, **kwargs: Any) -> Tensor:
    pattern = function(*args, **kwargs)
    return edit(pattern) if pattern.ndim == 4 else edit(pattern[:, None])[:, 0]


def _fused(
    edit: Edit,
    function: Any,
    /,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> Tensor:
    # With each key's value a column of the identity, the output is the pattern itself.
    keys = key.shape[2]
    identity = torch.eye(keys, dtype=value.dtype, device=value.device).expand(*key.shape[:3], keys)
    pattern = edit(function(query, key, identity, attn_mask, 0.0, is_causal, **options))
    shared = value.repeat_interleave(query.shape[1] // value.shape[1], 1)  # by a group of heads
    return F.dropout(pattern, dropout_p) @ shared


def _torchs_own(edit: Edit, function: Any, /, *args: Any, **kwargs: Any) -> tuple[Tensor, Any]:
    call = _TORCHS_OWN.bind(*args, **kwargs)
    call.apply_defaults()
    given = call.arguments
    _, pattern = function(**given | {"need_weights": True, "average_attn_weights": False})
    pattern = edit(pattern)

    is_separate, biases = given["use_separate_proj_weight"], given["in_proj_bias"]
    weight = given["v_proj_weight"] if is_separate else given["in_proj_weight"].chunk(3)[2]
    value = F.linear(given["value"], weight, None if biases is None else biases.chunk(3)[2])
    if given["bias_v"] is not None:
        value = torch.cat([value, given["bias_v"].expand(1, *value.shape[1:])])
    value = value.unflatten(2, (given["num_heads"], -1)).permute(1, 2, 0, 3)
    if given["static_v"] is not None:
        value = given["static_v"].unflatten(0, pattern.shape[:2])
    heads = (pattern[..., : value.shape[2]] @ value).permute(2, 0, 1, 3)  # less a key of zeros
    outputs = F.linear(heads.flatten(2), given["out_proj_weight"], given["out_proj_bias"])
    shown = pattern.mean(1) if given["average_attn_weights"] else pattern
    return outputs, shown if given["need_weights"] else None
