"""What to change, so that a stuck run generalizes."""

import warnings

from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
lazy from tqdm.auto import tqdm

from grokmetrics._support import checks, randomness
from grokmetrics.branching._learner import Learner
from grokmetrics.branching._remedy import Remedy, remedy_from
from grokmetrics.branching._search import Search
from grokmetrics.branching._trial import Bench
from grokmetrics.criterion import Criterion, criterion_of
from grokmetrics.diagnosis.internal import without_overlap
from grokmetrics.history import History
from grokmetrics.tasks import Examples, Loss, Task
from grokmetrics.tasks.internal import as_task
from grokmetrics.training import examples_for, in_sweep

_FEWEST_TEST_EXAMPLES = 40
_MOST_SCORED = {"train": 500, "test": 2000}  # at every row


def find_remedy(
    model: nn.Module,
    optimizer: Optimizer,
    task: Task,
    *,
    budget: int = 5000,
    batch_size: int | None = None,
    seed: int = 0,
    after: int | None = None,
    every: int = 50,
    loss: str | Loss | None = None,
    position: int | None = None,
    scheduler: LRScheduler | None = None,
    criterion: Criterion | None = None,
    progress: bool = True,
) -> Remedy:
    """Searches for a learning rate and a weight decay under which a stuck run generalizes.

    Copies of the run get a short trial under up to four pairs of rate and decay, and one unchanged.
    Three get a second, and are then followed in turn. When one stalls, its decay is raised if it
    only memorizes, and its rate is cut near the goal. All of that is judged on one half of the test
    set, and the result is reported on the other.

    Your model, optimizer and random state are left as they are. Ctrl-C returns what it has.

    Args:
        model: The run's model, as it is now.
        optimizer: Its optimizer.
        task: As for `train`, with at least 40 test examples that it does not train on.
        budget: The most steps to spend, over all trials.
        batch_size: Your loop's, since the remedy depends on it. None is the full batch.
        seed: Orders the mini-batches, and splits the test set.
        after: As for `branch`.
        every: The most steps between two looks at a trial.
        loss: As for `train`.
        position: As for `train`.
        scheduler: The run's scheduler, for the unchanged trial. A remedy takes its place.
        criterion: What generalized means, in the columns that `train` logs.
        progress: Show a bar.

    Returns:
        A `Remedy`. Print it for the lines to paste, what each trial reached and the cost.

    Raises:
        ValueError: If the optimizer is another model's, or the test set is too small to halve.

    Examples:
        >>> import torch
        >>> from grokmetrics import EmbeddingMLP, modular_addition
        >>> model, task = EmbeddingMLP(11), modular_addition(11, train_fraction=0.1)
        >>> remedy = find_remedy(model, torch.optim.AdamW(model.parameters()), task, budget=50)
        >>> remedy.step, remedy.trials[0].name
        (None, 'no change')
    """
    budget, every = checks.integer("budget", budget, 1), checks.integer("every", every, 1)
    if (criterion := criterion_of(criterion)).sustain != 1:
        raise ValueError(
            f"criterion has sustain={criterion.sustain!r}, but a trial ends soon after it meets "
            "the goal. Leave sustain out."
        )
    parent, task = Learner.copied_from(model, optimizer, scheduler), as_task(task, loss)
    task, is_held_out, _ = without_overlap(task)
    if not is_held_out:
        raise ValueError("task has no test example that it does not train on. Hold some out.")
    examples = examples_for(model, task)
    choosing, reporting = _halves(examples["test"], seed)
    scored = {
        "train": _rows(examples["train"], seed, slice(_MOST_SCORED["train"])),
        "test": choosing,
    }
    objective, after = task.objective.at(position), parent.updates_done(after)
    bench = Bench(
        objective,
        examples["train"],
        scored,
        criterion,
        batch_size,
        seed,
        after,
        every,
    )
    shown, is_interrupted = progress and not in_sweep.get(), False
    with randomness.preserved(), tqdm(total=budget, unit="step", disable=not shown) as bar:
        search = Search(bench, parent, budget, bar)
        whole_test = scored | {"test": examples["test"]}
        whole = History([{"step": 0, **bench.scores(parent.model, **whole_test)}])
        if (test := bench.curves(whole)[1]).reached[0]:
            summary = f"It has generalized already: {test.words} is {test.show(test.values[0])}."
            score = float(test.values[0])
            return Remedy(None, "", parent.model, 0, score, 0, (), summary, criterion)
        try:
            search.run()
        except KeyboardInterrupt:
            if in_sweep.get():  # or it would save half a search as finished
                raise
            warnings.warn("Interrupted; returning what has been found so far.", stacklevel=2)
            is_interrupted = True
        return remedy_from(search, reporting, is_interrupted=is_interrupted)


def _halves(test: Examples, seed: int) -> tuple[Examples, Examples]:
    if (count := len(test.labels)) < _FEWEST_TEST_EXAMPLES:
        raise ValueError(
            f"task has {count} unseen test examples, among which a remedy could be luck. Hold "
            f"out at least {_FEWEST_TEST_EXAMPLES}."
        )
    middle = min(count // 2, _MOST_SCORED["test"])
    return _rows(test, seed, slice(middle)), _rows(test, seed, slice(middle, None))


def _rows(examples: Examples, seed: int, part: slice) -> Examples:
    """This part of them, once they are shuffled."""
    rows = randomness.sample(len(examples.labels), len(examples.labels), seed)[part]
    return Examples(examples.inputs[rows], examples.labels[rows])
