"""A module's activations, by name."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, override

import torch
from torch import Tensor, nn

from grokmetrics._support import checks
from grokmetrics._support.modules import bare_name, evaluating, resolve, unwrap
from grokmetrics.bases import Basis
from grokmetrics.sites._passage import Passage
from grokmetrics.sites._site import Edit


@dataclass(frozen=True)
class Activations(Passage):
    """What a module puts out, or takes in. Its components are neurons, channels or heads.

    Args:
        name: The module's name in `model.named_modules()`. "" is the model itself.
        of: "output", or "input" for the first tensor that the module is called with.
        position: For activations (n, positions, ...): the one position to read and patch.
        axis: The axis that runs over the components, once any position is taken. By default it is
            the last. Activations with four axes or more need it: a convolution's channels are 1.
        heads: Splits that axis into this many equal blocks, each one component.
        call: For a module that runs several times in a forward pass: which time, from 0.
        batch_axis: The axis that runs over examples, which is moved to the front. It is 1 in
            torch's layers without `batch_first`.

    Examples:
        >>> model, inputs = nn.Sequential(nn.ReLU(), nn.Flatten()), torch.tensor([[-1.0, 2.0]])
        >>> neurons = Activations("0")
        >>> neurons.read(model, inputs)
        tensor([[0., 2.]])
        >>> with neurons.patched(model, lambda values: values + 1):
        ...     model(inputs)
        tensor([[1., 3.]])
    """

    name: str
    _: KW_ONLY
    of: Literal["output", "input"] = "output"
    position: int | None = None
    axis: int | None = None
    heads: int | None = None
    call: int | None = None
    batch_axis: int = 0

    def __post_init__(self) -> None:
        checks.one_of("of", self.of, ("output", "input"))

    @override
    def hook(self, model: nn.Module, edit: Edit, hooks: ExitStack) -> None:
        modules = dict(model.named_modules(remove_duplicate=False))
        modules = getattr(model, "hook_dict", {}) | modules  # TransformerLens's own names
        module = modules[resolve(self.name, modules, "module")]
        calls: list[None] = []

        def edited(values: Tensor) -> Tensor:
            calls.extend([None] * (self.call is not None))
            if self.call not in (None, len(calls) - 1):
                return values
            whole = values.movedim(self.batch_axis, 0)
            if self.position is None:
                changed = edit(whole)
                return values if changed is whole else changed.movedim(0, self.batch_axis)
            part = self._at_position(whole)
            changed = edit(part.clone())  # as a copy, since an edit may work in place
            if (
                not changed.requires_grad
                and changed.shape == part.shape
                and torch.equal(changed, part)
            ):
                return values  # it was only read
            whole = whole.clone()
            whole[:, self.position] = changed
            return whole.movedim(0, self.batch_axis)

        if self.call is not None:
            hooks.enter_context(model.register_forward_pre_hook(lambda *_: calls.clear()))
        hooks.enter_context(_hook(module, self.of, edited))

    def _at_position(self, values: Tensor) -> Tensor:
        if self.position is None:
            return values
        if values.ndim < 3 or not -values.shape[1] <= self.position < values.shape[1]:
            raise ValueError(
                f"position is {self.position}, but {self} has shape {tuple(values.shape)}. "
                "Pass it only for (examples, positions, ...), and within the positions."
            )
        return values[:, self.position]

    @override
    def basis_of(self, values: Tensor) -> tuple[Basis, int]:
        if self.axis is None and values.ndim > 3:
            raise ValueError(
                f"axis is None, but {self} has shape {tuple(values.shape)}. Say which axis runs "
                "over the components, such as axis=1 for a convolution's channels."
            )
        axis = -1 if self.axis is None else self.axis
        width = values.shape[axis]
        if width % (self.heads or width):
            raise ValueError(f"heads is {self.heads}. Pass a divisor of the width, {width}.")
        return Basis.coordinates(self.heads or width, block=width // (self.heads or width)), axis

    def __str__(self) -> str:
        name = bare_name(self.name) or "the model's output"
        call = "" if self.call is None else f" (call {self.call})"
        return f"the input of {name}{call}" if self.of == "input" else f"{name}{call}"


def survey(model: nn.Module, batch: Tensor, see: Callable[[Activations, Tensor], object]) -> None:
    """Runs the model, and shows `see` each module's output for this batch, in the order made."""
    model, calls = unwrap(model), Counter[str]()

    def watching(name: str) -> Edit:
        def watch(values: Tensor) -> Tensor:
            calls[name] += 1
            see(Activations(name, call=calls[name] - 1), values)
            return values

        return watch

    with evaluating(model), ExitStack() as hooks:
        for name, module in model.named_modules():
            hooks.enter_context(_hook(module, "output", watching(name), is_required=False))
        model(batch)


def _hook(module: nn.Module, of: str, edit: Edit, *, is_required: bool = True) -> Any:
    def replaced(values: Any) -> Any:
        changed = _with_first_tensor(values, edit)
        if changed is None and is_required:
            raise ValueError(f"The {of} of {type(module).__name__} holds no floating-point tensor.")
        return changed

    if of == "input":
        return module.register_forward_pre_hook(lambda _, *both: replaced(both), with_kwargs=True)
    return module.register_forward_hook(lambda _, __, output: replaced(output))


def _with_first_tensor(values: Any, edit: Edit) -> Any:
    """The values with their first floating-point tensor edited, or None if they have none."""
    if isinstance(values, Tensor):
        return edit(values) if values.is_floating_point() else None
    members = values.items() if isinstance(values, Mapping) else ()
    for key, member in enumerate(values) if isinstance(values, tuple | list) else members:
        if (changed := _with_first_tensor(member, edit)) is None:
            continue
        if isinstance(values, tuple):
            items = (*values[:key], changed, *values[key + 1 :])
            return values._make(items) if hasattr(values, "_make") else items
        values[key] = changed
        return values
    return None
