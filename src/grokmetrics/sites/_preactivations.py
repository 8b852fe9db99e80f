"""What a model's nonlinearities take in, whether they are modules or functions."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, override

from torch import Tensor, nn

from grokmetrics._support.modules import intercept
from grokmetrics.bases import Basis
from grokmetrics.sites._activations import Activations
from grokmetrics.sites._passage import Passage
from grokmetrics.sites._site import Edit

NONLINEARITIES = {"relu", "leaky_relu", "gelu", "silu", "elu"}
_PRODUCTS = {"linear", "matmul", "addmm", "einsum"}


class Preactivations(Passage):
    """The inputs of every usual nonlinearity, or the outputs of `layers`, with the units last.

    Without a `unit_axis`, the units are the channels after a convolution, and else the last axis.
    """

    def __init__(self, layers: Sequence[str] | None, unit_axis: int | None = None) -> None:
        self._layers, self._unit_axis = [layers] if isinstance(layers, str) else layers, unit_axis

    @override
    def hook(self, model: nn.Module, edit: Edit, hooks: ExitStack) -> None:
        follows_convolution = False

        def with_units_last(values: Tensor) -> Tensor:
            usual = 1 if follows_convolution and values.ndim > 2 else -1
            axis = usual if self._unit_axis is None else self._unit_axis
            moved = values.movedim(axis, -1)
            return values if (edited := edit(moved)) is moved else edited.movedim(-1, axis)

        def on_call(name: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
            nonlocal follows_convolution
            if name in NONLINEARITIES and self._layers is None:
                args = (with_units_last(args[0] if args else kwargs.pop("input")), *args[1:])
            elif name in _PRODUCTS or name.startswith("conv"):
                follows_convolution = name not in _PRODUCTS
            return function(*args, **kwargs)

        hooks.callback(intercept(model, on_call))
        for name in self._layers or ():
            hooks.callback(Activations(name).patch(model, with_units_last))

    @override
    def basis_of(self, values: Tensor) -> tuple[Basis, int]:
        return Basis.coordinates(values.shape[-1]), -1

    @override
    def never_reached(self) -> ValueError:
        return ValueError(
            "The model called none of the usual activations. Pass layers=[...], the names of "
            "modules whose outputs are pre-activations."
        )
