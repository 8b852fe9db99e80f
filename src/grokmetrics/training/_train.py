"""The one training loop."""

from collections.abc import Collection
from functools import partial

from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from grokmetrics._support import checks, randomness
from grokmetrics._support.files import PathLike
from grokmetrics._support.modules import evaluating
from grokmetrics.analysis import Criterion
from grokmetrics.history import Ending, History
from grokmetrics.measures.internal import evaluation_of
from grokmetrics.tasks import Examples, Loss, Task
from grokmetrics.tasks.internal import Readout, as_task
from grokmetrics.tracking import Tracker
from grokmetrics.training._checkpoint import Checkpoint
from grokmetrics.training._data import batches, check_basis, declared_table, examples_for
from grokmetrics.training._experiment import Experiment
from grokmetrics.training._progress import SCORES, Progress
from grokmetrics.training._stopping import advised_ending, criterion_in, has_diverged
from grokmetrics.training._update import decay_of, updater


def train(
    model: nn.Module,
    optimizer: Optimizer,
    data: Task,
    *,
    steps: int,
    every: int = 100,
    batch_size: int | None = None,
    seed: int = 0,
    after: int = 0,
    loss: str | Loss | None = None,
    position: int | None = None,
    scheduler: LRScheduler | None = None,
    tracker: Tracker | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: int = 1000,
    ignore: Collection[str] = (),
    stop_early: bool | Criterion = False,
    cuda_graph: bool = False,
    progress: bool = True,
) -> History:
    """Trains a model on its own device, and returns the run's history.

    Step 0, every due step and the last get a row: loss and accuracy on both sets, the test margin
    score and logit score, the norm, and the wave share or concentration if the model names its
    `token_table`, as ours do. Under AdamW it has `decay_per_step`, the rate times the weight decay.
    A regression has no accuracy, and logs the loss of predicting the mean. After Ctrl-C, or a row
    with a non-finite training loss, it warns and returns the rows so far. The history's `ending`
    says why the run ended.

    Args:
        model: Any module that returns logits; see `evaluate`. It trains in the mode it is in.
        optimizer: Any torch optimizer, or a wrapper.
        data: A `Task`, or anything with `.train` and `.test`, each a pair of inputs and labels.
        steps: The number of updates.
        every: The steps between rows. With a `tracker`, give it to the tracker instead.
        batch_size: None for the full batch.
        seed: Orders the mini-batches, anew in each epoch.
        after: The batches to skip, as after a call that has had so many. Steps still count from 0.
        loss: In place of the task's, as `Task` takes it.
        position: In place of the task's, for a model that returns logits for each.
        scheduler: Stepped after every update.
        tracker: Your own, for more measures, a log file or loggers.
        checkpoint: A file to save to, and to resume from if it exists. A run resumes bit for
            bit, and only as the same experiment; `steps` may grow.
        checkpoint_every: The steps between saves. The first and last steps are saved too.
        ignore: Parts of the experiment that may differ from the checkpoint's, as its refusal
            names them. A message says which value holds. An unseeded script passes
            `["initial weights", "random state"]`.
        stop_early: Follow `stopping_advice`, with `steps` as the budget. Pass a `Criterion`
            for your own meaning of generalized.
        cuda_graph: Replay the update as a CUDA graph. It needs the full batch, a capturable
            optimizer, and a model without hooks whose forward pass is the same every time.
        progress: Show a bar with the live scores, and the forecast once there is one.

    Returns:
        The tracker's `History`.

    Raises:
        ValueError: If the checkpoint is another experiment's. The message says what differs.

    Examples:
        >>> import torch
        >>> from grokmetrics import EmbeddingMLP, modular_addition
        >>> model = EmbeddingMLP(11)
        >>> optimizer = torch.optim.AdamW(model.parameters())
        >>> history = train(model, optimizer, modular_addition(11), steps=150, progress=False)
        >>> history.steps, history["train_accuracy"][1:]
        (array([  0, 100, 150]), array([1., 1.]))
    """
    steps, seed = checks.integer("steps", steps, 0), checks.integer("seed", seed, 0)
    data = as_task(data, loss)
    objective, examples = data.objective.at(position), examples_for(model, data)
    tracker = _tracker_for(model, optimizer, data, tracker, every)
    if cuda_graph and batch_size is not None:
        raise ValueError(f"batch_size is {batch_size}, but cuda_graph needs the full batch.")
    # One for each mode, since a model may end in a softmax only when it is evaluated.
    training, scoring = Readout(model, objective), Readout(model, objective)
    with randomness.preserved(), evaluating(scoring.model):
        scoring(examples["train"].inputs[:2])

    def scores() -> dict[str, float]:
        return scores_of(scoring, examples)

    forward = partial(training, forward=model)
    update = updater(model, forward, training.loss, optimizer, scheduler, cuda_graph=cuda_graph)
    arguments: dict[str, object] = {"data": examples, "loss": data.loss or "cross_entropy"}
    arguments |= {"batch_size": batch_size, "seed": seed, "position": scoring.position}
    arguments |= {"after": after} if checks.integer("after", after, 0) else {}
    experiment = Experiment(model, optimizer, scheduler, tracker, arguments, scores)
    saved = Checkpoint(checkpoint, checkpoint_every, experiment)
    done, last = saved.restore(steps, stop_early, ignore)
    if tracker.history.steps.max(initial=0) > done:
        raise ValueError("tracker holds another run's rows. Pass a new one, or a checkpoint.")
    stream = batches(examples["train"], batch_size, seed, after + done)

    ending = None
    with Progress(done, steps, show=progress) as bar, saved:
        for step in range(done, last + 1):
            if step > done:
                update(next(stream))
                bar.advance()
            if step in (0, last) or tracker.is_due(step):
                row = _record(tracker, step, scores() | decay_of(optimizer))
                bar.show(row, tracker.history, criterion_in(stop_early))
                if has_diverged(step, row):
                    ending = Ending("diverged", steps)
                    break
                ending = advised_ending(tracker.history, steps, stop_early)
            if step == last:
                ending = ending or Ending("budget spent", steps)
            tracker.record(step)
            saved.save(step, is_last=ending is not None)
            if ending is not None:
                break
    tracker.end(*ending or Ending("interrupted", steps))
    return tracker.history


