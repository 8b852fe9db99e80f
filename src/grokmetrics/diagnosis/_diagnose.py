"""Everything that can be learned of a model from its task alone."""

import re
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from grokmetrics import measures
from grokmetrics._support import randomness
from grokmetrics._support.modules import batches, private_copy
from grokmetrics._support.tensors import float64
from grokmetrics.bases import Basis
from grokmetrics.diagnosis._findings import Ablation, Diagnosis, Verdict
from grokmetrics.diagnosis._tables import Found, find_tables
from grokmetrics.sites import Activations, survey
from grokmetrics.tasks import Examples, Task, as_task

_SAMPLE = 8192
_NONLINEAR = re.compile(
    r"(relu|gelu|silu|swish|elu|tanh|mish|softplus|square|quadratic)(activation)?$"
)


def diagnose(model: nn.Module, task: Task) -> Diagnosis:
    """What has this network learned, and where?

    It finds the token tables by experiment, names the key components, tests on held-out examples
    that they are sufficient and necessary, clusters the neurons, and finds where the answer
    appears. For a task without a basis it gives what needs none, and says what it left out.

    Args:
        model: Anyone's model, on any device. It is left as it is.
        task: The task that it was trained on, with the same split.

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
        given = _with_one_label_each(twin, as_task(task))
        unseen = _is_unseen(given)
        if unseen.any() and not unseen.all():
            given = replace(given, test=Examples(*(each[unseen] for each in given.test)))
        found = _examined(twin, given)
    if not unseen.any():
        found.left_out.append("Every test input is in the training set too, so none is held out.")
    elif not unseen.all():
        found.left_out.append(
            f"{int((~unseen).sum()):,} test examples are left out, since the training set has "
            "their inputs too."
        )
    return found


def _is_unseen(task: Task) -> Tensor:
    """For each test example, whether its input is missing from the training set."""
    train, test = (
        each.inputs.detach().reshape(len(each.inputs), -1).cpu().contiguous().view(torch.uint8)
        for each in (task.train, task.test)
    )
    seen = set(map(bytes, train.numpy()))
    return torch.tensor([bytes(row) not in seen for row in test.numpy()], dtype=torch.bool)


def _examined(model: nn.Module, task: Task) -> Diagnosis:
    position = measures.position_for(model, task)
    train, test = (
        measures.evaluate(model, *each, position=position) for each in (task.train, task.test)
    )
    chance = _chance(torch.cat([task.train.labels, task.test.labels]), "accuracy" in test.columns())
    unmirrored = _unmirrored_accuracy(model, task, position)
    verdict = _verdict(train, test, chance, unmirrored, task.test.labels.numel())
    found = Diagnosis(verdict, train, test, chance, task.basis, unmirrored)
    if not np.isfinite(test.loss):
        return replace(found, basis=None)
    if task.test.labels.numel() == len(task.test.labels) or "accuracy" not in test.columns():
        found.answer = measures.answer_shares(model, task)
    tables = find_tables(model, task, position)
    found.tables = [each.table for each in tables]
    if task.basis is None:
        found.left_out.append(
            f"Components, ablations and neurons are left out. {task.why_no_basis}"
        )
        return found

    if task.basis == "coordinates":
        found.key_components = measures.key_components(model, task)
    else:
        held_out = measures.logit_similarity(model, task)
        found.similarity, found.key_components = (
            held_out.similarity,
            measures.key_among(model, task, held_out),
        )
        _cluster_neurons(model, task, found)
    if verdict in ("memorizes", "does not fit"):
        found.key_components, found.forming = [], found.key_components
    if not tables:
        found.left_out.append(
            "Ablations are left out: no weight has one row for each token or input."
        )
        return found
    _weigh_tables(model, tables, task.basis, found)
    if found.key_components and "accuracy" in test.columns():
        found.kept, found.dropped = _ablations(model, task, position, tables, found.key_components)
    return found


def _with_one_label_each(model: nn.Module, task: Task) -> Task:
    """One-hot labels become classes, and labels for every position those of the one that counts."""
    labels = task.train.labels
    is_matrix = labels.is_floating_point() and labels.ndim == 2 and labels.shape[1] > 1
    if is_matrix and ((labels == 0) | (labels == 1)).all() and (labels.sum(1) == 1).all():
        pairs = [(inputs, hot.argmax(1)) for inputs, hot in (task.train, task.test)]
        return Task(pairs[0], pairs[1], position=task.position)
    if task.train.labels.ndim != 2 or task.train.labels.is_floating_point():
        return task
    train, test = (measures.aligned_labels(model, *each) for each in (task.train, task.test))
    counted = (train >= 0).any(0).nonzero()[:, 0]
    # A language model's loss may cover the operands too, but its answer comes last.
    is_language_model = train is not task.train.labels
    if len(counted) != 1 and not is_language_model:
        return task
    at = int(counted[-1])
    return Task((task.train.inputs, train[:, at]), (task.test.inputs, test[:, at]), position=at)


def _chance(labels: Tensor, has_classes: bool) -> float:
    if not has_classes:
        return float64(labels).var(0, correction=0).mean().item()
    counts = labels[labels != -100].unique(return_counts=True)[1]
    return float(counts.max() / counts.sum())


def _unmirrored_accuracy(model: nn.Module, task: Task, position: int | None) -> float | None:
    examples = None if task.layout is None else task.unmirrored_test
    if examples is None or len(examples.labels) < 20:
        return None
    return measures.accuracy_of(
        model, examples.inputs[:_SAMPLE], examples.labels[:_SAMPLE], position
    )


def _verdict(
    train: measures.Evaluation,
    test: measures.Evaluation,
    chance: float,
    unmirrored: float | None,
    count: int,
) -> Verdict:
    def gain(score: measures.Evaluation) -> float:
        """0 at chance, and 1 when perfect."""
        if "accuracy" not in score.columns():
            return 1 - score.loss / max(chance, 1e-30)
        return (score.accuracy - chance) / max(1 - chance, 1e-9)

    if gain(test) >= 0.9:
        return "generalizes"
    luck = (
        3 * (chance / max(1 - chance, 1e-9) / count) ** 0.5 if "accuracy" in test.columns() else 0
    )
    is_beyond_mirrors = unmirrored is None or unmirrored - chance >= 0.1 * (1 - chance)
    if gain(test) >= max(0.1, luck) and gain(train) >= 0.1 and is_beyond_mirrors:
        return "generalizes in part"
    return "memorizes" if gain(train) >= 0.8 else "does not fit"


def _weigh_tables(model: nn.Module, tables: list[Found], basis: Basis, found: Diagnosis) -> None:
    matrices = [(each.table.read(model), each.bases[0]) for each in tables]
    power = torch.stack([own.varying_power(matrix) for matrix, own in matrices]).sum(0).cpu()
    found.power = np.zeros(len(basis.dimensions))
    found.power[basis.components] = power / power.sum()
    # The chance level depends only on the shape.
    chance = measures.concentration(torch.cat([m for m, _ in matrices], 1), basis=basis).chance
    found.concentration = measures.Concentration(measures.unevenness(power, basis).item(), chance)


def _ablations(
    model: nn.Module, task: Task, position: int | None, tables: list[Found], keys: list[int]
) -> tuple[Ablation, Ablation]:
    sample = torch.randperm(len(task.test.labels), generator=randomness.generator(0))[:_SAMPLE]
    examples = Examples(*(each[sample] for each in task.test))
    spans = [_span(each.bases, keys) for each in tables]

    def rebuilt(
        matrix: Tensor, basis: Basis, span: Tensor, draw: int | None, is_kept: bool
    ) -> Tensor:
        rows, span = matrix.float(), span.to(matrix.device)
        part = span @ (span.T @ rows)
        if draw is not None:
            used = np.flatnonzero(basis.power(span).cpu().numpy() > 0.5).tolist()
            part = basis.control(rows, span.shape[1], draw, avoid=used)
        return part + measures.keep_frequencies(rows, [], basis=basis) if is_kept else rows - part

    def accuracy(draw: int | None, is_kept: bool) -> float:
        with ExitStack() as patches:
            for (table, bases), span in zip(tables, spans, strict=True):
                edit = partial(rebuilt, basis=bases[0], span=span, draw=draw, is_kept=is_kept)
                patches.enter_context(table.patched(model, edit))
            return measures.accuracy_of(model, *examples, position)

    def against_controls(is_kept: bool) -> Ablation:
        controls = [accuracy(draw, is_kept) for draw in range(measures.DRAWS)]
        return Ablation(accuracy(None, is_kept), float(np.mean(controls)), float(np.std(controls)))

    return against_controls(True), against_controls(False)


def _span(bases: list[Basis], components: list[int]) -> Tensor:
    """Orthonormal columns for the components in every role that one table plays."""
    identity = torch.eye(bases[0].size, dtype=torch.float32)
    values, vectors = torch.linalg.eigh(sum(basis.project(identity, components) for basis in bases))
    span: Tensor = vectors[:, values > 1e-3]
    return span


def _cluster_neurons(model: nn.Module, task: Task, found: Diagnosis) -> None:
    layers = {
        site: measures.neuron_components(model, task, site) for site in _neuron_sites(model, task)
    }
    if not layers:
        found.left_out.append(
            "Neurons are left out: no module shows them. Make the activation a module."
        )
        return
    found.neuron_site = max(layers, key=lambda site: layers[site].clustered)
    found.neurons = layers[found.neuron_site]


def _neuron_sites(model: nn.Module, task: Task) -> list[Activations]:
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
