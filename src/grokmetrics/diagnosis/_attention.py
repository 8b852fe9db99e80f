"""Where the answer's position looks, and which heads and blocks the network cannot do without."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from grokmetrics._support.modules import batches
from grokmetrics.diagnosis._findings import Attention, Diagnosis
from grokmetrics.diagnosis._neuron_sites import whereabouts
from grokmetrics.diagnosis._verdict import NO_RULE
from grokmetrics.measures.internal import Layers, accuracy_of, sampled
from grokmetrics.sites import KNOWN_FORMS, Activations, Heads, Site, patterns_of
from grokmetrics.tasks import Task
from grokmetrics.tasks.internal import Readout

_EXAMPLES = 512


def attention_findings(
    readout: Readout, task: Task, layers: Layers, neurons: list[Activations], found: Diagnosis
) -> dict[str, Any]:
    examples = sampled(task.test, _EXAMPLES)
    patterns, unknown = patterns_of(readout.model, next(batches(readout.model, examples.inputs)))
    notes = []
    if unknown:
        notes.append(
            f"{'Some' if patterns else 'What looks like'} attention is left out, since it is in "
            f"none of the known forms: {KNOWN_FORMS}."
        )
    elif not patterns:
        return {}

    silenced = {}
    if found.verdict != "does not fit" and not readout.objective.is_regression:
        if found.verdict in NO_RULE:  # only there has it something to lose
            examples = sampled(task.train, _EXAMPLES)
        for name, site, head in _parts(patterns, neurons):
            with site.patched(readout.model, partial(_without, head)):
                silenced[name] = accuracy_of(readout, *examples)
    operands = _operand_positions(task, layers)
    looks = [_where_it_looks(pattern, layers, operands) for pattern in patterns]
    return {"attention": looks, "silenced": silenced, "left_out": notes}


def _parts(
    patterns: list[Tensor], neurons: list[Activations]
) -> Iterator[tuple[str, Site, int | None]]:
    """What can be silenced: its name, its site, and its head if it is not the whole site."""
    for layer, pattern in enumerate(patterns):
        yield str(Heads(layer)), Heads(layer), None
        if pattern.shape[1] > 1:
            yield from ((f"head {layer}.{n}", Heads(layer), n) for n in range(pattern.shape[1]))
    for each in neurons:
        everywhere = Activations(each.name, of=each.of, call=each.call)
        yield f"the neurons {whereabouts(each)}", everywhere, None


def _without(head: int | None, values: Tensor) -> Tensor:
    silent = values.clone()
    silent[:, slice(None) if head is None else head] = 0
    return silent


def _where_it_looks(pattern: Tensor, layers: Layers, operands: dict[int, str]) -> Attention:
    mean, (queries, keys) = pattern.float().mean(0).cpu(), pattern.shape[2:]
    is_placed = queries == 1 or (layers.position is not None and queries == layers.length)
    shares = mean[:, layers.position if queries > 1 else 0] if is_placed else mean.mean(1)
    # Keys that are the same for every example, as a decoder's empty memory is, hold no operand.
    names = operands if keys == layers.length and (pattern != pattern[:1]).any() else {}
    return Attention(
        shares.numpy(), [names.get(k, f"position {k}") for k in range(keys)], is_placed
    )


def _operand_positions(task: Task, layers: Layers) -> dict[int, str]:
    """Where "a" and "b" stand in the sequence that the model itself makes of a pair."""
    if task.layout is None:
        return {}
    plain, *changed = task.layout.inputs(torch.tensor([[0, 0], [1, 0], [0, 1]], device="cpu"))
    places = [layers.positions_of(plain, each) for each in changed]
    return {own[0]: name for own, name in zip(places, "ab", strict=True) if len(own) == 1}
