"""Networks and tasks on which a diagnosis could say something false."""

import copy
import functools
import json
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import zoo
from helpers import plain_mlp
from torch import nn
from torch.nn.utils import prune

import grokmetrics as gm
from grokmetrics.cli import main

P = 23
TASK = gm.modular_addition(P, train_fraction=0.8)


def text(found):
    return " ".join(found.sentences)


@functools.cache
def grokked():
    torch.manual_seed(0)
    model = gm.EmbeddingMLP(P, embed_dim=32, hidden_dim=96)
    optimizer = gm.L2Penalty(torch.optim.Adam(model.parameters(), 0.01), 3e-4)
    gm.train(model, optimizer, TASK, steps=800, progress=False)
    found = gm.diagnose(model, TASK)
    assert found.verdict == "generalizes"
    assert 0 < len(found.key_components) < 11
    return plain_mlp(model), found.key_components


def circle(frequency, angles):
    angles = angles * frequency * 2 * math.pi
    return torch.stack([angles.cos(), angles.sin()], 1)


class OneWave(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Parameter(circle(3, torch.arange(P) / P))
        self.register_buffer("answers", torch.view_as_complex(self.table.data.clone()))

    def forward(self, pairs):
        product = torch.view_as_complex(self.table[pairs]).prod(1, keepdim=True)
        return (5 * (product * self.answers.conj()).real).exp()


def test_harmonics_in_the_logits_are_called_harmonics():
    found = gm.diagnose(OneWave(), TASK)
    assert (found.key_components, sorted(found.harmonics)) == ([3], [6, 9, 11])
    assert "It uses 1 of the 11 frequencies: 3." in text(found)
    assert "which are harmonics" in text(found)


class LongTail(nn.Module):
    """One strong wave, which only tells the answer's neighborhood, and many weak ones."""

    def __init__(self):
        super().__init__()
        waves = torch.stack([circle(k, torch.arange(59) / 59) for k in range(1, 30)], 1)
        self.table, self.answers = (
            nn.Parameter(waves.flatten(1).clone()),
            torch.view_as_complex(waves),
        )

    def forward(self, pairs):
        product = torch.view_as_complex(self.table[pairs].unflatten(2, (-1, 2))).prod(1)
        weights, bias = torch.tensor([8.0] + [0.15] * 28), 4 * self.answers[:, 0]
        return (weights * product @ self.answers.conj().T + bias).real


def test_it_says_how_many_it_takes_to_be_sufficient():
    model, table, task = LongTail(), gm.EmbeddingTable("table", 59), gm.modular_addition(59)
    found = gm.diagnose(model, task)
    assert found.key_components == [1] == found.sufficient[:1] != found.sufficient
    assert f"It takes {len(found.sufficient)} to be sufficient" in text(found)
    kept = gm.evaluate(gm.ablate(model, table, keep=found.sufficient), *task.test).accuracy
    assert kept == pytest.approx(found.sufficient_accuracy, abs=0.01)
    assert kept >= 0.9 * found.test.accuracy


def only(task, is_kept):
    return gm.Task(*((x[is_kept(x)], y[is_kept(x)]) for x, y in (task.train, task.test)))


PARTS = {
    "a third split": lambda task: gm.Task(tuple(each[::2] for each in task.train), task.test),
    "b is never 0": lambda task: only(task, lambda pairs: pairs[:, 1] != 0),
    "a sample": lambda task: only(
        task, lambda pairs: torch.rand(len(pairs), generator=torch.Generator().manual_seed(0)) < 0.4
    ),
}


@pytest.mark.parametrize("part", PARTS.values(), ids=PARTS)
@pytest.mark.slow
def test_some_of_the_pairs_give_the_same_components(part):
    model, keys = grokked()
    found = gm.diagnose(model, part(TASK))
    assert found.basis.name == "plain"
    assert set(found.key_components) == set(keys)


@pytest.mark.parametrize("part", PARTS.values(), ids=PARTS)
@pytest.mark.parametrize(
    "make",
    [
        *(
            functools.partial(gm.modular_task, each, 31)
            for each in ("subtract", "multiply", "divide")
        ),
        *(functools.partial(gm.group_task, each) for each in ("S4", "A5", "D10")),
    ],
)
@pytest.mark.parametrize("is_relabeled", [False, True])
def test_some_of_the_pairs_give_any_groups_basis(make, part, is_relabeled):
    whole = make()
    if is_relabeled:
        names = torch.randperm(whole.modulus)
        whole = gm.Task(*((names[x], names[y]) for x, y in (whole.train, whole.test)))
    task = part(whole)
    assert task.basis.splits_like(whole.basis)
    assert task.basis.of("second").splits_like(whole.basis.of("second"))


@pytest.mark.parametrize("part", PARTS.values(), ids=PARTS)
def test_one_wrong_answer_shows_that_there_is_no_group(part):
    task = part(gm.modular_addition(31))
    labels = task.test.labels.clone()
    labels[-1] = (labels[-1] + 1) % 31
    wrong = gm.Task(task.train, (task.test.inputs, labels))
    assert wrong.basis is None
    assert "no group's" in wrong.why_no_basis


def test_pairs_that_show_nothing_are_not_said_to_fit_no_group():
    task = only(gm.group_task("A5"), lambda pairs: (pairs[:, 0] - pairs[:, 1]) % 60 < 2)
    assert task.basis is None
    assert "too few to show" in task.why_no_basis


def test_a_class_that_one_token_gives_away_does_not_pass_for_the_answer():
    name = "pre-norm encoder, positions first, divide"
    assert gm.diagnose(*zoo.trained(name, "memorizing")).answer_site is None
    found = gm.diagnose(*zoo.trained(name, "grokked"))
    assert found.probes["encoder.layers.0.self_attn"].accuracy < 0.1
    assert found.probes[found.answer_site].accuracy > 0.9


def test_what_is_plain_in_the_digits_does_not_pass_for_the_answer():
    images, labels = map(
        torch.tensor, pytest.importorskip("sklearn.datasets").load_digits(return_X_y=True)
    )
    task = gm.Task(*((images[k::2].float() / 16, labels[k::2]) for k in range(2)))
    found = gm.diagnose(nn.Sequential(nn.Linear(64, 100), nn.ReLU(), nn.Linear(100, 10)), task)
    assert found.answer_site is None
    assert f"{found.probes['0'].control:.0%} from the inputs themselves" in text(found)
    assert found.probes["0"].control > 0.9


class Then(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, logits):
        return self.function(logits)


@pytest.mark.parametrize(
    "last",
    [
        Then(lambda logits: F.pad(logits, (0, 1), value=-1e9)),
        Then(lambda logits: F.pad(logits, (0, 1), value=-torch.inf)),
        nn.Softmax(1),
        nn.LogSoftmax(1),
    ],
)
def test_a_masked_class_or_a_final_softmax_changes_nothing(last):
    model, keys = grokked()
    found = gm.diagnose(nn.Sequential(*model, last), TASK)
    assert ([each.name for each in found.tables], found.key_components) == (["0.weight"], keys)
    assert "They are necessary" in text(found)


def test_a_memorizer_does_not_generalize_to_its_training_set():
    task, model = gm.modular_addition(P, train_fraction=0.3), gm.EmbeddingMLP(P)
    gm.train(model, torch.optim.Adam(model.parameters()), task, steps=150, progress=False)
    same = gm.diagnose(model, gm.Task(task.train, task.train))
    assert (same.verdict, same.key_components, same.answer_site) == ("fits", [], None)
    assert "whether it generalizes is unknown" in text(same)
    inputs, labels = (torch.cat([a, b[:5]]) for a, b in zip(task.train, task.test, strict=True))
    found = gm.diagnose(model, gm.Task(task.train, (inputs.int(), labels)))
    assert found.verdict == "memorizes"
    assert f"{len(task.train.labels)} test examples are left out" in text(found)


class Summed(nn.Module):
    def __init__(self):
        super().__init__()
        self.one, self.other = nn.Embedding(P, 8), nn.Embedding(P, 8)
        self.out = nn.Linear(16, P)

    def forward(self, pairs):
        return self.out((self.one(pairs) + self.other(pairs)).flatten(1))


def pruned():
    model = copy.deepcopy(grokked()[0])
    prune.l1_unstructured(model[0], "weight", 0.3)
    return model


def constant():
    model = copy.deepcopy(grokked()[0])
    model[-1].weight.data.zero_()
    return model


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (pruned, "read through 0.weight_orig and 0.weight_mask, but"),
        (constant, "its outputs do not change"),
        (Summed, "read through one.weight and other.weight, but"),
    ],
)
def test_a_missing_table_gets_its_true_reason(make, reason):
    assert reason in text(gm.diagnose(make(), TASK))


