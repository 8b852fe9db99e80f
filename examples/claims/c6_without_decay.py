"""Two ways to generalize with no decay at all."""

import sys

import lab
import torch
from lab import Line, at, when
from torch import nn

import grokmetrics as gm

CLAIM = "C6: weight decay is not necessary for grokking"
CRITERION = (
    "With no decay and no limit on the norm, plain gradient descent reaches 95% test accuracy at "
    "least 1,000 steps after 95% training accuracy, and orthogonal gradients take the paper's "
    "network to 95%."
)


class SquaredMLP(nn.Module):
    """After Kumar et al. (2023): one-hot operands, squared units, unit normal weights."""

    def __init__(self, modulus: int, width: int) -> None:
        super().__init__()
        self.first = nn.Parameter(torch.randn(2 * modulus, width))
        self.second = nn.Parameter(torch.randn(width, modulus))

    def forward(self, pairs: torch.Tensor) -> torch.Tensor:
        one_hot = nn.functional.one_hot(pairs, self.second.shape[1]).flatten(1).float()
        return (one_hot @ self.first).square() @ self.second / self.first.numel()


def gradient_descent(seed: int, steps: int) -> gm.History:
    torch.manual_seed(seed)
    model, data = SquaredMLP(23, 100), gm.modular_addition(23, train_fraction=0.9, seed=seed)
    return gm.train(
        model, torch.optim.SGD(model.parameters(), lr=100), data, steps=steps, loss="mse"
    )


RUNS = {"orthogonal gradients": {"orthogonal": True, "steps": 2_000, "every": 10}}
OTHER_RUNS = {gradient_descent: {"gradient descent": {"steps": 50_000}}}


def compare(runs: lab.Runs) -> list[Line]:
    plain, orthogonal = runs["gradient descent"], runs["orthogonal gradients"]
    return [
        Line("Gradient descent: step of 95% test accuracy", "cited, not run", when(plain)),
        Line("Orthogonal gradients: step of 95% test accuracy", "", when(orthogonal)),
        Line("Gradient descent: step of memorizing", "", when(plain, "memorized")),
        Line("Gradient descent: norm at the start", "", at(plain, "weight_norm", 0)),
        Line("Gradient descent: norm at the end", "", at(plain, "weight_norm")),
        Line("Orthogonal gradients: step of memorizing", "", when(orthogonal, "memorized")),
        Line("Orthogonal gradients: norm at 2,000", "", at(orthogonal, "weight_norm")),
    ]


def judge(runs: lab.Runs) -> str:
    delay = when(runs["gradient descent"], "delay")
    return lab.verdict(
        (delay >= 1_000) & (delay < float("inf")), when(runs["orthogonal gradients"]) <= 2_000
    )


def draw(runs: lab.Runs):
    figure, axes = lab.panels(2, rows=2)
    for column, name in enumerate(runs):
        gm.plot.history(runs[name], ax=axes[column]).set_title(name)
        gm.plot.history(runs[name], ["weight_norm"], ax=axes[2 + column])
    return figure


if __name__ == "__main__":
    lab.main(sys.modules[__name__])
