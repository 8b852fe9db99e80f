"""Many seeds as one model, for a GPU that a single small network leaves idle."""

import copy
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from grokmetrics._support import checks, randomness
from grokmetrics._support.modules import evaluating
from grokmetrics._support.tensors import float64
from grokmetrics.history import Ending, History
from grokmetrics.measures import EmbeddingTable
from grokmetrics.measures.internal import loss_of_the_mean, mean_scores, with_logit_scores
from grokmetrics.optim import layers
from grokmetrics.tasks import Examples, Loss, Task
from grokmetrics.tasks.internal import IGNORED, Objective, Readout, as_task
from grokmetrics.tracking import Schedule
from grokmetrics.training._data import declared_table, examples_for
from grokmetrics.training._progress import SCORES, Progress
from grokmetrics.training._update import decay_of, updater

# These look at a whole tensor, and so would mix the models.
_NOT_ELEMENTWISE = {"NormProjection", "OrthogonalGradients", "LBFGS", "Adafactor", "Muon"}


def train_stacked(
    models: Sequence[nn.Module],
    make_optimizer: Callable[[Iterable[nn.Parameter]], Optimizer],
    tasks: Sequence[Task],
    *,
    steps: int,
    every: int = 100,
    loss: str | Loss | None = None,
    position: int | None = None,
    cuda_graph: bool = False,
    progress: bool = True,
) -> list[History]:
    """Trains models of one shape at once, each on its own task, through `torch.func.vmap`.

    Each model ends with its trained weights, and each history has the standard columns. It is
    for GPUs: on a CPU, `sweep` is faster. The other arguments are those of `train`.

    Args:
        models: Of one class and shape, on one device, without buffers.
        make_optimizer: Takes the stacked parameters. The optimizer must treat each weight on its
            own, as SGD, Adam and the decay wrappers do.
        tasks: One for each model, with equal numbers of examples. Batches are full.

    Returns:
        Each model's `History`.

    Examples:
        >>> from grokmetrics import EmbeddingMLP, modular_addition
        >>> models = [EmbeddingMLP(11) for _ in range(3)]
        >>> tasks = [modular_addition(11, seed=seed) for seed in range(3)]
        >>> histories = train_stacked(models, torch.optim.AdamW, tasks, steps=2, progress=False)
        >>> len(histories), histories[0].steps
        (3, array([0, 2]))
    """
    if not models or len(models) != len(tasks):
        raise ValueError(f"There are {len(models)} models and {len(tasks)} tasks. Pass one each.")
    if len({(task.train[0].shape, task.test[0].shape, task.basis) for task in tasks}) > 1:
        raise ValueError("tasks differ in size or basis. Stack only tasks that agree in both.")
    objective, *others = (as_task(task, loss).objective.at(position) for task in tasks)
    if any(each != objective for each in others):
        raise ValueError("tasks differ in their loss, position or kind of labels. Use sweep.")
    steps, schedule = checks.integer("steps", steps, 0), Schedule(every)
    separate = [examples_for(model, task) for model, task in zip(models, tasks, strict=True)]
    stack = _Stack(models, objective, separate[0]["train"].inputs[:8])
    optimizer = make_optimizer(stack.parameters())
    for name in {type(layer).__name__ for layer in layers(optimizer)} & _NOT_ELEMENTWISE:
        raise ValueError(f"make_optimizer uses {name}, which would mix the models. Use sweep.")
    examples = {name: _side_by_side([each[name] for each in separate]) for name in separate[0]}
    table = declared_table(models[0], tasks[0])

    def total_loss(outputs: Tensor, labels: Tensor) -> Tensor:
        # The sum of the models' means gives each the gradient that it would have alone.
        return stack.losses(outputs, labels).sum()

    update = updater(models[0], stack, total_loss, optimizer, None, cuda_graph=cuda_graph)
    rows: dict[int, dict[str, Tensor]] = {}
    with Progress(0, steps, show=progress) as bar:
        for step in range(steps + 1):
            if step > 0:
                update(examples["train"])
                bar.advance()
            if step in (0, steps) or schedule.is_due(step):
                row = stack.measure(examples, table)
                rows[step] = {name: values.cpu() for name, values in row.items()}
                rows[step] |= {
                    name: torch.full((len(models),), rate, dtype=torch.float64)
                    for name, rate in decay_of(optimizer).items()
                }
                bar.show({name: values.mean().item() for name, values in rows[step].items()})
    stack.copy_to(models)
    return [
        History(
            ({"step": step} | {n: v[index] for n, v in row.items()} for step, row in rows.items()),
            Ending("budget spent" if steps in rows else "interrupted", steps),
        )
        for index in range(len(models))
    ]


