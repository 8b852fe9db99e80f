"""Many runs, in parallel, each done once."""

import inspect
import itertools
import os
import platform
import traceback
import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor, as_completed
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from grokmetrics._support import checks, randomness
from grokmetrics._support.files import PathLike
from grokmetrics.history import History
from grokmetrics.training import _results
from grokmetrics.training._fingerprint import fingerprint
from grokmetrics.training._results import Failure, Run, SweepResults
from grokmetrics.training._train import in_sweep
from grokmetrics.training._workers import Workers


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
    run: Callable[..., History],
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
    not depend on the number of workers.

    Args:
        run: Returns a `History`. It may be defined in a notebook.
        settings: Keyword arguments for each run; see `grid`.
        directory: Where each run is saved as it finishes, so that a rerun does only what is
            missing. A folder that holds another function's results is refused.
        executor: Any `concurrent.futures` executor, such as a dask client's.
        workers: The number of single-threaded processes, without an `executor`.
        version: Your own name for the function's behaviour, in place of its fingerprint.
        progress: Show a bar.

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
    outcomes: dict[int, Run | Failure] = {}
    paths: list[Path] = []
    if directory is not None:
        function = fingerprint(run) if version is None else version
        paths = [_results.run_file(Path(directory), setting) for setting in wanted]
        Path(directory).mkdir(parents=True, exist_ok=True)
        stored = _stored_runs(Path(directory), paths, function)
        for index, path in enumerate(paths):
            if path in stored:
                outcomes[index] = Run(wanted[index], stored[path].history, stored[path].versions)

    from tqdm.auto import tqdm

    with ExitStack() as stack:
        bar = stack.enter_context(
            tqdm(total=len(wanted), initial=len(outcomes), unit="run", disable=not progress)
        )
        if executor is None:
            executor = Workers(workers)
            stack.callback(executor.close)
        futures = {}
        for index, setting in enumerate(wanted):
            if index not in outcomes:
                future = executor.submit(_execute, run, setting, _process())
                futures[future] = index
                stack.callback(future.cancel)
        for future in as_completed(futures):
            index = futures[future]
            try:
                outcome = future.result()
            except Exception:  # the worker died, or the job could not be sent
                outcome = Failure(wanted[index], traceback.format_exc())
            if paths and isinstance(outcome, Run):
                _results.write_run(paths[index], outcome, function)
            outcomes[index] = outcome
            bar.update()

    ordered = [outcomes[index] for index in range(len(wanted))]
    failures = [outcome for outcome in ordered if isinstance(outcome, Failure)]
    if failures:
        lines = "".join(f"\n  {each.settings}: {_last_line(each.error)}" for each in failures)
        warnings.warn(f"{len(failures)} of {len(wanted)} runs failed:{lines}", stacklevel=2)
    return SweepResults((outcome for outcome in ordered if isinstance(outcome, Run)), failures)


def _checked_settings(run: Callable[..., History], settings: Iterable[Any]) -> list[dict[str, Any]]:
    signature, wanted = inspect.signature(run), list(settings)
    for setting in wanted:
        if not isinstance(setting, Mapping):
            raise TypeError(f"settings holds {setting!r}. Pass a list of dicts, as grid returns.")
        try:
            signature.bind(**setting)
        except TypeError as error:
            raise TypeError(f"run cannot take the setting {setting}: {error}.") from None
    return [dict(setting) for setting in wanted]


def _stored_runs(directory: Path, paths: list[Path], function: str) -> dict[Path, Run]:
    present = _results.run_files(directory)
    stored = {}
    # One other file is read too, so that a folder never comes to mix two functions.
    for path in {*present[:1], *set(paths).intersection(present)}:
        stored[path], made_by = _results.read_run(path)
        if made_by != function:
            raise ValueError(
                f"directory {str(directory)!r} holds results of another function, or of this one "
                "before a change to it or to what it uses. Choose a new directory or, if the "
                f"change cannot affect results, pass version={made_by!r}."
            )
    return stored


def _execute(
    run: Callable[..., History], setting: dict[str, Any], parent: tuple[str, int]
) -> Run | Failure:
    if _process() != parent:  # the user's own process is theirs to seed
        randomness.seed_all(int(fingerprint(sorted(setting.items()))[:8], 16))
    token = in_sweep.set(True)
    try:
        history = run(**setting)
        if not isinstance(history, History):
            raise TypeError(f"run returned a {type(history).__name__}. Return a History.")
        return Run(setting, history, _results.versions())
    except (Exception, SystemExit):  # as text, since not every exception survives pickling
        return Failure(setting, traceback.format_exc())
    finally:
        in_sweep.reset(token)


def _process() -> tuple[str, int]:
    return platform.node(), os.getpid()


def _last_line(error: str) -> str:
    return error.strip().splitlines()[-1]
