"""What a sweep returns."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self, overload

from grokmetrics._support import checks
from grokmetrics._support.files import PathLike
from grokmetrics.analysis import Criterion, grokking_times
from grokmetrics.history import History, Run
from grokmetrics.sweeps._folder import read_record, run_files
from grokmetrics.sweeps._settings import plain


class Failure(NamedTuple):
    """A run that raised or died: its `settings`, and the `error` with its traceback."""

    settings: Mapping[str, Any]
    error: str


class SweepResults(Sequence[Run]):
    """The finished runs, in the order of their settings.

    Attributes:
        failures: The runs that did not finish, each with `.settings` and `.error`.

    Examples:
        >>> runs = [Run({"seed": seed}, History([{"step": 9, "loss": seed}])) for seed in (0, 1)]
        >>> SweepResults(runs).where(seed=1).table()
        [{'seed': 1, 'step': 9, 'loss': 1.0}]
    """

    def __init__(self, runs: Iterable[Run], failures: Iterable[Failure] = ()) -> None:
        self._runs, self.failures = list(runs), list(failures)

    @classmethod
    def load(cls, directory: PathLike) -> Self:
        """Every run in a sweep's folder."""
        runs, functions = [], set()
        for record in map(read_record, run_files(Path(directory))):
            runs += [replace(r, settings=record["settings"] | r.settings) for r in record["runs"]]
            functions.add(record["function"])
        if len(functions) > 1:
            message = f"The runs in {str(directory)!r} were made by {len(functions)} functions."
            warnings.warn(message, stacklevel=2)
        if not runs:
            raise ValueError(f"directory {str(directory)!r} holds no run-*.json. Pass a sweep's.")
        return cls(sorted(runs, key=lambda run: [_order(*item) for item in run.settings.items()]))

    @property
    def histories(self) -> list[History]:
        """Each run's history."""
        return [run.history for run in self]

    def where(self, **settings: Any) -> SweepResults:
        """The runs whose settings have these values."""
        known = dict.fromkeys(name for run in (*self, *self.failures) for name in run.settings)
        for name in settings if known else ():
            checks.one_of("A setting's name", name, known)
        wanted = {name: plain(value) for name, value in settings.items()}

        def matches(run: Run | Failure) -> bool:
            return all(plain(run.settings.get(n)) == value for n, value in wanted.items())

        return SweepResults(filter(matches, self), filter(matches, self.failures))

    def table(self, criterion: Criterion | None = None) -> list[dict[str, Any]]:
        """A row for each run, ready for `pandas.DataFrame`: settings, times and last values."""
        rows, criterion = [], criterion or Criterion()
        for run in self:
            history = run.history
            row: dict[str, Any] = {"step": int(history.steps[-1])} if history else {}
            if criterion.curves(history)[1] is not None:
                times = grokking_times(history, criterion=criterion)
                row |= {
                    name: getattr(times, name) for name in ("memorized", "generalized", "delay")
                }
            last = {name: history.series(name)[1][-1] for name in history.standard_columns}
            row |= {name: float(value) for name, value in last.items() if value.ndim == 0}
            results = {f"final_{n}" if n in run.settings else n: v for n, v in row.items()}
            rows.append({**run.settings, **results})
        return rows

    @overload
    def __getitem__(self, index: int) -> Run: ...
    @overload
    def __getitem__(self, index: slice) -> SweepResults: ...
    def __getitem__(self, index: int | slice) -> Run | SweepResults:
        return SweepResults(self._runs[index]) if isinstance(index, slice) else self._runs[index]

    def __len__(self) -> int:
        return len(self._runs)

    def __repr__(self) -> str:
        lines = [f"SweepResults: {len(self)} finished, {len(self.failures)} failed"]
        lines += [f"  {dict(run.settings)}: {len(run.history)} rows" for run in self._runs[:20]]
        lines += ["  ..."] * (len(self) > 20)
        return "\n".join(lines + [f"  {dict(each.settings)}: failed" for each in self.failures])


def _order(name: str, value: Any) -> tuple[str, float, str]:
    return (name, value, "") if isinstance(value, int | float) else (name, math.inf, str(value))
