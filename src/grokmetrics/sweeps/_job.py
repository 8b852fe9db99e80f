"""One run, wherever it executes, as a direct call in the sweep's own process would go."""

import contextlib
import importlib
import os
import pickle
import platform
import sys
import threading
import traceback
from collections.abc import Callable, Iterator

import numpy as np
import torch

from grokmetrics._support import randomness
from grokmetrics._version import __version__
from grokmetrics.history import History, Run
from grokmetrics.identity import Description, digest, is_users, set_torch_settings, torch_settings
from grokmetrics.sweeps._results import Failure, SweepResults
from grokmetrics.sweeps._sending import Parcel
from grokmetrics.training import in_sweep

# Threads share the random generators, so runs take turns. A sweep inside a run has its own lock.
_TURNS = {False: threading.Lock(), True: threading.Lock()}
# Code is compared once in each worker, since runs may go on to change a class's attributes.
_SEEN_ALIKE: set[tuple[str, str, str]] = set()


class StaleWorkerError(ValueError):
    """A worker would not run what the sweep's own process would."""


class Job:
    """The function, with the state of this process that a fresh one would lack."""

    def __init__(self, function: Callable[..., object], description: Description | None) -> None:
        self._function, self._home, self._is_nested = Parcel(function), _process(), in_sweep.get()
        self._torch = torch_settings()
        # What a script or notebook defines travels with the function. Modules are imported anew.
        self._variables = {
            (module, name): (digest(value), Parcel(value))
            for (module, name), value in (description.variables if description else {}).items()
            if module != "__main__" and getattr(sys.modules.get(module), name, self) is value
        }

    def __call__(self, key: str, setting: Parcel) -> SweepResults:
        """The outcome, whose settings say only which branch each run is."""
        with _TURNS[self._is_nested]:
            is_away = _process() != self._home  # the user's own process is theirs to seed
            if is_away:
                self._set_up_worker()
            token = in_sweep.set(True)
            try:
                function, arguments = self._function.open(), setting.open()
                if is_away:
                    randomness.seed_all(int(key[:8], 16))
                return _as_results(function(**arguments), arguments)
            except Exception, SystemExit:  # as text, since not every exception survives pickling
                return failure()
            finally:
                in_sweep.reset(token)

    def _set_up_worker(self) -> None:
        stale = []
        for (module_name, name), (wanted, parcel) in self._variables.items():
            try:
                module = importlib.import_module(module_name)
            except ImportError:
                continue  # so it was sent whole, or the run will fail and say why
            if digest(getattr(module, name, None)) == wanted:
                _SEEN_ALIKE.add((module_name, name, wanted))
                continue
            # Data is sent. Code is pickled by its name, and so comes back as the worker has it.
            sent = own = getattr(module, name, None)
            with contextlib.suppress(pickle.PicklingError):  # a lock, say, which a worker has too
                sent = parcel.open()
            if sent is own and (module_name, name, wanted) not in _SEEN_ALIKE:
                stale.append(f"{module_name}.{name}")
            setattr(module, name, sent)
        if stale:
            raise StaleWorkerError(
                f"A worker imports another {', '.join(stale)} than this process holds: the file "
                "or the object has changed since it was imported. Restart Python, or make the "
                "change inside the run."
            )
        set_torch_settings(self._torch)


def failure() -> SweepResults:
    """Of the exception that is being handled."""
    return SweepResults([], [Failure({}, traceback.format_exc())])


def _as_results(returned: object, arguments: dict[str, object]) -> SweepResults:
    if isinstance(returned, History):
        return SweepResults([Run({}, returned, _versions())])
    if not isinstance(returned, SweepResults):
        found = type(returned).__name__
        raise TypeError(f"run returned a {found}. Return a History, or what branch returns.")
    for name in {name for run in returned for name in run.settings} & arguments.keys():
        raise ValueError(f'run returned branches whose setting "{name}" it has too. Rename yours.')
    return returned


@contextlib.contextmanager
def forgetting_imports() -> Iterator[None]:
    """Describing a function imports what its body would. A later sweep must read the files anew."""
    before = set(sys.modules)
    try:
        yield
    finally:
        for name in [n for n in set(sys.modules) - before if is_users(sys.modules[n])]:
            parent, _, child = name.rpartition(".")
            if parent in before:
                vars(sys.modules[parent]).pop(child, None)
            del sys.modules[name]


def _process() -> tuple[str, int]:
    return platform.node(), os.getpid()


def _versions() -> dict[str, str]:
    return {
        "grokmetrics": __version__,
        "torch": str(torch.__version__),
        "numpy": np.__version__,
        "python": platform.python_version(),
    }
