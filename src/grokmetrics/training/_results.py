"""What a sweep returns, and how it keeps each run on disk."""

import hashlib
import json
import platform
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self, overload

import numpy as np
import torch

from grokmetrics._support import checks
from grokmetrics._support.files import PathLike, replacing
from grokmetrics._version import __version__
from grokmetrics.analysis import grokking_times
from grokmetrics.history import History

FORMAT = 1


@dataclass(frozen=True)
class Run:
    """One finished run: its `settings`, its `history`, and the `versions` that it ran on."""

    settings: Mapping[str, Any]
    history: History
    versions: Mapping[str, str] = field(default_factory=dict, repr=False)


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
        runs = [read_run(path)[0] for path in run_files(Path(directory))]
        if not runs:
            raise ValueError(f"directory {str(directory)!r} holds no run-*.json. Pass a sweep's.")
        return cls(sorted(runs, key=lambda run: [_order(*item) for item in run.settings.items()]))

    @property
    def histories(self) -> list[History]:
        """Each run's history."""
        return [run.history for run in self]

    def where(self, **settings: Any) -> "SweepResults":
        """The runs whose settings have these values."""
        known = dict.fromkeys(name for run in (*self, *self.failures) for name in run.settings)
        for name in settings if known else ():
            checks.one_of("A setting's name", name, known)
        wanted = {name: _comparable(value) for name, value in settings.items()}

        def matches(run: Run | Failure) -> bool:
            return all(_comparable(run.settings.get(n)) == value for n, value in wanted.items())

        return SweepResults(filter(matches, self), filter(matches, self.failures))

    def table(self) -> list[dict[str, Any]]:
        """A row for each run, ready for `pandas.DataFrame`: settings, times and last values."""
        rows = []
        for run in self:
            history = run.history
            row: dict[str, Any] = {"step": int(history.steps[-1])} if history else {}
            if "train_accuracy" in history and "test_accuracy" in history:
                times = grokking_times(history)
                row |= {
                    name: getattr(times, name) for name in ("memorized", "generalized", "delay")
                }
            last = {name: history.series(name)[1][-1] for name in history.columns}
            row |= {name: float(value) for name, value in last.items() if value.ndim == 0}
            results = {f"final_{n}" if n in run.settings else n: v for n, v in row.items()}
            rows.append({**run.settings, **results})
        return rows

    @overload
    def __getitem__(self, index: int) -> Run: ...
    @overload
    def __getitem__(self, index: slice) -> "SweepResults": ...
    def __getitem__(self, index: int | slice) -> "Run | SweepResults":
        return SweepResults(self._runs[index]) if isinstance(index, slice) else self._runs[index]

    def __len__(self) -> int:
        return len(self._runs)

    def __repr__(self) -> str:
        lines = [f"SweepResults: {len(self)} finished, {len(self.failures)} failed"]
        lines += [f"  {dict(run.settings)}: {len(run.history)} rows" for run in self._runs[:20]]
        lines += ["  ..."] * (len(self) > 20)
        return "\n".join(lines + [f"  {dict(each.settings)}: failed" for each in self.failures])


def versions() -> dict[str, str]:
    return {
        "grokmetrics": __version__,
        "torch": str(torch.__version__),
        "numpy": np.__version__,
        "python": platform.python_version(),
    }


def run_files(directory: Path) -> list[Path]:
    return sorted(directory.glob("run-*.json"))


def run_file(directory: Path, settings: Mapping[str, Any]) -> Path:
    text = json.dumps(_comparable(settings), sort_keys=True, default=_unsupported)
    return directory / f"run-{hashlib.sha256(text.encode()).hexdigest()[:16]}.json"


def write_run(path: Path, run: Run, function: str) -> None:
    record = {
        "format": FORMAT,
        "function": function,
        "settings": _comparable(run.settings),
        "versions": run.versions,
        "rows": list(run.history),
    }
    with replacing(path) as file:
        file.write(json.dumps(record).encode())


def read_run(path: Path) -> tuple[Run, str]:
    """The run, and the fingerprint of the function that made it."""
    try:
        record = json.loads(path.read_bytes())
        if record["format"] == FORMAT:
            run = Run(dict(record["settings"]), History(record["rows"]), record["versions"])
            return run, record["function"]
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged ({error}). Delete it to run it again.") from None
    raise ValueError(f"{path} has format {record['format']}. Upgrade grokmetrics to read it.")


def _comparable(value: Any) -> Any:
    """A setting as it comes back from JSON."""
    if isinstance(value, Mapping):
        return {name: _comparable(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_comparable(each) for each in value]
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _unsupported(value: Any) -> Any:
    raise TypeError(
        f"A setting is {value!r:.80}, which cannot be stored. Use numbers, text, None, lists and "
        "dicts, and build other objects inside the run."
    )


def _order(name: str, value: Any) -> tuple[str, float, str]:
    return (name, value, "") if isinstance(value, int | float) else (name, np.inf, str(value))
