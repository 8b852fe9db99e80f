"""Running a function over settings."""

import inspect
import itertools
import warnings
from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

lazy from tqdm.auto import tqdm

from grokmetrics._support import checks
from grokmetrics._support.files import PathLike
from grokmetrics.history import History
from grokmetrics.identity import Description
from grokmetrics.sweeps._folder import Folder
from grokmetrics.sweeps._job import Job, StaleWorkerError, failure, forgetting_imports
from grokmetrics.sweeps._results import Failure, SweepResults
from grokmetrics.sweeps._sending import Parcel
from grokmetrics.sweeps._settings import check_storable, key_of
from grokmetrics.sweeps._workers import InThisProcess, Workers


def grid(**values: Iterable[Any]) -> list[dict[str, Any]]:
    """Every combination of the values, as settings for `sweep`. Grids join with `+`.

    Examples:
        >>> grid(decay=[0, 1], seed=[7])
        [{'decay': 0, 'seed': 7}, {'decay': 1, 'seed': 7}]
    """
    for name, options in values.items():
        if isinstance(options, str) or not isinstance(options, Iterable):
            raise TypeError(f"{name} is {options!r}. Pass a list of values: [{options!r}].")
    return [dict(zip(values, each, strict=True)) for each in itertools.product(*values.values())]


def sweep(
    run: Callable[..., History | SweepResults],
    settings: Iterable[Mapping[str, Any]],
    *,
    directory: PathLike | None = None,
    executor: Executor | None = None,
    workers: int | None = None,
    version: str | None = None,
    progress: bool = True,
) -> SweepResults:
    """Calls `run(**setting)` for each setting, by default in one process for each core.

    A run that fails costs no other: it is named in a warning, and kept in `.failures`. In a
    worker process the global random generators start from a hash of the setting, so results do
    not depend on the number of workers. Workers get your modules' variables and torch's
    settings as they are now. Runs in threads of one process take turns.

    Args:
        run: Returns a `History`, or the results of `branch`, which each become a run with the
            further setting "change". It may be defined in a notebook.
        settings: Keyword arguments for each run; see `grid`.
        directory: Where each run is saved as it finishes, so that a rerun does only what is
            missing. A folder that holds another function's results is refused.
        executor: Any `concurrent.futures` executor, such as a dask client's.
        workers: The number of single-threaded processes, without an `executor`.
        version: Your own name for the function's behavior, in place of its description.
        progress: Show a bar.

    Raises:
        ValueError: If the folder is another function's, or if a worker would import other code
            than this process holds. The message says what differs.

    Examples:
        >>> from concurrent.futures import ThreadPoolExecutor
        >>> def run(decay):
        ...     return History([{"step": 1, "weight_norm": 9 - decay}])
        >>> with ThreadPoolExecutor() as threads:
        ...     results = sweep(run, grid(decay=[0, 1]), executor=threads, progress=False)
        >>> results.where(decay=1)[0].history["weight_norm"]
        array([8.])
    """
    wanted = _checked_settings(run, settings)
    if workers is not None:
        if executor is not None:
            raise ValueError(f"workers is {workers} and an executor is given. Pass only one.")
        checks.integer("workers", workers, 1)
    with forgetting_imports():
        folder, description = None, None
        if directory is not None:
            for setting in wanted:
                check_storable(setting)
            description = Description({"the function": run})
            folder = Folder(Path(directory), description, version)
        if isinstance(executor, ThreadPoolExecutor | InThisProcess):  # nothing is sent
            job = Job(run, None)
        else:
            job = Job(run, description or Description({"run": run, "settings": wanted}))
    keys = [key_of(setting) for setting in wanted]
    distinct = dict(zip(reversed(keys), reversed(wanted), strict=True))
    stored = folder.finished(distinct) if folder else {}
    outcomes = {key: SweepResults(runs) for key, runs in stored.items()}
    missing = {key: distinct[key] for key in keys if key not in outcomes}

    bar = tqdm(total=len(distinct), initial=len(outcomes), unit="run", disable=not progress)
    with bar, closing(_executed(job, missing, executor, workers)) as finishing:
        for key, outcome in finishing:
            if folder and outcome:
                folder.save(missing[key], outcome, is_whole=not outcome.failures)
            outcomes[key] = outcome
            bar.update()
    return _results([(setting, outcomes[key]) for key, setting in zip(keys, wanted, strict=True)])


def _executed(
    job: Job, settings: dict[str, dict[str, Any]], executor: Executor | None, workers: int | None
) -> Generator[tuple[str, SweepResults]]:
    """Each outcome as it comes. Closing this cancels the rest."""
    if isinstance(executor, InThisProcess):
        yield from ((key, job(key, Parcel(setting))) for key, setting in settings.items())
        return
    with ExitStack() as stack:
        if executor is None:
            executor = stack.enter_context(closing(Workers(workers)))
        futures = {}
        for key, setting in settings.items():
            futures[future := executor.submit(job, key, Parcel(setting))] = key
            stack.callback(future.cancel)
        for future in as_completed(futures):
            try:
                outcome = future.result()
            except StaleWorkerError as error:
                raise ValueError(*error.args) from None
            except Exception:  # the worker died
                outcome = failure()
            yield futures[future], outcome


def _results(outcomes: list[tuple[dict[str, Any], SweepResults]]) -> SweepResults:
    runs, failures = [], []
    for setting, outcome in outcomes:
        runs += [replace(run, settings={**setting, **run.settings}) for run in outcome]
        failures += [Failure({**setting, **own}, error) for own, error in outcome.failures]
    if failures:
        count = len(runs) + len(failures)
        lines = "".join(f"\n  {each.settings}: {_last_line(each.error)}" for each in failures)
        warnings.warn(f"{len(failures)} of {count} runs failed:{lines}", stacklevel=3)
    return SweepResults(runs, failures)


def _checked_settings(run: Callable[..., object], settings: Iterable[Any]) -> list[dict[str, Any]]:
    signature, wanted = inspect.signature(run), list(settings)
    for setting in wanted:
        if not isinstance(setting, Mapping):
            raise TypeError(f"settings holds {setting!r}. Pass a list of dicts, as grid returns.")
        try:
            signature.bind(**setting)
        except TypeError as error:
            raise TypeError(f"run cannot take the setting {setting}: {error}.") from None
    return [dict(setting) for setting in wanted]


def _last_line(error: str) -> str:
    return error.strip().splitlines()[-1]
