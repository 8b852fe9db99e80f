"""Saving a run so that it resumes bit for bit, and only under the same settings."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from grokmetrics._support import randomness
from grokmetrics._support.files import PathLike, replacing
from grokmetrics._support.modules import unwrap
from grokmetrics._support.weights_file import read_checkpoint
from grokmetrics.optim._wrapper import layers
from grokmetrics.tracking import Tracker
from grokmetrics.training._fingerprint import fingerprint

FORMAT = 1


class Checkpoint:
    def __init__(
        self,
        path: PathLike,
        model: nn.Module,
        optimizer: Optimizer,
        scheduler: LRScheduler | None,
        tracker: Tracker,
        settings: Mapping[str, Any],
    ) -> None:
        self._path, self._model = Path(path), unwrap(model)
        self._optimizer, self._scheduler, self._fixed = optimizer, scheduler, settings
        parts = {"model": self._model, "optimizer": optimizer, "scheduler": scheduler}
        self._parts: dict[str, Any] = {name: p for name, p in parts.items() if p is not None}
        self._parts["tracker"] = tracker
        self._settings = self._live_settings()
        self._start, self.step = fingerprint(list(self._model.state_dict().values())), 0

    def restore(self, steps: int) -> int:
        """Loads the file, if there is one, and returns the number of steps already done."""
        if not self._path.exists():
            return 0
        saved = read_checkpoint(self._path)
        if not isinstance(saved, dict) or saved.get("grokmetrics_checkpoint") != FORMAT:
            raise ValueError(
                f"checkpoint {str(self._path)!r} exists, but this version of train did not "
                "write it. Choose another path."
            )
        changed = [
            f"{name} was {value} and is {self._settings.get(name)}"
            for name, value in saved["settings"].items()
            if self._settings.get(name, value) != value
        ]
        if saved["step"] > steps:
            changed.append(f"it is at step {saved['step']}, past steps={steps}")
        # With nothing left to do, another seed's result would be handed back as this one's.
        if saved["step"] == steps and self._start not in (
            saved["start"],
            fingerprint(list(saved["model"].values())),
        ):
            changed.append("it is finished, and began from other weights")
        if changed:
            raise ValueError(
                f"checkpoint {str(self._path)!r} is of another run: {'; '.join(changed)}. "
                "Restore those settings, or choose another path."
            )
        for name, part in reversed(self._parts.items()):  # the tracker first: it may refuse
            part.load_state_dict(saved[name])
        randomness.set_state(saved["random"])
        self._settings, self._start, self.step = saved["settings"], saved["start"], saved["step"]
        logging.getLogger("grokmetrics").warning("Resumed %s at step %d.", self._path, self.step)
        return int(self.step)

    def save(self, step: int) -> None:
        # Whatever has moved since the start, as under a scheduler, is state and not a setting.
        live = self._live_settings()
        self._settings = {n: value for n, value in self._settings.items() if live.get(n) == value}
        state = {name: part.state_dict() for name, part in self._parts.items()}
        header = {"grokmetrics_checkpoint": FORMAT, "step": step, "settings": self._settings}
        header["start"] = self._start
        with replacing(self._path) as file:
            torch.save(_plain({**header, **state}) | {"random": randomness.get_state()}, file)
        self.step = step

    def _live_settings(self) -> dict[str, Any]:
        stack = layers(self._optimizer)
        settings = {
            **self._fixed,
            "model": {name: tuple(p.shape) for name, p in self._model.named_parameters()},
            "layers": [type(module).__name__ for module in self._model.modules()],
            "optimizer": [type(layer).__name__ for layer in stack],
            "scheduler": type(self._scheduler).__name__,
            "parameter groups": [len(group["params"]) for group in self._optimizer.param_groups],
        }
        for layer in stack:
            for name in getattr(layer, "_fields", ()):
                settings[f"{type(layer).__name__}'s {name}"] = getattr(layer, name)
        for index, group in enumerate(self._optimizer.param_groups):
            for name, value in {**group, "lr": group.get("initial_lr", group["lr"])}.items():
                if not isinstance(value, list):
                    settings[f"{name} of group {index}"] = value
        for name, value in (self._scheduler.state_dict() if self._scheduler else {}).items():
            if not name.startswith("_"):
                settings[f"the scheduler's {name}"] = value
        return {n: v.item() if isinstance(v, Tensor) else _plain(v) for n, v in settings.items()}


def _plain(value: Any) -> Any:
    """Turns NumPy scalars, which `weights_only` refuses, into Python's: an lr from logspace."""
    if type(value) is dict:
        return {key: _plain(each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return value.item() if type(value).__module__ == "numpy" and value.ndim == 0 else value
