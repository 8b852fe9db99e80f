"""Every kind of output, through every entry point, against losses and accuracies taken by hand."""

import copy
from typing import NamedTuple

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import grokmetrics as gm
from grokmetrics import measures

PAIRS, TABLE = gm.modular_addition(7, train_fraction=0.6), gm.EmbeddingTable("embed.weight", 7)


class Net(nn.Module):
    def __init__(self, width, ending):
        super().__init__()
        self.embed, self.relu, self.out = nn.Embedding(7, 8), nn.ReLU(), nn.Linear(8, width)
        self.ending = ending

    def forward(self, pairs):
        first, second = self.embed(pairs).unbind(1)
        return self.ending(self.out(self.relu(first * second.roll(1, 1) + first)))


class Kind(NamedTuple):
    width: int
    ending: object
    labels: object  # from the answers
    loss: object  # from outputs and labels
    guess: object  # the label that the outputs stand for
    options: dict = {}  # noqa: RUF012


def same(values):
    return values


def best(outputs):
    return outputs.argmax(-1)


def is_odd(answers):
    return (answers % 2).float()


def in_a_sequence(logits):
    return torch.stack([logits, -logits], 1)


KINDS = {
    "logits": Kind(7, same, same, F.cross_entropy, best),
    "one logit": Kind(
        1, same, is_odd,
        lambda z, y: F.binary_cross_entropy_with_logits(z[:, 0], y), lambda z: z[:, 0] > 0,
    ),
    "a sigmoid": Kind(
        1, torch.sigmoid, is_odd,
        lambda p, y: F.binary_cross_entropy(p[:, 0], y), lambda p: p[:, 0] > 0.5,
    ),
    "a sigmoid, by squares": Kind(
        1, lambda z: z[:, 0].sigmoid(), lambda a: a % 2,
        lambda p, y: F.mse_loss(p, y.float()), lambda p: p > 0.5, {"loss": "mse"},
    ),
    "a softmax": Kind(7, lambda z: z.softmax(-1), same, lambda p, y: F.nll_loss(p.log(), y), best),
    "a log-softmax": Kind(7, lambda z: z.log_softmax(-1), same, F.nll_loss, best),
    "a sequence": Kind(
        7, in_a_sequence, same,
        lambda z, y: F.cross_entropy(z[:, 0], y), lambda z: best(z[:, 0]), {"position": 0},
    ),
    "a label for each position": Kind(
        7, in_a_sequence, lambda a: torch.stack([a, torch.full_like(a, -100)], 1),
        lambda z, y: F.cross_entropy(z.mT, y), best,
    ),
    "one-hot labels": Kind(
        7, same, lambda a: F.one_hot(a, 7).float(), F.mse_loss, lambda z: F.one_hot(best(z), 7),
    ),
    "a regression": Kind(1, same, lambda a: a / 3, lambda z, y: F.mse_loss(z[:, 0], y), None),
}  # fmt: skip


@pytest.fixture(params=KINDS)
def case(request):
    kind = KINDS[request.param]
    sets = [(inputs, kind.labels(answers)) for inputs, answers in (PAIRS.train, PAIRS.test)]
    return kind, Net(kind.width, kind.ending), gm.Task(*sets, **kind.options)


def by_hand(kind, model, examples):
    outputs, labels = model(examples.inputs).detach(), examples.labels
    scores = {"loss": kind.loss(outputs, labels).item()}
    if kind.guess is not None:
        is_right = (kind.guess(outputs) == labels) | (labels == -100)
        scores["accuracy"] = is_right.reshape(len(labels), -1).all(1).double().mean().item()
    return scores


def assert_scores(found, expected):
    assert {name: getattr(found, name) for name in expected} == pytest.approx(expected, rel=1e-5)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("is_stacked", [False, True])
