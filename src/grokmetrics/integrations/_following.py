"""What both framework callbacks do: name the framework's metrics, and record them."""

from collections.abc import Mapping
from typing import Any

from grokmetrics.history import Ending, standard_names
from grokmetrics.tracking import Tracker


class Follower:
    def __init__(
        self, tracker: Tracker, columns: Mapping[str, str], *, bare_is_train: bool
    ) -> None:
        self.tracker, self.columns, self._bare_is_train = tracker, dict(columns), bare_is_train
        self._known: set[str] = set()

    def record(self, step: int, metrics: Mapping[str, Any]) -> dict[str, float]:
        """Returns the tracker's own numbers for the framework's logger: none if it is not due."""
        tracker, is_due = self.tracker, self.tracker.is_due(step)
        tracker.record(step, **self._named(metrics))
        if not is_due:
            return {}
        self._keep_names(metrics)
        row = tracker.history.row(-1)
        return {n: v for n, v in row.items() if tracker.provides(n) and not isinstance(v, list)}

    def add(self, step: int, metrics: Mapping[str, Any]) -> None:
        self.tracker.add(step, **self._named(metrics))
        self._keep_names(metrics)

    def end(self, advised: Ending | None, step: int, budget: int | None) -> None:
        """Short of its budget and unadvised, a run was stopped by something else."""
        is_spent = budget is not None and step >= budget
        own = Ending("budget spent" if is_spent else "interrupted", budget or step)
        self.tracker.end(*advised or own)

    def _named(self, metrics: Mapping[str, Any]) -> dict[str, Any]:
        """By their standard names, less those that a measure gives: one column, one quantity."""
        if new := [name for name in metrics if name not in self._known]:
            self._known.update(new)
            for own, standard in standard_names(new, bare_is_train=self._bare_is_train).items():
                # The first metric to take a name keeps it, so that no curve changes its source.
                if own not in self.columns and standard not in self.columns.values():
                    self.columns[own] = standard
        named = {}
        for name, value in metrics.items():
            is_taken = name not in self.columns and name in self.columns.values()
            named[f"{name} (logged)" if is_taken else self.columns.get(name, name)] = value
        return {n: v for n, v in named.items() if n != "step" and not self.tracker.provides(n)}

    def _keep_names(self, metrics: Mapping[str, Any]) -> None:
        history = self.tracker.history
        for name in metrics.keys() & self.columns.keys():
            if name != self.columns[name] and not self.tracker.provides(self.columns[name]):
                history.alias(name, self.columns[name])
