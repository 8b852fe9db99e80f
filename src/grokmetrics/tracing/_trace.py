"""Measuring every checkpoint of a run, with hindsight."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn
lazy from tqdm.auto import tqdm

from grokmetrics._support import randomness
from grokmetrics._support.files import PathLike
from grokmetrics._support.modules import private_copy
from grokmetrics._support.words import listed
from grokmetrics.analysis import grokking_times
from grokmetrics.criterion import Criterion, criterion_of
from grokmetrics.diagnosis.internal import with_one_label_each, without_overlap
from grokmetrics.history import History, flattened
from grokmetrics.measures import weight_norm
from grokmetrics.measures.internal import evaluation_of
from grokmetrics.tasks import Task
from grokmetrics.tasks.internal import Readout, as_task
from grokmetrics.tracing import _onsets
from grokmetrics.tracing._mechanism import Mechanism
from grokmetrics.tracing._record import Trace
from grokmetrics.tracking import checkpoint_files, load_checkpoint


def trace(
    checkpoints: PathLike | Mapping[int, PathLike],
    model: nn.Module,
    task: Task,
    *,
    key: str | None = None,
    criterion: Criterion | None = None,
    progress: bool = True,
) -> Trace:
    """How did this run get there? It follows the final mechanism back through the checkpoints.

    It says when each key component appears in the table and in the answers, which others appeared
    and died, and whether the winners were ahead from the start. It gives the three phases of Nanda
    et al. (2023), and how far ahead of the accuracy each sign came. For a task that is no group's,
    it follows a linear probe on each layer. All of this is hindsight, and none of it a forecast.

    One checkpoint is in memory at a time, and each costs about two passes over all examples.

    Args:
        checkpoints: A folder or a mapping from step to file, as for `replay`. Include step 0.
        model: The module that was saved. A copy of it takes each checkpoint's weights.
        task: The task that it was trained on, with the same split.
        key: As for `replay`.
        criterion: What generalized means. By default, 95% test accuracy.
        progress: Show a bar.

    Returns:
        A `Trace`, which prints as the story.

    Raises:
        ValueError: If there are under two checkpoints, or one is damaged or another model's.

    Examples:
        >>> import tempfile, torch
        >>> from grokmetrics import EmbeddingMLP, modular_addition
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     for step in (0, 100):
        ...         torch.save(EmbeddingMLP(11).state_dict(), f"{folder}/step_{step}.pt")
        ...     found = trace(folder, EmbeddingMLP(11), modular_addition(11), progress=False)
        >>> found.onsets, found.history["table_share"].shape
        ({}, (2, 6))
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model is a {type(model).__name__}. Pass a torch module.")
    files, criterion = checkpoint_files(checkpoints), criterion_of(criterion)
    if len(files) < 2:
        raise ValueError(
            f"checkpoints holds {len(files)}. Pass several, or diagnose the one model."
        )
    twin = private_copy(model)
    task, is_held_out, caveats = without_overlap(with_one_label_each(twin, as_task(task)))
    if not is_held_out:
        raise ValueError("task has no test example that it does not train on. Hold some out.")

    bar = tqdm(total=2 * len(files), unit="pass", disable=not progress)

    def rows(measure: Callable[[], dict[str, Any]]) -> list[dict[str, Any]]:
        found = []
        for step, path in files.items():
            load_checkpoint(twin, path, key)
            found.append({"step": step, **dict(flattened(measure()))})
            bar.update()
        return found

    with randomness.preserved(), bar:
        scores = rows(lambda: _scores(twin, task))
        outline = _outline(History(scores), task, criterion)
        finite = [row["step"] for row in scores if math.isfinite(row["test_loss"])]
        load_checkpoint(
            twin, files[finite[-1] if outline.reference is None else outline.reference], key
        )
        mechanism = Mechanism(twin, task, has_generalized=outline.reference is not None)
        inside = rows(mechanism.measure)

    history = History(each | more for each, more in zip(scores, inside, strict=True))
    if broken := [f"{step:,}" for step in files if step not in finite]:
        caveats.append(f"The loss is not finite at step {listed(broken, 5)}, which is left out.")
    found = replace(
        outline, history=history, layers=mechanism.layers, left_out=mechanism.left_out + caveats
    )
    if found.reference is None or found.generalized is None:
        return found
    seen = History(row for row in history.until(found.reference) if row["step"] in finite)
    return _with_hindsight(found, seen, mechanism, found.generalized)


def _scores(model: nn.Module, task: Task) -> dict[str, float]:
    row, readout = {"weight_norm": weight_norm(model)}, Readout(model, task.objective)
    for name, examples in (("train", task.train), ("test", task.test)):
        row |= {f"{name}_{n}": v for n, v in evaluation_of(readout, *examples).columns().items()}
    return row


def _outline(scores: History, task: Task, criterion: Criterion) -> Trace:
    test = criterion.curves(scores)[1]
    if test is None or not np.isfinite(scores["test_loss"]).any():
        raise ValueError("No checkpoint has a finite test loss. Pass some from before it diverged.")
    generalized = grokking_times(scores, criterion=criterion).generalized
    reference = None if generalized is None else int(test.steps[test.reached][-1])
    return Trace(scores, task.basis, criterion, generalized, reference)


def _with_hindsight(found: Trace, seen: History, mechanism: Mechanism, generalized: int) -> Trace:
    basis, keys, signs = found.basis, mechanism.keys, {}
    found = replace(found, key_components=keys)
    if found.layers:
        found = replace(found, layer_onsets=_onsets.layer_onsets(seen, found.layers))
    if basis is None or not keys:
        return found
    if mechanism.width:
        found = replace(found, **_onsets.table_findings(seen, basis, keys, mechanism.width))
    if basis.is_group:
        signs = _onsets.loss_signs(seen.until(generalized))
        phases = _onsets.phases(seen, signs, generalized)
        found = replace(found, answer_onsets=_onsets.answer_onsets(seen, keys), phases=phases)
    places = {"table": found.table_onsets, "answers": found.answer_onsets}
    return replace(found, signs={n: min(s.values()) for n, s in places.items() if s} | signs)
