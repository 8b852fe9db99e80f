import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import answers_of, as_sentences
from scipy import stats
from torch import nn

import grokmetrics as gm


@pytest.mark.parametrize(
    ("group", "order", "involutions"),
    [("C12", 12, 1), ("D7", 14, 7), ("D4", 8, 5), ("Q8", 8, 1), ("S4", 24, 9), ("A5", 60, 15)],
)
def test_named_groups_are_the_ones_named(group, order, involutions):
    table = answers_of(gm.group_task(group))
    assert torch.equal(table[table], table[:, table])
    assert (len(table), int((table.diagonal() == 0).sum()) - 1) == (order, involutions)
    assert torch.equal(answers_of(gm.group_task(table)), table)


@pytest.mark.parametrize("group", ["S7", "S999999", "Q6", "M11", "C1"])
def test_other_groups_are_refused_at_once(group):
    with pytest.raises(ValueError, match=group):
        gm.group_task(group)


@pytest.mark.parametrize("bits", [8, 40, 100])
def test_parity_strings_are_distinct_and_rightly_labeled(bits):
    task = gm.sparse_parity(bits, 3, train_size=156, test_size=100)
    inputs, labels = (torch.cat(each) for each in zip(task.train, task.test, strict=True))
    assert len(inputs.unique(dim=0)) == 256
    assert torch.equal(labels, ((inputs[:, :3] < 0).sum(1) + 1) % 2)
    assert inputs.mean(0).abs().max() < 0.3


@pytest.mark.parametrize("operation", ["add", "divide", lambda a, b: 2 * a + 3 * b])
def test_sentences_and_one_hot_inputs_keep_the_basis_of_their_answers(operation):
    task = gm.modular_task(operation, 11)
    one_hot = gm.Task(
        *((F.one_hot(x, 11).flatten(1).float(), y) for x, y in (task.train, task.test))
    )
    for own in (as_sentences(task), one_hot):
        assert own.basis == task.basis
        assert torch.equal(own.layout.inputs(task.test.inputs), own.test.inputs)
        assert len(own.unmirrored_test.labels) == len(task.unmirrored_test.labels)


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
@pytest.mark.parametrize(
    "coding", [lambda y: y, torch.Tensor.float, lambda y: 2 * y - 1, torch.Tensor.bool]
)
def test_one_logit_is_scored_as_torch_scores_it(shape, coding):
    logits, labels = torch.randn(50), torch.randint(2, (50,))
    score = gm.evaluate(nn.Identity(), logits.view(shape), coding(labels), batch_size=16)
    assert score.loss == pytest.approx(
        F.binary_cross_entropy_with_logits(logits, labels.float()).item()
    )
    assert score.accuracy == ((logits > 0) == labels).double().mean()
    margins = logits * (2 * labels - 1)
    assert score.margin_score == pytest.approx(
        (margins.mean() / margins.std(correction=0)).item(), rel=1e-4
    )


@pytest.mark.parametrize(("outputs", "shape"), [(1, (40,)), (1, (40, 1)), (3, (40, 3))])
def test_a_regression_trains_as_a_plain_loop_does_and_has_no_accuracy(outputs, shape):
    inputs, targets = torch.randn(40, 2), torch.randn(shape)
    task, model, plain = (
        gm.Task((inputs, targets), (inputs + 1, targets)),
        nn.Linear(2, outputs),
        nn.Linear(2, outputs),
    )
    plain.load_state_dict(model.state_dict())
    tracker = gm.Tracker(model, measures={"other": lambda m: gm.evaluate(m, *task.test)})
    history = gm.train(
        model, torch.optim.SGD(model.parameters(), 0.1), task, steps=3, tracker=tracker
    )
    optimizer = torch.optim.SGD(plain.parameters(), 0.1)
    for _ in range(4):
        optimizer.zero_grad()
        (loss := F.mse_loss(plain(inputs).view(shape), targets)).backward()
        optimizer.step()
    assert history["train_loss"][-1] == pytest.approx(loss.item())
    assert {name.removesuffix("_loss") for name in history.columns} == {
        "train",
        "test",
        "test_chance",
        "weight_norm",
        "other",
        "other_chance",
    }


def test_one_logit_models_train_alone_and_stacked():
    def model():
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 1))

    def adam(parameters):
        return torch.optim.Adam(parameters, 0.02)

    task, alone = gm.sparse_parity(8, 2, train_size=150, test_size=100), model()
    history = gm.train(alone, adam(alone.parameters()), task, steps=100)
    (stacked,) = gm.train_stacked([model()], adam, [task], steps=100)
    assert history["test_accuracy"][-1] == 1
    assert list(stacked) == [pytest.approx(row, rel=1e-2) for row in history]


def test_the_logit_score_is_the_right_logits_z_score_over_that_of_the_best_by_chance():
    logits, labels = torch.randn(300, 17), torch.arange(300) % 17
    logits[range(300), labels] += 2
    expected = stats.zscore(logits.double(), axis=1)[range(300), labels].mean()
    for each in (logits, 7 * logits + 100):
        found = gm.evaluate(nn.Identity(), each, labels, batch_size=64).logit_score
        assert found == pytest.approx(expected / (2 * np.log(17)) ** 0.5, rel=1e-4)
    assert gm.evaluate(nn.Identity(), torch.zeros(300, 17), labels).logit_score == 0
