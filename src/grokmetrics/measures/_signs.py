"""Catching the signs of a model's pre-activations."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from grokmetrics._support.modules import evaluating, resolve

Signs = tuple[Tensor, int]  # `pre-activation > 0`, and the axis that runs over its units

_ACTIVATIONS = {"relu", "leaky_relu", "gelu", "silu", "elu"}
_PRODUCTS = {"linear", "matmul", "addmm", "einsum"}


class _Calls(TorchFunctionMode):
    """Sees every torch function, and so an activation that is no module too."""

    def __init__(self, *, activations: bool) -> None:
        super().__init__()
        self.signs: list[Signs] = []
        self._activations, self._unit_axis = activations, -1

    def take(self, preactivations: Tensor) -> None:
        self.signs.append((preactivations > 0, self._unit_axis if preactivations.ndim > 2 else -1))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "").strip("_")
        if name in _ACTIVATIONS and self._activations:
            self.take(args[0] if args else kwargs["input"])
        elif name in _PRODUCTS or name.startswith("conv"):
            self._unit_axis = -1 if name in _PRODUCTS else 1
        return func(*args, **(kwargs or {}))


@contextmanager
def watching_signs(
    model: nn.Module, layers: Sequence[str] | None
) -> Iterator[Callable[[Tensor], list[Signs]]]:
    """Yields a function from a batch to the signs of each call of an activation, or of a layer."""
    calls = _Calls(activations=layers is None)

    def signs_of(batch: Tensor) -> list[Signs]:
        calls.signs = []
        with calls:
            model(batch)
        if not calls.signs:
            raise ValueError(
                f"The model called none of {layers or 'the usual activations'}. Pass "
                "layers=[...], the names of modules whose outputs are pre-activations."
            )
        return calls.signs

    modules = dict(model.named_modules())
    with ExitStack() as hooks, evaluating(model):
        for name in [layers] if isinstance(layers, str) else layers or ():
            module = modules[resolve(name, modules, "module")]
            hooks.enter_context(module.register_forward_hook(lambda _, __, out: calls.take(out)))
        yield signs_of
