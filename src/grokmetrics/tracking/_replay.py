"""The tracker's measures, over the checkpoints of a run that is over."""

import re
from collections.abc import Mapping
from pathlib import Path

from torch import Tensor, nn

from grokmetrics._support import checks
from grokmetrics._support.files import PathLike
from grokmetrics._support.modules import bare_name
from grokmetrics._support.weights_file import SUFFIXES, read_checkpoint, weights_in
from grokmetrics.history import History
from grokmetrics.measures import EmbeddingTable
from grokmetrics.measures._ablation import private_copy
from grokmetrics.tracking._tracker import Measure, Tracker

_MODEL_FILES = ("model.safetensors", "pytorch_model.bin")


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
            `epoch=3-step=100.ckpt`, `checkpoint-100/`), or a mapping from step to file.
        model: A copy of it takes each checkpoint's weights, and is what the measures get.
            Without one they get the state dict, and float buffers count toward the norm.
        embedding: As for `Tracker`.
        measures: As for `Tracker`.
        key: Where a checkpoint holds its state dict, if not at the top or under "model",
            "state_dict" or "model_state_dict".

    Examples:
        >>> import tempfile, torch
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     for step in (20, 100):
        ...         torch.save({"w": torch.tensor([step / 10])}, f"{folder}/step_{step}.pt")
        ...     replay(folder)["weight_norm"]
        array([ 2., 10.])
    """
    files = checkpoints if isinstance(checkpoints, Mapping) else _files_by_step(Path(checkpoints))
    twin = None if model is None else private_copy(model)
    history = History()
    for step in sorted(files):
        weights = weights_in(read_checkpoint(files[step]), files[step], key)
        if twin is not None:
            _load(twin, weights, files[step])
        tracker = Tracker(weights if twin is None else twin, embedding=embedding, measures=measures)
        tracker.history = history
        tracker.measure(step)
        del weights, tracker  # before the next one is read
    return history


def _files_by_step(folder: Path) -> dict[int, Path]:
    files: dict[int, Path] = {}
    for entry in sorted(folder.iterdir()):
        is_file = entry.suffix.lower() in SUFFIXES and entry.is_file()
        inside = [entry / name for name in _MODEL_FILES if (entry / name).exists()]
        name = entry.stem if is_file else entry.name
        steps = re.findall(r"(?:step|iter)s?[=_-]?(\d+)", name.lower()) or re.findall(r"\d+", name)
        if name.startswith(".") or not (is_file or inside) or not steps:
            continue  # "last.ckpt" and "best.pt" repeat a numbered checkpoint
        if len(steps) > 1 or int(steps[0]) in files or re.fullmatch(r"\D*epoch\D*\d+\D*", name):
            raise ValueError(
                f"The name of {entry} does not give one step of its own. "
                "Pass checkpoints as a mapping, {step: file}."
            )
        files[int(steps[0])] = entry if is_file else inside[0]
    if not files:
        found = checks.listing([entry.name for entry in folder.iterdir()])
        raise ValueError(f"{folder} has no checkpoint named with its step. It holds {found}.")
    return files


def _load(model: nn.Module, weights: dict[str, Tensor], path: PathLike) -> None:
    saved = {bare_name(name): tensor for name, tensor in weights.items()}
    own = model.state_dict(keep_vars=True)
    found = {name: saved[bare_name(name)] for name in own if bare_name(name) in saved}
    loaded = {id(own[name]) for name in found}  # safetensors keeps one name of tied weights
    missing = [name for name in own if id(own[name]) not in loaded]
    if missing:
        raise ValueError(
            f"{path} lacks the model's {checks.listing(missing, 5)}. It has "
            f"{checks.listing(saved, 5)}. Pass the module that was saved."
        )
    model.load_state_dict(found, strict=False)
