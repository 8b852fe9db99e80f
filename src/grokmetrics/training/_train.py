"""The one training loop."""

import math
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from itertools import count, islice, repeat
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from grokmetrics._support import checks, randomness
from grokmetrics._support.files import PathLike
from grokmetrics._support.modules import device_of, logits_of, unwrap
from grokmetrics._support.tensors import as_tensor
from grokmetrics.analysis._stopping import should_stop
from grokmetrics.data import Examples, Task
from grokmetrics.history import History
from grokmetrics.measures import EmbeddingTable, evaluate
from grokmetrics.measures._evaluation import Loss
from grokmetrics.models import EmbeddingMLP, OneLayerTransformer
from grokmetrics.models._pairs import pair_rows
from grokmetrics.tracking import Tracker
from grokmetrics.training._checkpoint import Checkpoint
from grokmetrics.training._cuda_graph import graphed
from grokmetrics.training._fingerprint import fingerprint
from grokmetrics.training._losses import loss_function

in_sweep = ContextVar("in_sweep", default=False)


def train(
    model: nn.Module,
    optimizer: Optimizer,
    data: Task,
    *,
    steps: int,
    every: int = 100,
    batch_size: int | None = None,
    seed: int = 0,
    loss: str | Loss = "cross_entropy",
    position: int | None = None,
    scheduler: LRScheduler | None = None,
    tracker: Tracker | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: int = 1000,
    stop_early: bool = False,
    cuda_graph: bool = False,
    progress: bool = True,
) -> History:
    """Trains a classifier on its own device, and returns the run's history.

    Step 0, every due step and the last get a row: loss and accuracy on both sets, the norm, and
    for the library's models the wave share in the task's basis. After Ctrl-C, or a row with a
    non-finite training loss, it warns and returns the rows so far.

    Args:
        model: Any module that returns logits; see `evaluate`. It trains in the mode it is in.
        optimizer: Any torch optimizer, or a wrapper.
        data: Anything with `.train` and `.test`, each a pair of inputs and labels (n,).
        steps: The number of updates.
        every: The steps between rows. With a `tracker`, give it to the tracker instead.
        batch_size: None for the full batch.
        seed: Orders the mini-batches, anew in each epoch.
        loss: "cross_entropy", "cross_entropy64" (computed in float64), "mse" (against one-hot
            labels), or a function of logits and labels.
        position: The position to read, for a model that returns logits for each.
        scheduler: Stepped after every update.
        tracker: Your own, for more measures, a log file or loggers.
        checkpoint: A file to save to, and to resume from if it exists. A run resumes bit for
            bit, and only under the same settings; `steps` may grow.
        checkpoint_every: The steps between saves. The first and last steps are saved too.
        stop_early: Follow `stopping_advice`, with `steps` as the budget.
        cuda_graph: Replay the update as a CUDA graph. It needs the full batch, a capturable
            optimizer, and a model whose forward pass does the same thing every time.
        progress: Show a bar with the live accuracies.

    Examples:
        >>> from grokmetrics import modular_addition
        >>> model = EmbeddingMLP(11)
        >>> optimizer = torch.optim.AdamW(model.parameters())
        >>> history = train(model, optimizer, modular_addition(11), steps=150, progress=False)
        >>> history.steps, history["train_accuracy"][1:]
        (array([  0, 100, 150]), array([1., 1.]))
    """
    steps, seed = checks.integer("steps", steps, 0), checks.integer("seed", seed, 0)
    checks.integer("checkpoint_every", checkpoint_every, 1)
    criterion = loss_function(loss)
    _check_ownership(model, optimizer, tracker)
    if isinstance(scheduler, ReduceLROnPlateau):
        raise TypeError("scheduler is ReduceLROnPlateau, which needs a metric. Use your own loop.")
    device = device_of(model, torch.device("cpu"))
    train_set, test_set = (_examples(data, name, device) for name in ("train", "test"))
    if tracker is None:
        tracker = Tracker(model, every=every)
    elif every != 100:
        raise ValueError(f"every is {every}, but a tracker has its own schedule. Pass every to it.")
    table = own_table(unwrap(model), data)
    if tracker.model is model and "wave_share" not in tracker._measures:
        tracker._embedding = tracker._embedding or table

    done, saver = 0, None
    if checkpoint is not None:
        settings: dict[str, Any] = {"data": fingerprint((train_set, test_set))}
        settings["loss"] = loss if isinstance(loss, str) else fingerprint(loss)
        settings |= {"batch_size": batch_size, "seed": seed, "position": position}
        saver = Checkpoint(checkpoint, model, optimizer, scheduler, tracker, settings)
        done = saver.restore(steps)
    if not done and tracker.history and tracker.history.steps[-1] > 0:
        raise ValueError("tracker holds another run's rows. Pass a new one, or a checkpoint.")
    batches = _batches(train_set, batch_size, seed, done)

    def closure() -> Any:
        optimizer.zero_grad()
        value = criterion(logits_of(model(batch.inputs), position), batch.labels.long())
        value.backward()
        return value

    def update() -> None:
        optimizer.step(closure)

    def measure(step: int) -> dict[str, float]:
        row: dict[str, float] = {}
        reported = None if loss == "cross_entropy" else criterion
        with randomness.preserved():
            for name, examples in (("train", train_set), ("test", test_set)):
                score = evaluate(model, *examples, position=position, loss=reported)
                row |= {f"{name}_loss": score.loss, f"{name}_accuracy": score.accuracy}
        tracker.measure(step, **tracker._not_measured(row))
        accuracies = f"train {row['train_accuracy']:.3f}, test {row['test_accuracy']:.3f}"
        bar.set_postfix_str(accuracies, refresh=False)
        return row

    advance = update
    if cuda_graph:
        if batch_size is not None or tracker._updates is not None:
            raise ValueError(
                "cuda_graph needs batch_size=None, and a tracker that watches no optimizer."
            )
        advance = graphed(update, optimizer, device, is_scheduled=scheduler is not None)

    from tqdm.auto import tqdm

    bar = tqdm(total=steps, initial=done, unit="step", disable=not progress or in_sweep.get())
    try:
        if not done:
            measure(0)
            if saver is not None:
                saver.save(0)  # so that a run killed early may take its own log over
        for step in range(done + 1, steps + 1):
            batch = next(batches)
            if tracker._updates is not None:
                tracker._updates.step = step - 1
            advance()
            if scheduler is not None:
                scheduler.step()
            bar.update()
            is_last = step == steps
            if is_last or tracker.is_due(step):
                if not math.isfinite(measure(step)["train_loss"]):
                    warnings.warn(f"The loss is not finite at step {step}; stopped.", stacklevel=2)
                    break
                is_last = is_last or (stop_early and should_stop(tracker.history, steps))
            if saver is not None and (is_last or step % checkpoint_every == 0):
                saver.save(step)
            if is_last:
                break
    except KeyboardInterrupt:
        if in_sweep.get():
            raise  # or the sweep would save half a run as finished
        saved = "" if saver is None else f" The checkpoint is at step {saver.step}."
        warnings.warn(f"Interrupted; returning the rows recorded so far.{saved}", stacklevel=2)
    finally:
        bar.close()
    return tracker.history


