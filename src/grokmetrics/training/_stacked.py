"""Many seeds as one model, for a GPU that a single small network leaves idle."""

import copy
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from grokmetrics._support import checks, randomness
from grokmetrics._support.modules import evaluating, logits_of
from grokmetrics._support.tensors import float64
from grokmetrics.history import History
from grokmetrics.measures import (
    EmbeddingTable,
    Evaluation,
    Loss,
    Objective,
    mean_scores,
    summed_scores,
    table_columns,
)
from grokmetrics.optim import layers
from grokmetrics.tasks import Examples, Task
from grokmetrics.tracking import Schedule
from grokmetrics.training._data import declared_table, examples_for
from grokmetrics.training._progress import SCORES, Progress
from grokmetrics.training._update import updater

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
    steps, schedule = checks.integer("steps", steps, 0), Schedule(every)
    stack, objective = _Stack(models), Objective(tasks[0].train.labels, loss)
    optimizer = make_optimizer(stack.parameters())
    for name in {type(layer).__name__ for layer in layers(optimizer)} & _NOT_ELEMENTWISE:
        raise ValueError(f"make_optimizer uses {name}, which would mix the models. Use sweep.")
    separate = [examples_for(model, task) for model, task in zip(models, tasks, strict=True)]
    examples = {name: _side_by_side([each[name] for each in separate]) for name in separate[0]}
    table = declared_table(models[0], tasks[0])

    def loss_on(batch: Examples) -> Tensor:
        # The sum of the models' means gives each the gradient that it would have alone.
        losses: Tensor = torch.vmap(objective.loss, 1)(stack(batch.inputs), batch.labels)
        return losses.sum()

    update = updater(loss_on, optimizer, None, cuda_graph=cuda_graph)
    rows: dict[int, dict[str, Tensor]] = {}
    with Progress(0, steps, show=progress) as bar:
        for step in range(steps + 1):
            if step > 0:
                update(examples["train"])
                bar.advance()
            if step in (0, steps) or schedule.is_due(step):
                row = stack.measure(examples, table, objective)
                rows[step] = {name: values.cpu() for name, values in row.items()}
                bar.show({name: values.mean().item() for name, values in rows[step].items()})
    stack.copy_to(models)
    return [
        History(
            {"step": step} | {n: v[index] for n, v in row.items()} for step, row in rows.items()
        )
        for index in range(len(models))
    ]


def _side_by_side(sets: list[Examples]) -> Examples:
    inputs, labels = (torch.stack(part, 1) for part in zip(*sets, strict=True))
    return Examples(inputs, labels)


class _Stack(nn.Module):
    """Maps inputs (n, models, ...) to logits (n, models, classes)."""

    def __init__(self, models: Sequence[nn.Module]) -> None:
        super().__init__()
        if len({repr(model) for model in models}) > 1 or list(models[0].buffers()):
            raise ValueError("models must be of one class and shape, without buffers. Use sweep.")
        weights, _ = torch.func.stack_module_state(list(models))
        self.names = list(weights)
        self.weights = nn.ParameterList(nn.Parameter(w, w.requires_grad) for w in weights.values())
        self._template = [copy.deepcopy(models[0])]  # in a list, to hide its own parameters

    def forward(self, inputs: Tensor) -> Tensor:
        template = self._template[0].train(self.training)

        def one(weights: dict[str, Tensor], batch: Tensor) -> Tensor:
            return logits_of(torch.func.functional_call(template, weights, (batch,)))

        stacked = dict(zip(self.names, self.weights, strict=True))
        logits: Tensor = torch.vmap(one, (0, 1), 1, randomness="different")(stacked, inputs)
        return logits

    def measure(
        self, examples: dict[str, Examples], table: EmbeddingTable | None, objective: Objective
    ) -> dict[str, Tensor]:
        """The standard columns, each (models,)."""
        row: dict[str, Tensor] = {}
        with evaluating(self), randomness.preserved():
            for name, (inputs, labels) in examples.items():
                outputs = self(inputs)
                if not objective.is_regression:
                    logits, classes = objective.as_classes(outputs, labels)
                    means = mean_scores(summed_scores(logits, classes), len(labels))
                    columns = (
                        f"{name}_{each}" for each in (*Evaluation._fields, *Evaluation.extras)
                    )
                    row |= {c: v for c, v in zip(columns, means, strict=True) if c in SCORES}
                if not objective.is_plain_cross_entropy:
                    row[f"{name}_loss"] = torch.vmap(objective.loss, 1)(outputs, labels)
            flat = torch.cat([weight.reshape(len(weight), -1) for weight in self.weights], 1)
            row["weight_norm"] = float64(flat).norm(dim=1)
            if table is not None:
                (block,) = table.blocks(self._template[0])
                matrices = self.weights[self.names.index(block.name)][:, block.rows]
                row |= table_columns(matrices, table.basis)
        return row

    @torch.no_grad()
    def copy_to(self, models: Sequence[nn.Module]) -> None:
        for index, model in enumerate(models):
            for parameter, stacked in zip(model.parameters(), self.weights, strict=True):
                parameter.copy_(stacked[index])
