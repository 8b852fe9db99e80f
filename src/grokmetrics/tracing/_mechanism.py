"""What is followed inside a model: its tables, its logits or its layers."""

from typing import Any

from torch import Tensor, nn

from grokmetrics.diagnosis.internal import joined, power_shares, probed_sites
from grokmetrics.measures import key_components, pair_logits
from grokmetrics.measures.internal import (
    Found,
    Layers,
    Split,
    as_pairs,
    find_tables,
    probes,
    similarities,
    strict_subset,
)
from grokmetrics.tasks import Examples, Task
from grokmetrics.tasks.internal import Readout


class Mechanism:
    """Where to look, as the model's present weights show it. `measure` then reads any others.

    Attributes:
        width: That of the tables side by side, or 0 without any.
    """

    def __init__(self, model: nn.Module, task: Task, *, has_generalized: bool) -> None:
        self._model, self._task = model, task
        self.keys: list[int] = []
        self.left_out: list[str] = []
        self._tables: list[Found] = []
        self._sites, self.width = [], 0
        if task.basis is None:
            self.left_out.append(f"Components are left out. {task.why_no_basis}")
        else:
            self._tables, why_none = find_tables(Readout(model, task.objective), task)
            if self._tables:
                self.width = joined(model, self._tables, task.basis).shape[1]
            else:
                self.left_out.append(f"The table is left out: {why_none}.")
            self.keys = key_components(model, task) if has_generalized else []
        objective = task.objective
        has_one_label = (
            objective.is_regression or objective.classes(task.test.labels)[0].numel() == 1
        )
        if task.has_group:
            self._pairs = as_pairs(task)
            self._strict = strict_subset(self._pairs)
        elif has_one_label:
            self._sites = probed_sites(model, task, Layers(model, task))
            # Any network that treats a and b alike gives a mirrored pair away.
            kept = slice(None) if task.layout is None else strict_subset(task)
            self._probed = Examples(task.test.inputs[kept], task.test.labels[kept])
        self.layers = [str(site) for site in self._sites]

    def measure(self) -> dict[str, Any]:
        model, task, row = self._model, self._task, dict[str, Any]()
        if task.basis is not None and self._tables:
            row["table_share"] = power_shares(joined(model, self._tables, task.basis), task.basis)
        if self._sites:
            scores = probes(model, self._sites, task.train, self._probed)
            row["probe_score"] = [each.accuracy for each in scores]
            row["probe_control"] = max(scores[0].control, scores[0].chance)
        return row | (self._of_logits(pair_logits(model, task)) if task.has_group else {})

    def _of_logits(self, logits: Tensor) -> dict[str, Any]:
        pairs = self._pairs
        (found,) = similarities(_Lookup(logits), pairs, self._strict[None])
        row: dict[str, Any] = {"similarity": found.similarity, "similarity_error": found.error}
        if self.keys and pairs.basis is not None:
            test, train = (Split(logits, x, y, pairs.basis) for x, y in (pairs.test, pairs.train))
            row["restricted"] = test.controlled(test.restricted, self.keys)
            row["excluded"] = train.controlled(train.excluded, self.keys)
        return row


class _Lookup(nn.Module):
    """A model whose logits on all pairs are known, so that it need not run again."""

    def __init__(self, logits: Tensor) -> None:
        super().__init__()
        self.logits = logits.cpu()

    def forward(self, pairs: Tensor) -> Tensor:
        return self.logits[pairs.cpu().unbind(1)]
