"""Continuing copies of a run under several changes."""

import contextlib
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from grokmetrics._support import checks, randomness
from grokmetrics.branching._learner import Change, Learner
from grokmetrics.history import History
from grokmetrics.sweeps import SweepResults, grid, sweep
from grokmetrics.sweeps.internal import InThisProcess
from grokmetrics.tasks import Task
from grokmetrics.tasks.internal import as_task
from grokmetrics.tracking import Tracker
from grokmetrics.training import in_sweep, train

CONTROL = "control"


def branch(
    model: nn.Module,
    optimizer: Optimizer,
    task: Task,
    changes: Mapping[str, Change],
    *,
    steps: int,
    scheduler: LRScheduler | None = None,
    after: int | None = None,
    tracker: Callable[[nn.Module], Tracker] | None = None,
    workers: int | None = None,
    progress: bool = True,
    **options: Any,
) -> SweepResults:
    """Trains a copy of the model and its optimizer under each change, beside an unchanged control.

    Every branch gets the same batches and the same random state, so the control is what the run
    itself would have done next. Your own objects are left as they are. A branch that raises costs
    no other: it is named in a warning, and kept in `.failures`.

    Args:
        model: The run's model, as it is now.
        optimizer: Its optimizer.
        task: As for `train`.
        changes: By name, functions of a model and its optimizer, which edit them and may return
            another optimizer. `grokmetrics.changes` has the usual ones.
        steps: The updates of each branch. Its history counts them from 0.
        scheduler: The run's scheduler, which is stepped after every update. If a change multiplies
            a rate, the rest of the schedule is multiplied too. It is dropped by `set_rate`, by a
            remedy, by a newly built optimizer, and by a change to a rate of 0.
        after: The updates that the run has had, so that `train`'s mini-batches go on in order. By
            default it is the scheduler's count or the optimizer's. SGD keeps none.
        tracker: A function that makes a `Tracker` for a branch's model, for more measures.
        workers: The number of processes, by default one for each core. With 1, on a GPU or inside
            a sweep, the branches take turns in this process.
        progress: Show a bar.
        **options: For `train`, such as `batch_size`, `seed`, `every`, `loss` and `stop_early`.

    Returns:
        `SweepResults` with the setting "change", whose first value is "control". A sweep's function
        may return them.

    Raises:
        ValueError: If a change edits nothing, or if the optimizer is another model's.

    Examples:
        >>> import torch
        >>> from grokmetrics import EmbeddingMLP, changes, modular_addition
        >>> model, task = EmbeddingMLP(11), modular_addition(11)
        >>> optimizer = torch.optim.AdamW(model.parameters())
        >>> tried = {"halved": changes.rescale(0.5)}
        >>> results = branch(model, optimizer, task, tried, steps=9, workers=1, progress=False)
        >>> control, halved = (run.history["weight_norm"][0] for run in results)
        >>> print(results[1].settings, halved / control)
        {'change': 'halved'} 0.5
    """
    _check_arguments(changes, tracker, options)
    parent, task = Learner.copied_from(model, optimizer, scheduler), as_task(task)
    options |= {"after": parent.updates_done(after), "progress": False}
    if after is None and not options["after"] and options.get("batch_size") and optimizer.state:
        message = "optimizer counts no steps, so train's order of batches starts anew"
        warnings.warn(f"{message}. To go on with it, pass after=.", stacklevel=2)
    random_state = randomness.get_state()

    def run(change: str, steps: int = steps) -> History:
        learner = parent.copy()
        randomness.set_state(random_state)
        learner.apply(changes.get(change))
        randomness.set_state(random_state)
        own: dict[str, Any] = options | {"scheduler": learner.scheduler}
        own |= {"tracker": tracker(learner.model)} if tracker else {}
        with warnings.catch_warnings():
            # A copy's step is not the one that its scheduler has marked.
            warnings.filterwarnings("ignore", r"Seems like `optimizer.step\(\)` has been")
            return train(learner.model, learner.optimizer, task, steps=steps, **own)

    settings = grid(change=[CONTROL, *changes])
    is_on_cpu = all(parameter.is_cpu for parameter in model.parameters())
    with randomness.preserved():
        # Now, so that a mistake in the call is an error, and not a failure of every branch.
        run(CONTROL, min(checks.integer("steps", steps, 0), 1))
        for name, change in changes.items():
            _check_edits(name, change, parent.copy())
        if workers == 1 or not is_on_cpu or in_sweep.get():
            shown = progress and not in_sweep.get()
            return sweep(run, settings, executor=InThisProcess(), progress=shown)
        return sweep(run, settings, workers=workers, progress=progress)


def _check_arguments(changes: Any, tracker: Any, options: Mapping[str, Any]) -> None:
    if not isinstance(changes, Mapping) or not all(map(callable, changes.values())):
        raise TypeError(f"changes is {changes!r:.80}. Pass {{name: function(model, optimizer)}}.")
    if CONTROL in changes:
        raise ValueError(f'changes has one named "{CONTROL}", the unchanged branch. Rename it.')
    if not (tracker is None or callable(tracker)):
        raise TypeError("tracker watches one model. Pass lambda model: gm.Tracker(model, ...).")
    if options.get("checkpoint") is not None:
        raise ValueError("checkpoint holds one run. To keep branches, return them from a sweep.")


def _check_edits(name: str, change: Change, learner: Learner) -> None:
    before, has_raised = learner.fingerprint(), True
    with contextlib.suppress(Exception):  # its branch will fail, and say why
        learner.apply(change)
        has_raised = False
    if not has_raised and learner.fingerprint() == before:
        raise ValueError(
            f"changes[{name!r}] edits nothing, so it would repeat the control. It must edit the "
            "model or the optimizer that it is given, or return another optimizer."
        )