def scores_of(readout: Readout, examples: dict[str, Examples]) -> dict[str, float]:
    row: dict[str, float] = {}
    with randomness.preserved():
        for name, (inputs, labels) in examples.items():
            score = evaluation_of(readout, inputs, labels)
            row |= {f"{name}_{field}": value for field, value in score.columns().items()}
    return {name: value for name, value in row.items() if name in SCORES}


def _record(tracker: Tracker, step: int, scores: dict[str, float]) -> dict[str, float]:
    """Where one of the tracker's measures has the name of a score, the measure's value stands."""
    tracker.measure(step, **{n: value for n, value in scores.items() if not tracker.provides(n)})
    tracker.add(step, **scores)
    return scores


def _tracker_for(
    model: nn.Module, optimizer: Optimizer, data: Task, tracker: Tracker | None, every: int
) -> Tracker:
    held = {id(parameter) for group in optimizer.param_groups for parameter in group["params"]}
    if held.isdisjoint(map(id, model.parameters())):
        raise ValueError("optimizer holds none of the model's parameters. Build it from them.")
    if tracker is None:
        tracker = Tracker(model, every=every)
    elif every != 100:
        raise ValueError(f"every is {every}, but a tracker has its own schedule. Pass every to it.")
    if not tracker.watches(model):
        raise ValueError("tracker watches another model. Build it on the one that is trained.")
    if tracker.embedding is not None:
        check_basis(tracker.embedding, data)
    elif tracker.model is model and not tracker.provides("wave_share"):
        tracker.embedding = declared_table(model, data)
    return tracker
