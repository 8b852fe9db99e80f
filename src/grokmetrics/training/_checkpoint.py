"""Saving a run so that it resumes bit for bit, and only as the same experiment."""

import logging
from collections.abc import Collection
from pathlib import Path
from typing import Any, Self

import torch

from grokmetrics._support import checks, randomness
from grokmetrics._support.files import PathLike, replacing
from grokmetrics._support.modules import unwrap
from grokmetrics._support.weights_file import read_checkpoint
from grokmetrics.analysis import Criterion
from grokmetrics.history import History
from grokmetrics.identity import differences, digest, refusal
from grokmetrics.training import _format_1
from grokmetrics.training._experiment import WEIGHTS, Experiment
from grokmetrics.training._stopping import first_stop

FORMAT = 2

_RANDOM = "random state of "


class Checkpoint:
    """Around a training loop. Without a path it does nothing.

    A file describes the experiment twice: as it `began`, which a script run again will match, and
    as it was `left`, which the same objects passed again will match.
    """

    def __init__(self, path: PathLike | None, every: int, experiment: Experiment) -> None:
        self._path, self._experiment = None if path is None else Path(path), experiment
        self._every = checks.integer("checkpoint_every", every, 1)
        parts = {
            "tracker": experiment.tracker,  # first, since it may refuse a state
            "model": unwrap(experiment.model),
            "optimizer": experiment.optimizer,
            "scheduler": experiment.scheduler,
        }
        self._parts: dict[str, Any] = {name: p for name, p in parts.items() if p is not None}
        self._began = {} if path is None else experiment.describe()
        self._first_random = self._undrawn = {} if path is None else _random_digests()
        self._is_ours = self._is_left = False

    def restore(
        self, steps: int, stop_early: bool | Criterion, ignore: Collection[str]
    ) -> tuple[int, int]:
        """Loads the file, if there is one. Returns the steps done, and the step to end at."""
        if self._path is None or not self._path.exists():
            return 0, steps
        saved, subject = self._read(self._path), f"checkpoint {str(self._path)!r} is of another run"
        self._refuse_changes(saved, subject, (ignore,) if isinstance(ignore, str) else (*ignore,))
        stop = (
            first_stop(History(saved["tracker"]["rows"]), steps, stop_early) if stop_early else None
        )
        last = steps if stop is None else stop
        if saved["step"] > last:
            end = f"steps={steps}" if stop is None else f"step {stop}, where stop_early ends it"
            change = {"step": f"it is at step {saved['step']}, past {end}"}
            raise refusal(subject, change, "Choose another path.")
        for name, part in self._parts.items():
            part.load_state_dict(saved[name])
        _set_loose_state(self._parts["model"], saved.get("loose", {}))
        randomness.set_state(saved["random"])
        self._undrawn = _random_digests()
        self._began, self._is_ours = saved.get("began", self._began), True
        logging.getLogger("grokmetrics").warning(
            "Resumed %s at step %d.", self._path, saved["step"]
        )
        return saved["step"], last

    def save(self, step: int, *, is_last: bool) -> None:
        """Step 0 is saved too, so that a run killed early may take its own log over."""
        if self._path is None or not (is_last or step % self._every == 0):
            return
        # A generator is part of the experiment only once the run has drawn from it.
        for name, now in _random_digests().items():
            if now != self._undrawn[name]:
                self._began.setdefault(name, self._first_random[name])
        random = {n: v for n, v in randomness.get_state().items() if _RANDOM + n in self._began}
        state = {name: part.state_dict() for name, part in self._parts.items()}
        state["loose"] = _loose_state(self._parts["model"])
        header = {"grokmetrics_checkpoint": FORMAT, "step": step, "began": self._began}
        self._write(self._path, _plain(header | state) | {"random": random}, is_last)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        if self._path is not None and self._is_ours and not self._is_left:
            self._write(self._path, self._read(self._path), is_last=True)

    def _write(self, path: Path, contents: dict[str, Any], is_last: bool) -> None:
        left = self._experiment.describe() if is_last else {}
        with replacing(path) as file:
            torch.save(contents | {"left": left}, file)
        self._is_ours, self._is_left = True, is_last

    def _read(self, path: Path) -> dict[str, Any]:
        saved = read_checkpoint(path)
        if not isinstance(saved, dict) or saved.get("grokmetrics_checkpoint") not in (1, FORMAT):
            raise ValueError(
                f"checkpoint {str(path)!r} exists, but this version of train did not write it. "
                "Choose another path."
            )
        return saved

    def _refuse_changes(self, saved: dict[str, Any], subject: str, ignore: tuple[str, ...]) -> None:
        now, left = self._began, saved.get("left", {})
        if saved["grokmetrics_checkpoint"] == 1:
            changes = _format_1.changes(saved, now, self._experiment)
        else:
            drawn = {name: v for name, v in self._first_random.items() if name in saved["began"]}
            changes = differences(saved["began"], now | drawn)
        if WEIGHTS in changes and left.get(WEIGHTS) == now[WEIGHTS]:
            changes = {
                name: text for name, text in changes.items() if left.get(name) != now.get(name)
            }
        changes = {name: text for name, text in changes.items() if not name.startswith(ignore)}
        if changes:
            seeds = "It began from other weights: another seed's, perhaps. " * (WEIGHTS in changes)
            way_out = (
                f"{seeds}Undo the change, or choose another path. To go on with the stored run "
                f"all the same, pass ignore={[*ignore, *changes]}."
            )
            raise refusal(subject, changes, way_out)


def _loose_state(model: torch.nn.Module) -> dict[str, dict[str, Any]]:
    """What a state dict misses: each layer's plain numbers, such as a counter, and generators."""
    return {
        path: {
            name: value.get_state() if isinstance(value, torch.Generator) else value
            for name, value in vars(layer).items()
            if type(value) in (int, float) or isinstance(value, torch.Generator)
        }
        for path, layer in model.named_modules()
    }


def _set_loose_state(model: torch.nn.Module, state: dict[str, dict[str, Any]]) -> None:
    for path, layer in model.named_modules():
        for name, value in state.get(path, {}).items():
            if isinstance(value, torch.Tensor):
                getattr(layer, name).set_state(value)
            else:
                setattr(layer, name, value)


def _random_digests() -> dict[str, str]:
    return {_RANDOM + name: f"#{digest(state)}" for name, state in randomness.get_state().items()}


def _plain(value: Any) -> Any:
    """Turns NumPy scalars into Python's, so that a bare `weights_only` load opens the file."""
    if type(value) is dict:
        return {key: _plain(each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return value.item() if type(value).__module__ == "numpy" and value.ndim == 0 else value
