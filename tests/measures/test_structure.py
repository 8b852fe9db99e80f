"""The measures of what is learned and where, against naive versions and planted circuits."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import answers_of, small_mlp
from torch import nn

import grokmetrics as gm
from grokmetrics import measures

TASKS = {
    "add": gm.modular_addition(12),
    "2a + 3b": gm.modular_task(lambda a, b: 2 * a + 3 * b, 11),
    "S4": gm.group_task("S4"),
}
every_task = pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)


def projector(task, role, *components):
    return task.basis.of(role).project(torch.eye(task.modulus, dtype=torch.float64), components)


class Lookup(nn.Module):
    def __init__(self, logits):
        super().__init__()
        self.logits = logits

    def forward(self, pairs):
        return self.logits[pairs.unbind(1)]


@every_task
def test_similarity_is_the_cosine_with_the_projector(task):
    model = small_mlp(task.modulus)
    logits = model(task.test.inputs).detach().double()
    logits = (logits - logits.mean(1, keepdim=True)).flatten()
    templates = (
        projector(task, "answer", k)[task.test.labels].flatten() for k in task.basis.components
    )
    expected = [0, *(F.cosine_similarity(logits, each, dim=0) for each in templates)]
    np.testing.assert_allclose(
        measures.logit_similarity(model, task).similarity, expected, atol=1e-6
    )


@every_task
def test_a_planted_rule_is_key_sufficient_and_necessary_and_a_table_is_not(task):
    logits, options = 50 * projector(task, "answer", 3)[answers_of(task)], {"basis": task.basis}
    assert measures.key_components(Lookup(logits + torch.randn_like(logits)), task) == [3]
    kept = measures.restricted_loss(logits, [3], *task.test, **options)
    dropped = measures.excluded_loss(logits, [3], *task.train, **options)
    assert kept.loss == pytest.approx(gm.evaluate(Lookup(logits), *task.test).loss)
    assert (kept.control_loss, dropped.loss) == pytest.approx([math.log(task.modulus)] * 2)

    table, (a, b), labels = torch.randn_like(logits), task.train.inputs.T, task.train.labels
    table[a, b, labels] = table[b, a, labels] = 20
    assert measures.key_components(Lookup(table), task) == []


@every_task
def test_neurons_match_the_explicit_tensor_product(task, monkeypatch):
    monkeypatch.setattr("grokmetrics.measures._neurons.BATCH_SIZE", 60)
    model, n = small_mlp(task.modulus), task.modulus
    model.hidden.bias.data[0] = -99
    values = gm.Activations("activation").read(model, task.layout.all_pairs()).double()
    values = values - values.mean(0)
    spaces = (
        torch.kron(*(projector(task, role, 0, k).contiguous() for role in ("first", "second")))
        for k in task.basis.components
    )
    shares = torch.stack(
        [(space @ values).square().sum(0) for space in spaces]
    ) / values.square().sum(0)
    neurons = measures.neuron_components(model, task, "activation")
    np.testing.assert_allclose(neurons.explained[1:], shares.amax(0)[1:], atol=1e-5)
    assert neurons.component.tolist() == [-1, *(shares.argmax(0)[1:] + 1).tolist()]
    noise = measures.neuron_components(Lookup(torch.randn(n, n, 500)), task, "")
    assert noise.chance <= noise.explained.mean() < 2 * noise.chance


def test_answer_shares_match_an_analysis_of_variance_and_noise_sits_at_chance():
    task, model = gm.modular_addition(59), small_mlp(59)
    values, labels = (
        gm.Activations("activation").read(model, task.test.inputs).double(),
        task.test.labels,
    )
    means = torch.stack([values[labels == label].mean(0) for label in range(59)])[labels]
    expected = (means.var(0).sum() / values.var(0).sum()).item()
    assert measures.answer_shares(model, task).share["activation"] == pytest.approx(
        expected, rel=1e-4
    )
    shares, chance = measures.answer_shares(Lookup(torch.randn(59, 59, 200)), task)
    assert list(shares.values()) == [pytest.approx(chance, rel=0.05)]


def test_a_regressions_share_is_r_squared():
    inputs = torch.randn(300, 1)
    targets = inputs[:, 0] + torch.randn(300)
    (share,) = measures.answer_shares(
        nn.Identity(), gm.Task(*[(inputs, targets)] * 2)
    ).share.values()
    assert share == pytest.approx(np.corrcoef(inputs[:, 0], targets)[0, 1] ** 2, rel=1e-4)


def test_each_measure_can_be_tracked():
    task, model = TASKS["S4"], small_mlp(24)
    tracked = {
        "logit": lambda m: measures.logit_similarity(m, task),
        "keys": lambda m: len(measures.key_components(m, task)),
        "neurons": lambda m: measures.neuron_components(m, task, "activation"),
        "answer": lambda m: measures.answer_shares(m, task),
    }
    tracker = gm.Tracker(model, measures=tracked)
    history = gm.train(model, torch.optim.Adam(model.parameters()), task, steps=1, tracker=tracker)
    assert history["logit_similarity"].shape == (2, 5)
    assert {"keys", "neurons_clustered", "answer_share_hidden", "concentration"} <= set(
        history.columns
    )


@pytest.mark.full_length
def test_the_fast_curve_is_near_the_exact_one():
    task, model = (
        gm.modular_addition(101, train_fraction=0.5),
        gm.EmbeddingMLP(101, embed_dim=32, hidden_dim=96),
    )
    gm.train(model, gm.L2Penalty(torch.optim.Adam(model.parameters(), 0.01), 3e-5), task, steps=400)
    table = gm.EmbeddingTable("embed.weight", 101)
    exact, fast = (
        gm.ablation_curve(model, table, *task.train, draws=2, exact=e) for e in (True, False)
    )
    assert exact.keep[-1] > 0.9
    assert 0 < np.abs(np.array(exact[:4]) - np.array(fast[:4])).max() < 0.03


def test_an_ignored_label_counts_as_no_example():
    model, task = gm.EmbeddingMLP(13), gm.modular_addition(13)
    inputs, labels = task.test
    skipping, shorter = (
        gm.Task(task.train, test, 13, "plain")
        for test in (
            (inputs, labels.index_fill(0, torch.tensor([0]), -100)),
            (inputs[1:], labels[1:]),
        )
    )
    torch.testing.assert_close(
        *(gm.measures.logit_similarity(model, t) for t in (skipping, shorter))
    )
    assert gm.diagnose(model, skipping).key_components == []
    logits, bits = torch.tensor([3.0, -3.0, 3.0]), torch.tensor([1.0, -100.0, 0.0])
    assert gm.evaluate(torch.nn.Identity(), logits, bits).accuracy == 0.5
