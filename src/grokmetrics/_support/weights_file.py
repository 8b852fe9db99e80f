"""The one reader of checkpoints. It loads weights and plain values, and never code."""

import argparse
import collections
import pathlib
import pickle
import re
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from grokmetrics._support import checks, files
from grokmetrics._support.files import PathLike

SUFFIXES = (".pt", ".pth", ".ckpt", ".bin", ".safetensors")

_SHARD = re.compile(r"-\d+-of-(\d+)(?=\.\w+$)")
_MODEL_FILES = ("model*.safetensors", "pytorch_model*.bin")
_WEIGHT_KEYS = ("model", "state_dict", "model_state_dict", "model_state", "net", "network")


def read_weights(path: PathLike, key: str | None = None) -> dict[str, Tensor]:
    """The state dict in a file, in all the shards of which it is one, or in a model's folder."""
    source = Path(path)
    if source.is_dir():
        if (source / ".metadata").is_file():
            raise ValueError(
                f"{source} is a torch.distributed.checkpoint folder, whose index is a pickle and "
                "not safe to load. Convert it with dcp_to_torch_save, from "
                "torch.distributed.checkpoint.format_utils."
            )
        if (inside := _model_file(source)) is None:
            raise ValueError(f"{source} holds no {' or '.join(_MODEL_FILES)}. Pass a file in it.")
        source = inside
    weights: dict[str, Tensor] = {}
    for shard in _shards(source):
        weights |= _weights_in(read_checkpoint(shard), shard, key)
    return weights


def holds_a_model(folder: Path) -> bool:
    return (folder / ".metadata").is_file() or _model_file(folder) is not None


def _model_file(folder: Path) -> Path | None:
    """The file, or the first shard, in a folder as `save_pretrained` writes it."""
    for pattern in _MODEL_FILES:
        for file in sorted(folder.glob(pattern)):
            if _SHARD.sub("", file.name) == pattern.replace("*", ""):
                return file
    return None


def without_shard(name: str) -> str:
    return _SHARD.sub("", name)


def read_checkpoint(path: PathLike) -> Any:
    """Whatever a torch or safetensors file holds, on the CPU."""
    source = Path(path)
    try:
        files.refuse_pointer(source)
        is_safetensors = source.suffix.lower() == ".safetensors"
        return _read_safetensors(source) if is_safetensors else _read_torch(source)
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from error.__cause__


def _read_safetensors(source: Path) -> Any:
    with checks.needs_extra("safetensors"):
        from safetensors import SafetensorError
        from safetensors.torch import load_file
    try:
        return load_file(source)
    except SafetensorError as error:
        raise ValueError(f"It is not a whole safetensors file: {error}") from None


def _read_torch(source: Path) -> Any:
    # On leaving, torch would also forget those that the user has allowed.
    allowed = [
        each for each in _plain_types() if each not in torch.serialization.get_safe_globals()
    ]
    with source.open("rb") as file, torch.serialization.safe_globals(allowed):
        try:
            return torch.load(file, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError) as error:
            if culprit := re.search(r"GLOBAL (\S+)", str(error)):
                raise ValueError(
                    f"It holds a {culprit[1]}, which is not safe to load. Save "
                    "model.state_dict() and plain values in it."
                ) from error
            raise ValueError("It is no torch checkpoint, or is damaged.") from error


def _plain_types() -> Iterator[Any]:
    """What ordinary hyperparameters are made of. None of these runs code of the file's choice."""
    yield from (argparse.Namespace, types.SimpleNamespace, collections.deque, range, np.dtype)
    yield from {type(np.dtype(code)) for code in "?bhilqBHILQefdFDU"}
    yield np.ndarray
    for package in ("numpy.core", "numpy._core"):
        for example in (np.float64(0), np.zeros(1)):
            rebuild: Any = example.__reduce__()[0]
            yield rebuild, f"{package}.multiarray.{rebuild.__name__}"
    for module in ("pathlib", "pathlib._local"):
        for system in ("Posix", "Windows"):
            # As pure paths, which open on any system.
            pure = getattr(pathlib, f"Pure{system}Path")
            yield from ((pure, f"{module}.{system}Path"), (pure, f"{module}.Pure{system}Path"))


def _shards(file: Path) -> list[Path]:
    if file.name.endswith(".index.json"):  # which stands beside the shards, and bears their name
        name = file.name.removesuffix(".index.json")
        shards = [
            each for each in sorted(file.parent.iterdir()) if without_shard(each.name) == name
        ]
        if not shards:
            raise ValueError(
                f"{file} is an index of shards, and its folder has none. Put them there."
            )
        return _shards(shards[0])
    if (shard := _SHARD.search(file.name)) is None:
        return [file]
    siblings = sorted(
        each
        for each in file.parent.iterdir()
        if without_shard(each.name) == without_shard(file.name) and f"-of-{shard[1]}." in each.name
    )
    if len(siblings) != int(shard[1]):
        raise ValueError(
            f"{file} is one of {int(shard[1])} shards, and its folder has {len(siblings)}. "
            "Put them all there."
        )
    return siblings


def _weights_in(checkpoint: Any, path: Path, key: str | None) -> dict[str, Tensor]:
    """The tensors under `key` or a customary key, or else the one state dict that there is."""
    found = checkpoint if isinstance(checkpoint, Mapping) else {}
    nested = {n: _tensors(v) for n, v in found.items() if _holds_weights(v)}
    chosen = key or next((name for name in _WEIGHT_KEYS if name in nested), None)
    if chosen in nested:
        return nested[chosen]
    # Beside a nested state dict, a tensor at the top is a loss or a generator's state.
    rivals = [name for name in nested if not re.search("optim|sched|scaler|rng|random", str(name))]
    flat = {name: value for name, value in found.items() if isinstance(value, Tensor)}
    has_a_matrix = any(tensor.ndim > 1 for tensor in flat.values())
    if key is None and not rivals and (has_a_matrix or (flat and not nested)):
        return flat
    if key is None and len(rivals) == 1 and not has_a_matrix:
        inner = found[rivals[0]]
        return _weights_in(inner, path, None) if isinstance(inner, Mapping) else nested[rivals[0]]
    raise ValueError(
        f"{path} has no single state dict where expected. Its keys are {checks.listing(found)}; "
        "name the right one as key."
    )


def _holds_weights(entry: Any) -> bool:
    """A list of single numbers is a curve of losses."""
    tensors = () if isinstance(entry, Tensor) else _tensors(entry).values()
    return any(tensor.ndim > 0 for tensor in tensors)


def _tensors(entries: Any, prefix: str = "") -> dict[str, Tensor]:
    """Every tensor in nested dicts and lists, by its dotted name."""
    if isinstance(entries, Tensor):
        return {prefix: entries}
    members = dict(enumerate(entries)) if isinstance(entries, list | tuple) else entries
    found: dict[str, Tensor] = {}
    for name, member in members.items() if isinstance(members, Mapping) else ():
        found |= _tensors(member, f"{prefix}.{name}" if prefix else str(name))
    return found
