"""The input that the models share."""

import torch
from torch import Tensor, nn

from grokmetrics.models._kernels import is_eager_cpu

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_OPTIONS = ("forward", "max_norm", "sparse", "scale_grad_by_freq")


class PairModel(nn.Module):
    """What our models tell `train`, and any other model may."""

    modulus: int
    token_table = "embed.weight"

    def check_inputs(self, inputs: Tensor) -> None:
        """Raises ValueError unless these are pairs (n, 2) of this model's tokens."""
        pair_rows(inputs, self.modulus)


def are_stock(kind: type[nn.Module], *modules: nn.Module) -> bool:
    """Whether each is exactly of this kind and nobody watches it, so a shortcut may pass it by."""
    if any(getattr(nn.modules.module, f"_global{hooks}") for hooks in _HOOKS):
        return False
    for module in modules:
        state = vars(module)
        has_options = state.get("padding_idx") is not None or any(map(state.get, _OPTIONS))
        if type(module) is not kind or has_options or any(map(state.get, _HOOKS)):
            return False
    return True


def is_intercepted(inputs: Tensor) -> bool:
    """Whether someone watches the functions that are called, as one does to see attention."""
    return torch.overrides.has_torch_function_unary(inputs)


def pair_rows(pairs: Tensor, modulus: int) -> Tensor:
    """Each operand's row in a table that holds both operands' rows in turn: 2 * token + side."""
    if pairs.ndim != 2 or pairs.shape[1] != 2 or pairs.is_floating_point():
        raise ValueError(
            f"inputs are {pairs.dtype} of shape {tuple(pairs.shape)}. Pass integers (n, 2)."
        )
    # Elsewhere reading the values would stall the device, and the lookup refuses them anyway.
    if is_eager_cpu(pairs) and pairs.numel():
        low, high = map(int, pairs.aminmax())
        if low < 0 or high >= modulus:
            raise ValueError(
                f"inputs hold tokens from {low} to {high}, but the model's modulus is {modulus}. "
                f"Pass tokens from 0 to {modulus - 1}, or build the model with the task's modulus."
            )
    return torch.arange(2, device=pairs.device).add(pairs, alpha=2)
