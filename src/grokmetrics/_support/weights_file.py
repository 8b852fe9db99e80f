"""Reading weights from a checkpoint, and never code."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from grokmetrics._support import checks
from grokmetrics._support.files import PathLike

SUFFIXES = (".pt", ".pth", ".ckpt", ".bin", ".safetensors")

_WEIGHT_KEYS = ("model", "state_dict", "model_state_dict")


def read_checkpoint(path: PathLike) -> Any:
    """Whatever a torch or safetensors file holds, on the CPU."""
    source = Path(path)
    if source.suffix.lower() == ".safetensors":
        with checks.needs_extra("safetensors"):
            from safetensors import SafetensorError
            from safetensors.torch import load_file
        try:
            return load_file(source)
        except SafetensorError as error:
            raise ValueError(f"{source} is not a whole safetensors file: {error}") from None
    with source.open("rb") as file:
        try:
            return torch.load(file, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError) as error:
            raise ValueError(
                f"{source} is no torch checkpoint, is damaged, or holds objects other than "
                "tensors, which are not safe to load. Save model.state_dict() in it."
            ) from error


def weights_in(checkpoint: Any, path: PathLike, key: str | None = None) -> dict[str, Tensor]:
    """The state dict that a checkpoint is, or holds under `key` or a customary key."""
    found = checkpoint if isinstance(checkpoint, Mapping) else {}
    for candidate in (found.get(key),) if key else (*map(found.get, _WEIGHT_KEYS), found):
        if isinstance(candidate, Mapping) and any(
            isinstance(v, Tensor) for v in candidate.values()
        ):
            return {name: value for name, value in candidate.items() if isinstance(value, Tensor)}
    raise ValueError(
        f"{path} has no state dict where expected. Its keys are {checks.listing(found)}; "
        "name the right one as key."
    )
