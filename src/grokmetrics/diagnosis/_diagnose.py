"""Everything that can be learned of a model from its task alone."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from torch import nn

from grokmetrics._support import randomness
from grokmetrics._support.modules import private_copy
from grokmetrics.criterion import Criterion, criterion_of
from grokmetrics.diagnosis._attention import attention_findings
from grokmetrics.diagnosis._components import component_findings, table_findings
from grokmetrics.diagnosis._depth import neuron_findings, probe_findings
from grokmetrics.diagnosis._examples import with_one_label_each, without_overlap
from grokmetrics.diagnosis._findings import Diagnosis
from grokmetrics.diagnosis._neuron_sites import neuron_sites
from grokmetrics.diagnosis._verdict import chance_accuracy, unmirrored_accuracy, verdict_on
from grokmetrics.measures.internal import Layers, evaluation_of, find_tables
from grokmetrics.tasks import Task
from grokmetrics.tasks.internal import Readout, as_task


def diagnose(model: nn.Module, task: Task, *, criterion: Criterion | None = None) -> Diagnosis:
    """What has this network learned, and where?

    It finds the token tables and their key components by experiment, and tests on held-out examples
    that those are sufficient and necessary. It says where attention looks and which heads and
    blocks are needed, what each layer's neurons respond to, and where a linear probe can first read
    the answer. For a task without a basis it gives what needs none, and says what it left out.

    Args:
        model: Anyone's model, on any device. It is left as it is.
        task: The task that it was trained on, with the same split.
        criterion: What fitted and generalized mean, as for a history. By default, 95% accuracy.

    Returns:
        A `Diagnosis`, which prints as a short report.

    Examples:
        >>> from grokmetrics import EmbeddingMLP, modular_addition
        >>> found = diagnose(EmbeddingMLP(23), modular_addition(23))
        >>> found.verdict, found.key_components, found.tables[0].name
        ('does not fit', [], 'embed.weight')
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model is a {type(model).__name__}. Pass a torch module.")
    with randomness.preserved():
        twin = private_copy(model)
        task, is_held_out, caveats = without_overlap(with_one_label_each(twin, as_task(task)))
        readout = Readout(twin, task.objective)
        found = _scored(readout, task, criterion_of(criterion))
        if not is_held_out and found.verdict != "does not fit":
            found = replace(found, verdict="fits", unmirrored=None)
        if not math.isfinite(found.train.loss + found.test.loss):
            return replace(found, basis=None, left_out=caveats)
        left_out = []
        for findings in _examined(readout, task, found, is_held_out):
            left_out += findings.pop("left_out", [])
            found = replace(found, **findings)
    return replace(found, left_out=left_out + caveats)


def _scored(readout: Readout, task: Task, criterion: Criterion) -> Diagnosis:
    train, test = (evaluation_of(readout, *each) for each in (task.train, task.test))
    chance = test.chance_loss if readout.objective.is_regression else chance_accuracy(task)
    unmirrored, count = unmirrored_accuracy(readout, task), len(task.test.labels)
    verdict = verdict_on(criterion, (train, test), chance, unmirrored, count)
    return Diagnosis(verdict, train, test, chance, task.basis, unmirrored)


def _examined(
    readout: Readout, task: Task, scored: Diagnosis, is_held_out: bool
) -> Iterator[dict[str, Any]]:
    """Fields of the diagnosis, a kind of finding at a time."""
    model, basis, (tables, why_no_table) = readout.model, task.basis, find_tables(readout, task)
    yield {"tables": [each.table for each in tables]}
    if basis is None:
        yield {"left_out": [f"Components are left out. {task.why_no_basis}"]}
    else:
        if tables:
            yield table_findings(model, tables, basis)
        else:
            yield {"left_out": [f"Ablations are left out: {why_no_table}."]}
        if is_held_out:
            yield component_findings(readout, task, basis, tables, scored)

    layers = Layers(model, task)
    neurons = neuron_sites(model, task, layers)
    yield attention_findings(readout, task, layers, neurons, scored)
    yield neuron_findings(model, task, layers, neurons)
    objective = readout.objective
    if is_held_out and (
        objective.is_regression or objective.classes(task.test.labels)[0].numel() == 1
    ):
        yield probe_findings(model, task, layers, scored)
