"""Which components the network uses, and whether they are sufficient and necessary."""

from bisect import bisect_left
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from grokmetrics import measures
from grokmetrics.bases import Basis
from grokmetrics.diagnosis._findings import Ablation, Diagnosis
from grokmetrics.diagnosis._verdict import NO_RULE, is_sufficient
from grokmetrics.history import Floats
from grokmetrics.measures.internal import (
    DRAWS,
    KEY_SHARE,
    Found,
    Knockouts,
    ranked_by_experiment,
    sampled,
    shown_components,
)
from grokmetrics.tasks import Task
from grokmetrics.tasks.internal import Readout

_EXAMPLES = 2048  # so that an accuracy's standard error is about 0.01 or less
_NOT_FROM_THE_TABLE = 0.02  # of the margin. A costlier one is a weak component in its own right


def table_findings(model: nn.Module, tables: list[Found], basis: Basis) -> dict[str, Any]:
    """How the tables' power is spread."""
    whole = joined(model, tables, basis)
    concentration = measures.concentration(whole, basis=basis)
    return {"power": power_shares(whole, basis), "concentration": concentration}


def joined(model: nn.Module, tables: list[Found], basis: Basis) -> Tensor:
    """The tables side by side, each in the first operand's order."""
    matrices = []
    for each in tables:
        matrix = each.table.read(model)
        matrices.append(matrix.clone())
        matrices[-1][basis.tokens] = matrix[each.bases[0].tokens]
    return torch.cat(matrices, 1)


def power_shares(matrix: Tensor, basis: Basis) -> Floats:
    """Each component's share of the power that varies, (components,)."""
    varying, shares = basis.varying_power(matrix).cpu(), np.zeros(len(basis.dimensions))
    shares[basis.components] = varying / varying.sum()
    return shares


def component_findings(
    readout: Readout, task: Task, basis: Basis, tables: list[Found], found: Diagnosis
) -> dict[str, Any]:
    shown, held_out = shown_components(readout, task)
    findings: dict[str, Any] = {"similarity": held_out and held_out.similarity}
    if found.verdict in NO_RULE:
        return findings | {"forming": shown}
    if not tables or readout.objective.is_regression:
        return findings | {"key_components": shown}

    knockouts, examples = Knockouts(readout, tables), sampled(task.test, _EXAMPLES)
    lost, ranking, keys = ranked_by_experiment(knockouts, task, basis, shown)

    def accuracy(components: list[int], is_kept: bool = True, control: int | None = None) -> float:
        return (
            knockouts.scores(examples, components, is_kept=is_kept, control=control)[1]
            .mean()
            .item()
        )

    def against_controls(is_kept: bool) -> Ablation:
        controls = [accuracy(keys, is_kept, draw) for draw in range(DRAWS)]
        return Ablation(accuracy(keys, is_kept), float(np.mean(controls)), float(np.std(controls)))

    intact = accuracy([], is_kept=False)

    def is_enough(count: int) -> bool:
        return is_sufficient(accuracy(ranking[:count]), intact, found.chance)

    # Among the key ones if they do, and otherwise in the tail. All of them together always do.
    low, high = (1, len(keys)) if keys and is_enough(len(keys)) else (len(keys) + 1, len(ranking))
    needed = ranking[: bisect_left(range(high), True, min(low, high), key=is_enough)]
    keys = keys or needed
    noticed = [each for each in ranking if lost[each] >= KEY_SHARE] + [
        each for each in shown if each not in needed and lost[each] < _NOT_FROM_THE_TABLE
    ]
    return findings | {
        "margin_lost": lost,
        "key_components": keys,
        "sufficient": needed,
        "sufficient_accuracy": accuracy(needed),
        "harmonics": [each for each in dict.fromkeys(noticed) if each in basis.harmonics(keys)],
        "kept": against_controls(is_kept=True),
        "dropped": against_controls(is_kept=False),
    }
