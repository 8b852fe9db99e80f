"""Finding the modules that show a model's neurons."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from grokmetrics._support.modules import Interceptor
from grokmetrics.measures.internal import Layers
from grokmetrics.sites import NONLINEARITIES, Activations, watch
from grokmetrics.tasks import Task

_NONLINEAR = re.compile(
    r"(relu|gelu|silu|swish|elu|tanh|mish|softplus|square|quadratic)(activation)?$"
)


def neuron_sites(model: nn.Module, task: Task, layers: Layers) -> list[Activations]:
    """For each layer of neurons: its activation module, or the linear layer that reads it."""
    modules = dict(model.named_modules())
    activations = [
        site
        for site in layers.sites
        if _NONLINEAR.search(type(modules[site.name]).__name__.lower())
        or site.name.endswith("hook_post")
    ]
    linear = {
        replace(site, of="input"): layer
        for site in layers.sites
        if isinstance(layer := modules[site.name], nn.Linear)
    }
    # Failing both, as with a square written by hand, those that narrow what the one before widened.
    pairs = zip(linear.values(), list(linear.items())[1:], strict=False)
    return _one_for_each_layer(model, task, activations, list(linear)) or [
        site
        for before, (site, layer) in pairs
        if before.out_features == layer.in_features > layer.out_features and site.position is None
    ]


def whereabouts(site: Activations) -> str:
    """Where the neurons are, for a sentence."""
    return f'{"before" if site.of == "input" else "in"} "{replace(site, of="output")}"'


def _one_for_each_layer(
    model: nn.Module, task: Task, activations: list[Activations], readers: list[Activations]
) -> list[Activations]:
    """A gated layer's neurons are the product, and not the gate that its module shows."""
    latest, is_gated, has_module = torch.empty(0), False, False
    found: list[Activations] = []

    def follow(name: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        nonlocal latest, is_gated, has_module
        result = function(*args, **kwargs)
        if name in (*NONLINEARITIES, "tanh", "square"):
            latest, is_gated, has_module = result, False, False
        elif name in ("mul", "rmul") and any(each is latest for each in args):
            latest, is_gated = result, True
        return result

    def see(site: Activations, values: Tensor) -> None:
        nonlocal latest, is_gated, has_module
        if site.of == "output":
            found.append(site)
            latest, is_gated, has_module = (
                (latest if _equal(values, latest) else values),
                False,
                True,
            )
        elif _equal(values, latest) and (is_gated or not has_module):
            found[len(found) - has_module :] = [site]
            latest = torch.empty(0)

    sites = (*activations, *readers)
    whole = {replace(site, position=None, batch_axis=0): partial(see, site) for site in sites}
    with Interceptor(follow):
        watch(model, task.train.inputs[:2], whole)
    return found


def _equal(values: Tensor, others: Tensor) -> bool:
    return values.shape == others.shape and torch.equal(values, others)
