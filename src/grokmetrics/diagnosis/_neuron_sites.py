"""Finding the modules that show a model's neurons."""

import re
from collections import Counter
from dataclasses import replace

from torch import nn

from grokmetrics._support.modules import batches
from grokmetrics.sites import Activations, survey
from grokmetrics.tasks import Task

_NONLINEAR = re.compile(
    r"(relu|gelu|silu|swish|elu|tanh|mish|softplus|square|quadratic)(activation)?$"
)


def neuron_sites(model: nn.Module, task: Task) -> list[Activations]:
    """The first few activation modules, or else what the widest later linear layers read."""
    modules, ran = dict(model.named_modules()), list[Activations]()
    survey(model, next(batches(model, task.test.inputs[:7], 7)), lambda site, _: ran.append(site))
    calls = Counter(site.name for site in ran)
    ran = [site if calls[site.name] > 1 else replace(site, call=None) for site in ran]
    sites = [
        site
        for site in ran
        if _NONLINEAR.search(type(modules[site.name]).__name__.lower())
        or site.name.endswith("hook_post")
    ]
    linear = {site: layer for site in ran if isinstance(layer := modules[site.name], nn.Linear)}
    later = list(linear)[1:] or list(linear)
    widest = max((linear[site].in_features for site in later), default=0)
    return (sites or [replace(s, of="input") for s in later if linear[s].in_features == widest])[:4]
