"""Many seeds as one model, for a GPU that a single small network leaves idle."""

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from grokmetrics._support.modules import device_of, logits_of
from grokmetrics.data import Examples, Task
from grokmetrics.history import History
from grokmetrics.measures._basis import residue_order
from grokmetrics.measures._evaluation import Loss
from grokmetrics.measures._fourier import wave_shares
from grokmetrics.optim._wrapper import layers
from grokmetrics.tracking import Tracker
from grokmetrics.training._losses import cross_entropy64, loss_function
from grokmetrics.training._train import own_table, train

# These look at a whole tensor, and so would mix the models.
_NOT_ELEMENTWISE = {"NormProjection", "OrthogonalGradients", "LBFGS", "Adafactor", "Muon"}


def train_stacked(
    models: Sequence[nn.Module],
    make_optimizer: Callable[[Iterable[nn.Parameter]], Optimizer],
    tasks: Sequence[Task],
    *,
    steps: int,
    every: int = 100,
    loss: str | Loss = "cross_entropy",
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
    table, *_ = [own_table(model, task) for model, task in zip(models, tasks, strict=True)]
    stack = _Stack(models)
    optimizer = make_optimizer(stack.parameters())
    for name in {type(layer).__name__ for layer in layers(optimizer)} & _NOT_ELEMENTWISE:
        raise ValueError(f"make_optimizer uses {name}, which would mix the models. Use sweep.")
    device = device_of(stack, torch.device("cpu"))

    def stacked_examples(sets: list[Examples]) -> Examples:
        return Examples(*(torch.stack(part, 1).to(device) for part in zip(*sets, strict=True)))

    data = Task(
        stacked_examples([t.train for t in tasks]), stacked_examples([t.test for t in tasks])
    )
    criterion = loss_function(loss)
    reported = cross_entropy64 if loss == "cross_entropy" else criterion

    def total_loss(logits: Tensor, labels: Tensor) -> Tensor:
        if not logits.requires_grad:  # train's own check, so that one diverged model stops no other
            return logits.new_zeros(())
        # The sum of the models' means gives each the gradient that it would have alone.
        total: Tensor = torch.vmap(criterion, 1)(logits, labels).sum()
        return total

    def per_model(stack: _Stack) -> dict[str, Tensor]:
        row = {}
        for name, (inputs, labels) in (("train", data.train), ("test", data.test)):
            logits = stack(inputs)
            row[f"{name}_loss"] = torch.vmap(reported, 1)(logits, labels)
            row[f"{name}_accuracy"] = (logits.argmax(2) == labels).double().mean(0)
        squares = [w.double().reshape(len(models), -1).square().sum(1) for w in stack.weights]
        row["weight_norm"] = torch.stack(squares).sum(0).sqrt()
        if table is not None:
            embeddings = stack.weights[stack.names.index("embed.weight")]
            matrices = embeddings[:, list(residue_order(table.modulus, table.basis))]
            row["wave_share"] = wave_shares(matrices, min(5, matrices.shape[1] // 2))
        return row

    tracker = Tracker(stack, measures={"each": per_model}, every=every)
    options: dict[str, Any] = {"cuda_graph": cuda_graph, "progress": progress}
    together = train(
        stack, optimizer, data, steps=steps, loss=total_loss, tracker=tracker, **options
    )

    columns = {
        name.removeprefix("each_"): together[name].reshape(len(together), len(models))
        for name in together.columns
        if name.startswith("each_")
    }
    histories = []
    for index, model in enumerate(models):
        with torch.no_grad():
            for parameter, stacked in zip(model.parameters(), stack.weights, strict=True):
                parameter.copy_(stacked[index])
        histories.append(
            History(
                {"step": step, **{name: values[row, index] for name, values in columns.items()}}
                for row, step in enumerate(together.steps)
            )
        )
    return histories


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
