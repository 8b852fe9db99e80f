"""Layer by layer: what the neurons respond to, and where the answer can be read."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from grokmetrics.diagnosis._findings import Diagnosis
from grokmetrics.measures.internal import Layers, clustered_neurons, probes, sampled
from grokmetrics.sites import Activations, watch
from grokmetrics.tasks import Task

_MOST_SITES, _EXAMPLES = 48, 2048


def neuron_findings(
    model: nn.Module, task: Task, layers: Layers, sites: list[Activations]
) -> dict[str, Any]:
    if not sites:
        note = "Neurons are left out: no module is an activation, and no nn.Linear reads one."
        return {"left_out": [note]}
    notes = ["No one position gives the answer, so a neuron counts once for each position."] * any(
        layers.is_a_whole_sequence(site) for site in sites
    )
    if task.has_group:
        clustered = clustered_neurons(model, task, sites)
        return {"layers": dict(zip(sites, clustered, strict=True)), "left_out": notes}
    varies: dict[Activations, Tensor] = {}

    def take(site: Activations, values: Tensor) -> None:
        varies[site] = (values != values[:1]).any(0).flatten()

    watch(
        model, sampled(task.train, _EXAMPLES).inputs, {each: partial(take, each) for each in sites}
    )
    live = {site: each.cpu().numpy() for site, each in varies.items()}
    return {"live_neurons": live, "left_out": notes}


def probe_findings(
    model: nn.Module, task: Task, layers: Layers, found: Diagnosis
) -> dict[str, Any]:
    """Any network that treats a and b alike gives a mirrored pair away, so those are left out."""
    sites = probed_sites(model, task, layers)
    test = task.test if found.unmirrored is None else task.unmirrored_test
    scores = probes(model, sites, task.train, test)
    has_layers = any(site.name for site in layers.sites)
    return {
        "probes": dict(zip(map(str, sites), scores, strict=True)),
        "left_out": [] if has_layers else ["Layers are left out: no module shows one."],
    }


def probed_sites(model: nn.Module, task: Task, layers: Layers) -> list[Activations]:
    sites = _distinct(model, task, layers.sites)
    # A large model's outer modules come first, since those show its residual stream.
    shallow = set(sorted(sites, key=lambda site: site.name.count("."))[:_MOST_SITES])
    return [site for site in sites if site in shallow]


def _distinct(model: nn.Module, task: Task, sites: list[Activations]) -> list[Activations]:
    """Those that vary, less any that only passes on what the one before put out."""
    seen: dict[Activations, Tensor] = {}

    def take(site: Activations, values: Tensor) -> None:
        seen[site] = values.reshape(len(values), -1).clone()

    watch(model, sampled(task.train, 16).inputs, {site: partial(take, site) for site in sites})
    kept: list[Activations] = []
    for site in (site for site in sites if (seen[site] != seen[site][:1]).any()):
        is_repeat = bool(kept) and torch.equal(seen[site], seen[kept[-1]])
        if not is_repeat:
            kept.append(site)
        elif (
            site.name and kept[-1].name.startswith(f"{site.name}.") and not _holds_all(model, site)
        ):
            kept[-1] = site  # a block's name says more than that of its last layer
    return kept


def _holds_all(model: nn.Module, site: Activations) -> bool:
    """Whether it is a stack of blocks, and no block itself."""
    inside = model.get_submodule(site.name).modules()
    return any(
        isinstance(each, nn.Sequential | nn.ModuleList) and len({*map(type, each)}) == 1
        for each in inside
    )
