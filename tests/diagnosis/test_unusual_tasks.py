"""Outputs, labels and splits that could be misread."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import grokmetrics as gm


class Functional(nn.Linear):
    def forward(self, inputs):
        return torch.sigmoid(super().forward(inputs))[:, 0]


@pytest.mark.parametrize("is_module", [True, False])
def test_a_sigmoids_outputs_are_probabilities(is_module):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 1), nn.Sigmoid(), nn.Flatten(0))
    model = model if is_module else Functional(4, 1)
    inputs = torch.randn(200, 4)
    outputs = model(inputs).detach()
    labels = (outputs > outputs.median()).float()
    for loss in (None, nn.BCELoss()):
        found = gm.evaluate(model, inputs, labels, loss=loss, batch_size=64)
        assert found.accuracy == pytest.approx(((outputs > 0.5) == labels).double().mean().item())
        assert found.loss == pytest.approx(F.binary_cross_entropy(outputs, labels).item(), rel=1e-5)


def test_logits_that_lie_between_0_and_1_stay_logits():
    model = nn.Sequential(nn.Sigmoid(), nn.Linear(1, 1, bias=False))
    nn.init.constant_(model[1].weight, 0.3)
    assert gm.evaluate(model, torch.randn(20, 1), torch.ones(20, dtype=torch.long)).accuracy == 1


def test_one_hot_labels_are_refused_by_cross_entropy_and_understood_by_diagnose():
    inputs = torch.randn(200, 5, generator=torch.Generator().manual_seed(0))
    hot, model = F.one_hot(inputs.argmax(1)).float(), nn.Linear(5, 5, bias=False)
    nn.init.eye_(model.weight)
    task = gm.Task((inputs[:100], hot[:100]), (inputs[100:], hot[100:]))
    with pytest.raises(ValueError, match="argmax"):
        gm.train(model, torch.optim.SGD(model.parameters()), task, steps=1, loss="cross_entropy")
    assert gm.diagnose(model, task).verdict == "generalizes"


def test_no_small_untrained_network_generalizes_by_luck():
    task = gm.group_task("S3")
    for seed in range(12):
        torch.manual_seed(seed)
        assert gm.diagnose(gm.EmbeddingMLP(6), task).verdict == "does not fit"


def test_training_examples_in_the_test_set_earn_no_credit():
    torch.manual_seed(0)
    task, model = gm.modular_addition(13, train_fraction=0.5), gm.EmbeddingMLP(13)
    gm.train(model, torch.optim.Adam(model.parameters()), task, steps=100, progress=False)
    everything = tuple(torch.cat(pair) for pair in zip(task.train, task.test, strict=True))
    found = gm.diagnose(model, gm.Task(task.train, everything))
    assert found.verdict == "memorizes"
    assert f"{len(task.train.labels)} test examples are left out" in " ".join(found.left_out)


def test_a_convolutions_axis_is_asked_for():
    model, images = nn.Sequential(nn.Conv2d(1, 3, 1)), torch.randn(2, 1, 4, 4)
    with pytest.raises(ValueError, match="axis=1"):
        gm.ablate(model, gm.Activations("0"), drop=[0])(images)
    outputs = gm.ablate(model, gm.Activations("0", axis=1), drop=[0])(images)
    assert torch.equal(outputs[:, 1:], model(images)[:, 1:])
    assert not outputs[:, 0].any()
