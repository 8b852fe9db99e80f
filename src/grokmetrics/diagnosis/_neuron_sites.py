"""Finding the modules that show a model's neurons."""

import re
from dataclasses import replace
from functools import partial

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
    """The activation modules, or else the linear layers that read an activation function."""
    modules = dict(model.named_modules())
    sites = [
        site
        for site in layers.sites
        if _NONLINEAR.search(type(modules[site.name]).__name__.lower())
        or site.name.endswith("hook_post")
    ]
    if sites:
        return sites
    linear = {
        replace(site, of="input"): layer
        for site in layers.sites
        if isinstance(layer := modules[site.name], nn.Linear)
    }
    # Failing that, as with a square written by hand, those that narrow what the one before widened.
    pairs = zip(linear.values(), list(linear.items())[1:], strict=False)
    return _after_a_nonlinearity(model, task, list(linear)) or [
        site
        for before, (site, layer) in pairs
        if before.out_features == layer.in_features > layer.out_features and site.position is None
    ]


def whereabouts(site: Activations) -> str:
    """Where the neurons are, for a sentence."""
    return f'{"before" if site.of == "input" else "in"} "{replace(site, of="output")}"'


def _after_a_nonlinearity(
    model: nn.Module, task: Task, sites: list[Activations]
) -> list[Activations]:
    latest, found = [torch.empty(0)], []

    def remember(name: str, function: object, /, *args: object, **kwargs: object) -> object:
        result = function(*args, **kwargs)  # type: ignore[operator]
        if name in (*NONLINEARITIES, "tanh", "square"):
            latest[0] = result
        return result

    def take(site: Activations, values: Tensor) -> None:
        if values.shape == latest[0].shape and torch.equal(values, latest[0]):
            found.append(site)

    whole = {replace(site, position=None, batch_axis=0): partial(take, site) for site in sites}
    with Interceptor(remember):
        watch(model, task.train.inputs[:2], whole)
    return found