def _examples(data: Task, name: str, device: torch.device) -> Examples:
    part = getattr(data, name, None)
    if not isinstance(part, tuple | list) or len(part) != 2:
        raise TypeError(f"data.{name} is a {type(part).__name__}. Pass a pair: inputs and labels.")
    return Examples(*(as_tensor(each).to(device) for each in part))


def _batches(examples: Examples, size: int | None, seed: int, done: int) -> Iterator[Examples]:
    """The batches from update `done + 1` on. Each epoch's order follows from the seed alone."""
    if size is None:
        return repeat(examples)
    total = len(examples.labels)
    first_epoch, skipped = divmod(done, math.ceil(total / checks.integer("batch_size", size, 1)))

    def indices() -> Iterator[Tensor]:
        for epoch in count(first_epoch):
            order = np.random.default_rng([seed, epoch]).permutation(total)
            yield from torch.from_numpy(order).to(examples.labels.device).split(size)

    return (
        Examples(examples.inputs[rows], examples.labels[rows])
        for rows in islice(indices(), skipped, None)
    )


def own_table(model: nn.Module, data: Task) -> EmbeddingTable | None:
    """The table of one of the library's models. Anyone else's is never guessed."""
    if not isinstance(model, EmbeddingMLP | OneLayerTransformer):
        return None
    for inputs, _ in (data.train, data.test):
        pair_rows(as_tensor(inputs).cpu(), model.modulus)  # on a GPU, a bad token would abort
    modulus, basis = getattr(data, "modulus", None), getattr(data, "basis", None)
    if modulus is None or basis is None:
        return None
    return EmbeddingTable("embed.weight", modulus, offset=0, basis=basis)


def _check_ownership(model: nn.Module, optimizer: Optimizer, tracker: Tracker | None) -> None:
    held = {id(parameter) for group in optimizer.param_groups for parameter in group["params"]}
    if held.isdisjoint(map(id, model.parameters())):
        raise ValueError("optimizer holds none of the model's parameters. Build it from them.")
    watched = model if tracker is None else tracker.model
    if not isinstance(watched, nn.Module) or held.isdisjoint(map(id, watched.parameters())):
        raise ValueError("tracker watches another model. Build it on the one that is trained.")