def test_training_minimizes_the_loss_that_it_logs(case, is_stacked):
    kind, model, task = case
    plain = copy.deepcopy(model)
    optimizer = torch.optim.SGD(plain.parameters(), 0.1)
    for _ in range(5):
        optimizer.zero_grad()
        kind.loss(plain(task.train.inputs), task.train.labels).backward()
        optimizer.step()
    if is_stacked:
        models = [model, Net(kind.width, kind.ending)]
        history = gm.train_stacked(models, lambda p: torch.optim.SGD(p, 0.1), [task] * 2, steps=5)[
            0
        ]
    else:
        history = gm.train(model, torch.optim.SGD(model.parameters(), 0.1), task, steps=5)
    torch.testing.assert_close(model.state_dict(), plain.state_dict())
    for split, examples in (("train", task.train), ("test", task.test)):
        for name, value in by_hand(kind, plain, examples).items():
            assert history[f"{split}_{name}"][-1] == pytest.approx(value, rel=1e-5)
    if kind.guess is None:
        assert history["test_chance_loss"] == pytest.approx(
            task.test.labels.var(correction=0).item()
        )


def test_evaluate_a_tracker_and_diagnose_agree_with_it(case):
    kind, model, task = case
    expected = by_hand(kind, model, task.test)
    assert_scores(gm.evaluate(model, *task.test, batch_size=7, **kind.options), expected)
    assert_scores(gm.diagnose(model, task).test, expected)
    tracker = gm.Tracker(
        model, measures={"test": lambda m: gm.evaluate(m, *task.test, **kind.options)}
    )
    tracker.record(0)
    assert tracker.history["test_loss"] == pytest.approx(expected["loss"], rel=1e-5)


def test_ablations_agree_with_it(case):
    kind, model, task = case
    position = kind.options.get("position")
    if kind.guess is None:
        with pytest.raises(ValueError, match="regression"):
            gm.ablation_curve(model, TABLE, *task.test)
        return
    curve = gm.ablation_curve(model, TABLE, *task.test, position=position)
    ablated = gm.ablate(model, TABLE, keep=gm.top_frequencies(TABLE(model), 1))
    assert curve.keep[1] == by_hand(kind, ablated, task.test)["accuracy"]
    assert curve.drop[0] == by_hand(kind, model, task.test)["accuracy"]


@pytest.mark.parametrize(
    "case", ["a softmax", "a log-softmax", "a sequence", "one-hot labels"], indirect=True
)
def test_the_measures_of_a_group_see_the_logits_behind_any_ending(case):
    _, model, task = case
    bare = copy.deepcopy(model)
    bare.ending = same
    for measure in (
        lambda m, t: measures.logit_similarity(m, t).similarity,
        lambda m, t: measures.pair_logits(m, t).log_softmax(2),
        lambda m, t: measures.neuron_components(m, t, "relu").explained,
        lambda m, t: measures.answer_shares(m, t).share["relu"],
        lambda m, t: measures.clock_or_pizza(m, TABLE, t).accuracy,
        measures.key_components,
    ):
        torch.testing.assert_close(measure(model, task), measure(bare, PAIRS), rtol=1e-4, atol=1e-5)


def test_a_softmax_that_only_evaluation_applies_is_not_undone_in_training():
    ours = Net(7, same)
    plain = copy.deepcopy(ours)
    ours.ending = lambda z: z if ours.training else z.softmax(-1)
    ours, plain = (
        gm.train(m, torch.optim.SGD(m.parameters(), 0.1), PAIRS, steps=5) for m in (ours, plain)
    )
    assert ours["test_loss"] == pytest.approx(plain["test_loss"], rel=1e-5)


def test_a_basis_given_with_one_hot_labels_is_used():
    sets = [
        (inputs[:15], F.one_hot(answers[:15], 7).float())
        for inputs, answers in (PAIRS.train, PAIRS.test)
    ]
    for basis in ("plain", PAIRS.basis):
        assert gm.diagnose(Net(7, same), gm.Task(*sets, 7, basis)).power.shape == (4,)


def test_stacked_tasks_must_share_their_objective():
    other = gm.Task(PAIRS.train, PAIRS.test, 7, loss="mse")
    with pytest.raises(ValueError, match="differ in their loss"):
        gm.train_stacked([Net(7, same), Net(7, same)], torch.optim.SGD, [PAIRS, other], steps=1)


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