def _side_by_side(sets: list[Examples]) -> Examples:
    inputs, labels = (torch.stack(part, 1) for part in zip(*sets, strict=True))
    return Examples(inputs, labels)


class _Stack(nn.Module):
    """Maps inputs (n, models, ...) to outputs (n, models, ...)."""

    def __init__(self, models: Sequence[nn.Module], objective: Objective, inputs: Tensor) -> None:
        super().__init__()
        if len({repr(model) for model in models}) > 1 or list(models[0].buffers()):
            raise ValueError("models must be of one class and shape, without buffers. Use sweep.")
        weights, _ = torch.func.stack_module_state(list(models))
        self.names = list(weights)
        self.weights = nn.ParameterList(nn.Parameter(w, w.requires_grad) for w in weights.values())
        template = copy.deepcopy(models[0])
        self._readouts = {mode: Readout(template, objective) for mode in (False, True)}
        # What kind of outputs they are cannot be looked at inside vmap.
        with randomness.preserved(), torch.no_grad():
            for mode, readout in self._readouts.items():
                readout(inputs, template.train(mode))

    @property
    def _readout(self) -> Readout:
        return self._readouts[self.training]

    def forward(self, inputs: Tensor) -> Tensor:
        template = self._readout.model.train(self.training)

        def one(weights: dict[str, Tensor], batch: Tensor) -> Tensor:
            return self._readout(batch, partial(torch.func.functional_call, template, weights))

        stacked = dict(zip(self.names, self.weights, strict=True))
        outputs: Tensor = torch.vmap(one, (0, 1), 1, randomness="different")(stacked, inputs)
        return outputs

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Each model's mean loss."""
        losses: Tensor = torch.vmap(self._readout.loss, 1)(outputs, labels)
        return losses

    def _scores(self, inputs: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """The fields of each model's `Evaluation`."""
        readout, outputs = self._readout, self(inputs)
        if readout.objective.is_regression:
            of_the_mean = torch.vmap(partial(loss_of_the_mean, readout), (0, 1, 1))
            scores = {"chance_loss": of_the_mean(labels.mean(0), outputs, labels)}
        else:
            logits, classes = readout.classified(outputs, labels)
            counts = (classes != IGNORED).transpose(0, 1).flatten(1)
            each = with_logit_scores(logits, classes.clamp_min(0)).transpose(1, 2).flatten(2)
            counts = counts.to(each.device)
            scores = mean_scores(each.where(counts, 0).sum(2), counts.sum(1))
        if readout.objective.loss != "cross_entropy":
            scores["loss"] = self.losses(outputs, labels)
        return scores

    def measure(
        self, examples: dict[str, Examples], table: EmbeddingTable | None
    ) -> dict[str, Tensor]:
        """The standard columns, each (models,)."""
        with evaluating(self), randomness.preserved():
            scores = {
                f"{split}_{name}": values
                for split, each in examples.items()
                for name, values in self._scores(*each).items()
            }
            row = {name: scores[name] for name in SCORES if name in scores}
            flat = torch.cat([weight.reshape(len(weight), -1) for weight in self.weights], 1)
            row["weight_norm"] = float64(flat).norm(dim=1)
            if table is not None:
                (block,) = table.blocks(self._readout.model)
                matrices = self.weights[self.names.index(block.name)][:, block.rows]
                row |= table.basis.structure(matrices)
        return row

    @torch.no_grad()
    def copy_to(self, models: Sequence[nn.Module]) -> None:
        for index, model in enumerate(models):
            for parameter, stacked in zip(model.parameters(), self.weights, strict=True):
                parameter.copy_(stacked[index])