def test_activations_that_a_model_keeps_on_itself_do_no_harm():
    model = copy.deepcopy(grokked()[0])
    model.cache = {"logits": [model(TASK.test.inputs)]}
    assert gm.diagnose(model, TASK).key_components == grokked()[1]
    assert model.cache["logits"][0].grad_fn is not None


class Gated(nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.up, self.activation, self.down = nn.Linear(8, 24), activation, nn.Linear(12, 8)

    def forward(self, stream):
        gate, values = self.up(stream).chunk(2, -1)
        return stream + self.down(self.activation(gate) * values)


def test_every_layer_of_neurons_is_found_once_however_it_is_written():
    plain = nn.Sequential(nn.Linear(8, 10), nn.GELU(), nn.Linear(10, 8))
    blocks = Gated(F.silu), plain, Gated(nn.SiLU())
    model = nn.Sequential(nn.EmbeddingBag(P, 8), *blocks, nn.Linear(8, P))
    assert list(map(str, gm.diagnose(model, TASK).layers)) == [
        "the input of 1.down",
        "2.1",
        "the input of 3.down",
    ]


class WithAFirstToken(nn.Module):
    def __init__(self, read):
        super().__init__()
        self.embed, self.first = nn.Embedding(P, 8), nn.Parameter(torch.randn(1, 1, 8))
        self.layer = nn.TransformerEncoderLayer(8, 2, 12, batch_first=True)
        self.out, self.read = nn.Linear(8, P), read

    def stream(self, pairs):
        return torch.cat([self.first.expand(len(pairs), 1, 8), self.embed(pairs)], 1)

    def forward(self, pairs):
        return self.out(self.read(self.layer(self.stream(pairs))))


@pytest.mark.parametrize(
    ("read", "position"), [(lambda x: x[:, 0], 0), (lambda x: x[:, [-1]], 2), (lambda x: x, 2)]
)
def test_a_model_may_add_a_token_and_return_any_positions(read, position):
    model = WithAFirstToken(read).eval()
    found, stream = gm.diagnose(model, TASK), model.stream(TASK.test.inputs)
    pattern = model.layer.self_attn(stream, stream, stream, average_attn_weights=False)[1]
    assert found.attention[0].positions == ["position 0", "a", "b"]
    np.testing.assert_allclose(
        found.attention[0].shares, pattern[:, :, position].mean(0).data, 1e-4
    )
    assert len(found.neurons.component) == 12


def test_a_mean_over_positions_is_said_to_have_no_answers_position():
    found = gm.diagnose(WithAFirstToken(lambda x: x.mean(1)), TASK)
    assert "its positions look" in text(found)
    assert "0 of 36" in text(found)
    assert "a neuron counts once for each position" in text(found)


def test_logits_with_the_positions_first_get_a_remedy():
    with pytest.raises(ValueError, match="Put the examples first"):
        gm.diagnose(WithAFirstToken(lambda x: x.transpose(0, 1)), TASK)


def test_a_few_strong_inputs_lie_above_chance():
    weights = torch.randn(40, 200) * torch.tensor([10] * 3 + [1] * 37)[:, None]
    value, chance = gm.concentration(weights, basis=gm.Basis.coordinates(40))
    assert value > 0.7 > 0.2 > chance


def test_a_trained_table_with_its_rows_shuffled_sits_at_chance():
    table = grokked()[0][0].weight
    values, chances = np.array(
        [gm.concentration(table[torch.randperm(P)]) for _ in range(100)]
    ).mean(0)
    assert values == pytest.approx(chances, rel=0.1)
    assert gm.concentration(table).value > 2 * chances


def test_inspect_finds_the_rows_of_a_table_and_ranks_it_over_a_repeated_matrix(tmp_path, capsys):
    table, logs = torch.randn(104, 128), torch.arange(96) / 96
    waves = torch.cat([circle(k, logs) for k in (5, 17, 30)], 1) @ torch.randn(6, 128)
    table[[3 + pow(5, n, 97) for n in range(96)]] = waves + 0.5 * torch.randn(96, 128)
    torch.save({"repeated": torch.randn(64, 16).repeat(1, 4), "table": table}, tmp_path / "a.pt")
    main(["inspect", str(tmp_path / "a.pt"), "--json"])
    best = json.loads(capsys.readouterr().out)["ranking"][0]
    assert [best[k] for k in ("name", "axis", "offset", "modulus", "basis")] == [
        "table",
        0,
        3,
        97,
        "log",
    ]


@pytest.mark.parametrize("is_short", [False, True])
def test_a_circle_in_the_log_basis_shows_the_tokens_own_names(is_short):
    basis, table = gm.modular_task("divide", 11).basis, torch.zeros(11, 2)
    table[[pow(2, n, 11) for n in range(10)]] = circle(1, torch.arange(10) / 10)
    ax = gm.plot.circle(basis.short_form(table) if is_short else table, 1, basis=basis)
    angles = {int(each.get_text()): math.atan2(*each.xy) for each in ax.texts if any(each.xy)}
    for token in range(1, 11):  # doubling a residue turns it by a tenth
        assert math.cos(angles[2 * token % 11] - angles[token]) == pytest.approx(
            math.cos(math.pi / 5), abs=1e-4
        )
