"""The heads of one of a model's attentions."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, override

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from grokmetrics._support import checks
from grokmetrics._support.modules import evaluating, intercept, unwrap
from grokmetrics.bases import Basis
from grokmetrics.sites._activations import Activations, survey
from grokmetrics.sites._attention_calls import (
    could_be_attention,
    could_be_scores,
    form_of,
)
from grokmetrics.sites._passage import Passage
from grokmetrics.sites._site import Edit

KNOWN_FORMS = (
    "scaled_dot_product_attention, torch's own layers, and a softmax over (examples, heads, "
    "queries, keys) or (examples, queries, keys)"
)


@dataclass(frozen=True)
class Heads(Passage):
    """The heads of a model's nth attention, from 0, in the order in which they run.

    Its values are the attention pattern (examples, heads, queries, keys), and its components are
    the heads. Dropping one sets its pattern to zero, which equals zeroing its output weights.

    It needs no change to the model. It knows `F.scaled_dot_product_attention`, torch's own layers,
    and a softmax of your own over the last of those four axes, and so Hugging Face's models too.
    A softmax over (examples, queries, keys) is an attention with one head. With as many heads as
    positions, it takes axis 1 for the heads; `measures.attention` tests that it is.

    Args:
        layer: Which attention.

    Examples:
        >>> from grokmetrics import Transformer, ablate
        >>> model, pairs = Transformer(7), torch.tensor([[3, 5]])
        >>> Heads(1).read(ablate(model, Heads(1), drop=[2]), pairs)[0, :, -1].sum(1).round()
        tensor([1., 1., 0., 1.])
    """

    layer: int

    def __post_init__(self) -> None:
        checks.integer("layer", self.layer, 0)

    @override
    def hook(self, model: nn.Module, edit: Edit, hooks: ExitStack) -> None:
        _Attentions(lambda layer: edit if layer == self.layer else None).hook(model, hooks)

    @override
    def basis_of(self, values: Tensor) -> tuple[Basis, int]:
        return Basis.coordinates(values.shape[1]), 1

    @override
    def never_reached(self) -> ValueError:
        return ValueError(
            f"layer is {self.layer}, but the model runs no {self} of a known form. Count from 0. "
            f"The known forms are {KNOWN_FORMS}."
        )

    def __str__(self) -> str:
        return f"attention {self.layer}"


def patterns_of(model: nn.Module, batch: Tensor) -> tuple[list[Tensor], int]:
    """Each attention's pattern in one forward pass, and how many calls were of an unknown form."""
    model, patterns = unwrap(model), []

    def keep(pattern: Tensor) -> Tensor:
        patterns.append(pattern.clone())
        return pattern

    with evaluating(model), ExitStack() as hooks:
        (attentions := _Attentions(lambda _: keep)).hook(model, hooks)
        model(batch)
    alike = [n for n, each in enumerate(patterns) if each.shape[1] == each.shape[2] > 1]
    if alike and not _has_heads_second(model, batch[:2], alike[0]):
        return [], attentions.unknown + len(patterns)
    return patterns, attentions.unknown or (0 if patterns else attentions.squares)


def _has_heads_second(model: nn.Module, batch: Tensor, layer: int) -> bool:
    """For as many heads as queries. A spoiled head spoils every position, and a query one."""
    reached: list[Tensor] = []

    def see(_: Activations, values: Tensor) -> None:
        if values.ndim == 3 and values.isnan().any():
            reached.append(values.isnan().any(-1).all())

    def spoiled(pattern: Tensor) -> Tensor:
        return torch.cat([pattern[:, :1] * torch.nan, pattern[:, 1:]], 1)

    with Heads(layer).patched(model, spoiled):
        survey(model, batch, see)
    return bool(reached and reached[0])


class _Attentions:
    """Counts the attentions of each forward pass, and runs each on the edit for its number."""

    def __init__(self, edit_for: Callable[[int], Edit | None]) -> None:
        self._edit_for = edit_for
        self._examples = self._count = self.unknown = self.squares = 0

    def hook(self, model: nn.Module, hooks: ExitStack) -> None:
        hooks.callback(intercept(model, self._on_call, self._on_pass))

    def _on_pass(self, *args: Any, **kwargs: Any) -> None:
        inputs = next(each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor))
        self._examples, self._count, self.unknown, self.squares = len(inputs), 0, 0, 0

    def _on_call(self, name: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (form := form_of(name, self._examples, args, kwargs)) is None:
            result = function(*args, **kwargs)
            self.unknown += could_be_attention(name, args, kwargs)
            self.squares += could_be_scores(name, args, result)
            return result
        edit, self._count = self._edit_for(self._count), self._count + 1
        return function(*args, **kwargs) if edit is None else form(edit, function, *args, **kwargs)
