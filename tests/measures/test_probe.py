import numpy as np
import pytest
import torch
from torch import nn

import grokmetrics as gm
from grokmetrics import measures


def split(inputs, labels):
    return gm.Task(*zip(inputs.chunk(2), labels.chunk(2), strict=True))


def test_it_reaches_the_bayes_accuracy_of_two_gaussians():
    labels, mixing = torch.randint(2, (16_000,)), torch.randn(5, 5)
    inputs = (torch.randn(16_000, 5) + 2 * labels[:, None] * torch.eye(5)[0]) @ mixing
    found = measures.probe(nn.Sequential(nn.Identity()), split(inputs, labels), "0")
    assert found == pytest.approx((0.8413, 0.8413, 0.5), abs=0.015)  # Φ(1)


def test_float_targets_get_the_variance_that_least_squares_explains():
    inputs, model = torch.randn(4000, 3), nn.Sequential(nn.Linear(3, 20), nn.ReLU())
    task = split(inputs, inputs[:, 0].abs())
    train, test = (np.c_[model(x).detach(), np.ones(2000)] for x, _ in (task.train, task.test))
    errors = test @ np.linalg.lstsq(train, task.train.labels.numpy())[0] - task.test.labels.numpy()
    found = measures.probe(model, task, "1")
    assert found.accuracy == pytest.approx(
        1 - np.mean(errors**2) / task.test.labels.var().item(), abs=0.01
    )
    assert found.control < 0.02


@pytest.mark.parametrize("width", [300, 3000])
def test_a_layer_that_could_memorize_the_labels_scores_at_chance(width):
    model = nn.Sequential(nn.Linear(10, width), nn.ReLU())
    inputs = torch.randn(600, 10)
    assert measures.probe(model, split(inputs, torch.randint(4, (600,))), "1").accuracy < 0.35
    assert measures.probe(model, split(inputs, (inputs[:, 0] > 0).long()), "1").accuracy > 0.85


def test_it_reads_the_answers_position_unless_told_another():
    model, task = gm.Transformer(11), gm.modular_addition(11, train_fraction=0.8)
    second = [each.inputs[:, 1].numpy() + 100 for each in (task.train, task.test)]
    scores = [
        measures.probe(model, task, site, labels=second).accuracy
        for site in ("embed", gm.Activations("embed", position=2), gm.Heads(0))
    ]
    assert scores[0] < 0.2 < 0.9 < min(scores[1:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": torch.zeros(36)}, "Pass a pair"),
        ({"labels": ([0], [1])}, "Pass one each"),
        ({"site": "hiden"}, "hidden"),
        ({"site": 3}, "site is 3"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        measures.probe(gm.EmbeddingMLP(11), gm.modular_addition(11), **{"site": "hidden"} | options)
