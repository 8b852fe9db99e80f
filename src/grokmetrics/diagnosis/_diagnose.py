"""Everything that can be learned of a model from its task alone."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from grokmetrics import measures
from grokmetrics._support import randomness
from grokmetrics._support.modules import private_copy
from grokmetrics.bases import Basis
from grokmetrics.criterion import Criterion, criterion_of
from grokmetrics.diagnosis._ablations import ablations
from grokmetrics.diagnosis._examples import with_one_label_each, without_overlap
from grokmetrics.diagnosis._findings import Diagnosis
from grokmetrics.diagnosis._neuron_sites import neuron_sites
from grokmetrics.diagnosis._tables import Found, find_tables
from grokmetrics.diagnosis._verdict import NO_RULE, chance_accuracy, unmirrored_accuracy, verdict_on
from grokmetrics.measures.internal import evaluation_of, keys_and_similarity
from grokmetrics.tasks import Task
from grokmetrics.tasks.internal import Readout, as_task


def diagnose(model: nn.Module, task: Task, *, criterion: Criterion | None = None) -> Diagnosis:
    """What has this network learned, and where?

    It finds the token tables by experiment, names the key components, tests on held-out examples
    that they are sufficient and necessary, clusters the neurons, and finds where the answer
    appears. For a task without a basis it gives what needs none, and says what it left out.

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
        held_out, caveats = without_overlap(with_one_label_each(twin, as_task(task)))
        found = _examined(twin, held_out, criterion_of(criterion))
    found.left_out += caveats
    return found


def _examined(model: nn.Module, task: Task, criterion: Criterion) -> Diagnosis:
    readout = Readout(model, task.objective)
    train, test = (evaluation_of(readout, *each) for each in (task.train, task.test))
    is_regression, unmirrored = readout.objective.is_regression, unmirrored_accuracy(readout, task)
    chance = test.chance_loss if is_regression else chance_accuracy(task)
    count = readout.objective.classes(task.test.labels).numel()
    verdict = verdict_on(criterion, (train, test), chance, unmirrored, count)
    found = Diagnosis(verdict, train, test, chance, task.basis, unmirrored)
    if not np.isfinite(test.loss):
        return replace(found, basis=None)
    if count == len(task.test.labels) or is_regression:
        found.answer = measures.answer_shares(model, task)
    tables = find_tables(readout, task)
    found.tables = [each.table for each in tables]
    if task.basis is None:
        found.left_out.append(
            f"Components, ablations and neurons are left out. {task.why_no_basis}"
        )
        return found

    found.key_components, held_out = keys_and_similarity(model, task)
    if held_out is not None:
        found.similarity = held_out.similarity
        _cluster_neurons(model, task, found)
    if verdict in NO_RULE:
        found.key_components, found.forming = [], found.key_components
    if not tables:
        found.left_out.append(
            "Ablations are left out: no weight has one row for each token or input."
        )
        return found
    _weigh_tables(model, tables, task.basis, found)
    if found.key_components and not is_regression:
        found.kept, found.dropped = ablations(readout, task, tables, found.key_components)
    return found


def _weigh_tables(model: nn.Module, tables: list[Found], basis: Basis, found: Diagnosis) -> None:
    matrices = [(each.table.read(model), each.bases[0]) for each in tables]
    power = torch.stack([own.varying_power(matrix) for matrix, own in matrices]).sum(0).cpu()
    found.power = np.zeros(len(basis.dimensions))
    found.power[basis.components] = power / power.sum()
    # The chance level depends only on the shape.
    chance = measures.concentration(torch.cat([m for m, _ in matrices], 1), basis=basis).chance
    found.concentration = measures.Concentration(basis.unevenness(power).item(), chance)


def _cluster_neurons(model: nn.Module, task: Task, found: Diagnosis) -> None:
    layers = {
        site: measures.neuron_components(model, task, site) for site in neuron_sites(model, task)
    }
    if not layers:
        found.left_out.append(
            "Neurons are left out: no module shows them. Make the activation a module."
        )
        return
    found.neuron_site = max(layers, key=lambda site: layers[site].clustered)
    found.neurons = layers[found.neuron_site]
