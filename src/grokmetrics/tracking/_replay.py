"""The tracker's measures, over the checkpoints of a run that is over."""

import copy
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from grokmetrics._support import checks
from grokmetrics._support.files import PathLike
from grokmetrics._support.modules import bare_name, private_copy
from grokmetrics._support.weights_file import SUFFIXES, holds_a_model, read_weights, without_shard
from grokmetrics.history import History
from grokmetrics.measures import EmbeddingTable
from grokmetrics.measures.internal import is_buffer
from grokmetrics.tracking._tracker import Measure, Tracker

_NAMED_STEP = re.compile(r"(?:step|iter|iteration|update)s?[=_-]?(\d+)")


def replay(
    checkpoints: PathLike | Mapping[int, PathLike],
    model: nn.Module | None = None,
    *,
    embedding: EmbeddingTable | None = None,
    measures: Mapping[str, Measure] | None = None,
    key: str | None = None,
) -> History:
    """Measures saved checkpoints (torch or safetensors) in order, with one in memory at a time.

    Args:
        checkpoints: A folder whose entries are named with their step (`step_100.pt`,
            `epoch=3-step=100.ckpt`, `checkpoint-100/`), or a mapping from step to file or
            folder. Sharded models are read whole.
        model: A copy of it takes each checkpoint's weights, and is what the measures get.
            Without one they get the state dict; see `weight_norm` on its buffers.
        embedding: As for `Tracker`.
        measures: As for `Tracker`.
        key: Where a checkpoint holds its state dict, if it holds several and none is under a
            customary key such as "model" or "state_dict".

    Examples:
        >>> import tempfile, torch
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     for step in (20, 100):
        ...         torch.save({"w": torch.tensor([step / 10])}, f"{folder}/step_{step}.pt")
        ...     replay(folder)["weight_norm"]
        array([ 2., 10.])
    """
    files = checkpoint_files(checkpoints)
    twin = None if model is None else private_copy(model)
    history = History()
    for step, path in files.items():
        weights = read_weights(path, key) if twin is None else load_checkpoint(twin, path, key)
        tracker = Tracker(weights, embedding=embedding, measures=measures)
        tracker.history = history
        tracker.measure(step)
        del weights, tracker  # before the next one is read
    return history


def checkpoint_files(checkpoints: PathLike | Mapping[int, PathLike]) -> dict[int, PathLike]:
    """By step, in order."""
    paths = checkpoints.values() if isinstance(checkpoints, Mapping) else [checkpoints]
    for path in (each for each in paths if not isinstance(each, str | os.PathLike)):
        raise TypeError(
            f"checkpoints has a {type(path).__name__} for a path. Pass a folder, or {{step: file}}."
        )
    files = checkpoints if isinstance(checkpoints, Mapping) else _files_by_step(Path(checkpoints))
    return {step: files[step] for step in sorted(files)}


def _files_by_step(folder: Path) -> dict[int, Path]:
    files: dict[int, Path] = {}
    for entry in sorted(folder.iterdir()):
        is_file = entry.suffix.lower() in SUFFIXES and entry.is_file()
        if entry.name.startswith(".") or not (is_file or (entry.is_dir() and holds_a_model(entry))):
            continue
        name = without_shard(entry.name)
        step = _step_in(Path(name).stem if is_file else name, entry)
        if step is not None and without_shard(files.setdefault(step, entry).name) != name:
            raise _unclear(entry)
    if not files:
        found = checks.listing([entry.name for entry in folder.iterdir()])
        raise ValueError(f"{folder} has no checkpoint named with its step. It holds {found}.")
    return files


def _step_in(name: str, entry: Path) -> int | None:
    name = re.sub(r"-v\d+$", "", name.lower())  # Lightning's mark of a second file of one name
    if named := _NAMED_STEP.findall(name):
        if len(named) > 1:
            raise _unclear(entry)
        return int(named[0])
    if re.search("last|best|final", name) or not (numbers := re.findall(r"\d+", name)):
        return None  # these repeat a numbered checkpoint
    if len(numbers) > 1 or re.search(r"(epoch|ep|seed|run|fold|rank|v)[=_-]?\d", name):
        raise _unclear(entry)
    return int(numbers[0])


def _unclear(entry: Path) -> ValueError:
    return ValueError(
        f"The name of {entry} does not give one step of its own. "
        "Pass checkpoints as a mapping, {step: file}."
    )


def load_checkpoint(model: nn.Module, path: PathLike, key: str | None) -> nn.Module:
    saved = {bare_name(name): tensor for name, tensor in read_weights(path, key).items()}
    own = model.state_dict(keep_vars=True)
    if hasattr(model, "config_class") and saved.keys() - set(map(bare_name, own)):
        saved = _as_transformers_names_them(model, saved)
    found = {name: saved[bare_name(name)] for name in own if bare_name(name) in saved}
    loaded = {id(own[name]) for name in found}  # safetensors keeps one name of tied weights
    missing = [name for name in own if id(own[name]) not in loaded]
    if missing:
        raise ValueError(
            f"{path} lacks the model's {checks.listing(missing, 5)}. It has "
            f"{checks.listing(saved, 5)}. Pass the module that was saved."
        )
    _refuse_a_larger_model(saved, {bare_name(name) for name in own}, path)
    try:
        model.load_state_dict(found, strict=False)
    except RuntimeError as error:
        raise ValueError(f"{path} does not fit. Pass the module that was saved. {error}") from None
    return model


def _refuse_a_larger_model(saved: dict[str, Tensor], own: set[str], path: PathLike) -> None:
    """Weights beside the model may be a loss's or a copy's. Those inside it would be missed."""

    def part_of(name: str) -> str:
        return name.partition(".")[0].rstrip("0123456789")

    parts = set(map(part_of, own))
    inside = [name for name in saved if name not in own and part_of(name) in parts]
    unused = [name for name in inside if not is_buffer(name, saved[name])]
    if unused:
        raise ValueError(
            f"{path} has {checks.listing(unused, 5)}, which the model lacks. Pass the module that "
            "was saved."
        )


def _as_transformers_names_them(model: Any, saved: dict[str, Tensor]) -> dict[str, Tensor]:
    """Some of its models save their weights under older names, which only its loader knows."""
    loaded, report = type(model).from_pretrained(
        None, config=copy.deepcopy(model.config), state_dict=saved, output_loading_info=True
    )
    return {n: v for n, v in loaded.state_dict().items() if n not in report["missing_keys"]}
