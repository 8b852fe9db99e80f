"""Whether one look at a model says that it generalizes."""

import pytest
import torch
import torch.nn.functional as F
from helpers import accuracies
from torch import nn

import grokmetrics as gm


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


@pytest.mark.parametrize(("threshold", "generalizes"), [(None, False), (0.9, True), (0.93, False)])
def test_one_criterion_judges_a_model_and_a_history(threshold, generalizes):
    labels = torch.arange(200) % 10
    inputs = F.one_hot(labels).float() + torch.rand(200, 10) / 10
    labels[192:] = (labels[192:] + 1) % 10
    task = gm.Task((inputs[:100], labels[:100]), (inputs[100:], labels[100:]))
    found = gm.diagnose(nn.Identity(), task, criterion=gm.Criterion(threshold))
    times = gm.grokking_times(accuracies([0.1, found.test.accuracy]), threshold=threshold)
    assert found.test.accuracy == 0.92
    assert (found.verdict == "generalizes") == (times.generalized is not None) == generalizes


def test_always_giving_a_very_common_answer_is_no_generalization():
    model, labels = nn.Linear(2, 2), (torch.arange(200) % 50 == 0).long()
    model.bias.data[0] = 99
    task = gm.Task(*zip(torch.randn(200, 2).chunk(2), labels.chunk(2), strict=True))
    assert gm.diagnose(model, task).verdict == "does not fit"
