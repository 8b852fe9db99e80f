"""Saving a run so that it resumes bit for bit, and only as the same experiment."""

import logging
from collections.abc import Collection
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from grokmetrics._support import checks, randomness
from grokmetrics._support.files import PathLike, replacing
from grokmetrics._support.modules import unwrap
from grokmetrics._support.weights_file import read_checkpoint
from grokmetrics.analysis import Criterion
from grokmetrics.history import History
from grokmetrics.identity import differences, digest, refusal, without_text
from grokmetrics.training import _format_1
from grokmetrics.training._experiment import WEIGHTS, Experiment
from grokmetrics.training._loose_state import loose_state, set_loose_state
from grokmetrics.training._stopping import first_stop

FORMAT = 3  # 2 holds layers' text in the clear, and fewer kinds of loose state

_RANDOM = "random state"
_log = logging.getLogger("grokmetrics")


class Checkpoint:
    """Around a training loop. Without a path it does nothing.

    A file describes the experiment twice: as it `began`, which a script run again will match, and
    as it was `left`, which the same objects passed again will match.
    """

    def __init__(self, path: PathLike | None, every: int, experiment: Experiment) -> None:
        self._path, self._experiment = None if path is None else Path(path), experiment
        self._every = checks.integer("checkpoint_every", every, 1)
        self._began = {} if path is None else experiment.describe()
        # The generators when `train` was called, and when its first update was still to come.
        self._random_at_call = self._random_at_start = {} if path is None else _random_digests()
        self._file_lacks_left = False

    def restore(
        self, steps: int, stop_early: bool | Criterion, ignore: Collection[str]
    ) -> tuple[int, int]:
        """Loads the file, if there is one. Returns the steps done, and the step to end at."""
        if self._path is None or not self._path.exists():
            return 0, steps
        saved, subject = self._read(self._path), f"checkpoint {str(self._path)!r} is of another run"
        changes = self._changes(saved)
        _refuse_unless_ignored(subject, changes, [ignore] if isinstance(ignore, str) else [*ignore])
        stop = (
            first_stop(History(saved["tracker"]["rows"]), steps, stop_early) if stop_early else None
        )
        last = steps if stop is None else stop
        if saved["step"] > last:
            end = f"steps={steps}" if stop is None else f"step {stop}, where stop_early ends it"
            change = {"step": f"it is at step {saved['step']}, past {end}"}
            raise refusal(subject, change, "Choose another path.")
        self._load(saved)
        _log.warning("Resumed %s at step %d.", self._path, saved["step"])
        self._say_which_holds(changes)
        self._began, self._random_at_start = saved.get("began", self._began), _random_digests()
        self._file_lacks_left = True
        return saved["step"], last

    def save(self, step: int, *, is_last: bool) -> None:
        """Step 0 is saved too, so that a run killed early may take its own log over."""
        if self._path is None or not (is_last or step % self._every == 0):
            return
        # A generator is part of the experiment only once the run has drawn from it.
        for name, now in _random_digests().items():
            if now != self._random_at_start[name]:
                self._began.setdefault(name, self._random_at_call[name])
        drawn = {n: v for n, v in randomness.get_state().items() if _part_for(n) in self._began}
        experiment, model = self._experiment, unwrap(self._experiment.model)
        contents = {
            "grokmetrics_checkpoint": FORMAT,
            "step": step,
            "began": self._began,
            "tracker": experiment.tracker.state_dict(),
            "model": model.state_dict(),
            "loose": loose_state(model),
            "optimizer": experiment.optimizer.state_dict(),
        }
        if experiment.scheduler is not None:
            contents["scheduler"] = experiment.scheduler.state_dict()
        self._write(self._path, _plain(contents) | {"random": drawn}, is_last)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        if self._path is not None and self._file_lacks_left:
            self._write(self._path, self._read(self._path), is_last=True)

    def _write(self, path: Path, contents: dict[str, Any], is_last: bool) -> None:
        left = self._experiment.describe() if is_last else {}
        try:
            with replacing(path) as file:
                torch.save(contents | {"left": left}, file)
        except PermissionError as error:  # on Windows, another program has it open
            if not path.exists():
                raise
            _log.warning("Could not replace %s (%s). It holds an earlier step.", path, error)
        else:
            self._file_lacks_left = not is_last

    def _read(self, path: Path) -> dict[str, Any]:
        saved = read_checkpoint(path)
        if not isinstance(saved, dict) or saved.get("grokmetrics_checkpoint") not in (1, 2, FORMAT):
            raise ValueError(
                f"checkpoint {str(path)!r} exists, but this version of train did not write it. "
                "Choose another path."
            )
        for description in saved.keys() & {"began", "left"}:
            saved[description] = without_text(saved[description], self._experiment.own_words())
        return saved

    def _load(self, saved: dict[str, Any]) -> None:
        experiment, model = self._experiment, unwrap(self._experiment.model)
        # First, since it may refuse a log. The description has vouched for its measures.
        experiment.tracker.load_state_dict(saved["tracker"], strict=False)
        model.load_state_dict(saved["model"])
        set_loose_state(model, saved.get("loose", {}))
        live_groups = [dict(group) for group in experiment.optimizer.param_groups]
        experiment.optimizer.load_state_dict(saved["optimizer"])
        # A rate that is a tensor stays that tensor, on its device, where a CUDA graph reads it.
        for live, group in zip(live_groups, experiment.optimizer.param_groups, strict=True):
            for name, value in live.items():
                if isinstance(value, Tensor) and name in group:
                    group[name] = value.copy_(torch.as_tensor(group[name]))
        if experiment.scheduler is not None:
            experiment.scheduler.load_state_dict(saved["scheduler"])
        randomness.set_state(saved["random"])

    def _changes(self, saved: dict[str, Any]) -> dict[str, str]:
        now, left = self._began, saved.get("left", {})
        if saved["grokmetrics_checkpoint"] == 1:
            return _format_1.changes(saved, now, self._experiment)
        drawn = {name: v for name, v in self._random_at_call.items() if name in saved["began"]}
        changes = differences(saved["began"], now | drawn)
        if WEIGHTS in changes and left.get(WEIGHTS) == now[WEIGHTS]:
            return {name: text for name, text in changes.items() if left.get(name) != now.get(name)}
        return changes

    def _say_which_holds(self, ignored: dict[str, str]) -> None:
        """Loading replaces some parts, such as a rate, and leaves others, such as the code."""
        loaded = self._experiment.describe() if ignored else {}
        for name, change in ignored.items():
            is_replaced = name.startswith(_RANDOM) or loaded.get(name) != self._began.get(name)
            holds = "The checkpoint's" if is_replaced else "The new one"
            _log.warning("Ignored: %s. %s holds.", change, holds)


def _refuse_unless_ignored(subject: str, changes: dict[str, str], ignore: list[str]) -> None:
    names = {name: _RANDOM if name.startswith(_RANDOM) else name for name in changes}
    changes = {n: text for n, text in changes.items() if n not in ignore and names[n] not in ignore}
    if changes:
        seeds = "It began from other weights: another seed's, perhaps. " * (WEIGHTS in changes)
        way_out = (
            f"{seeds}Undo the change, or choose another path. To go on all the same, with the "
            f"stored weights and optimizer settings, pass ignore={[*ignore, *changes]}."
        )
        raise refusal(subject, changes, way_out)


def _part_for(generator: str) -> str:
    return f"{_RANDOM} of {generator}"


def _random_digests() -> dict[str, str]:
    return {_part_for(name): f"#{digest(state)}" for name, state in randomness.get_state().items()}


def _plain(value: Any) -> Any:
    """Turns NumPy scalars into Python's, so that a bare `weights_only` load opens the file."""
    if type(value) is dict:
        return {key: _plain(each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value
