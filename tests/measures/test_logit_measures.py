import math

import pytest
import torch
import torch.nn.functional as F
from helpers import small_mlp
from torch import nn

import grokmetrics as gm
from grokmetrics import measures


def clock(p, frequency, sign=1):
    a, b, c = torch.meshgrid(*[torch.arange(p, dtype=torch.float64)] * 3, indexing="ij")
    return torch.cos(2 * math.pi * frequency * (a + sign * b - c) / p)


@pytest.mark.parametrize("p", [11, 12])
@pytest.mark.parametrize("difference", [False, True])
def test_losses_match_an_explicit_fourier_basis(p, difference):
    logits, frequencies = torch.randn(p * p, p, dtype=torch.float64), [2, p // 2]
    a, b = torch.cartesian_prod(*[torch.arange(p, dtype=torch.float64)] * 2).T
    angle = 2 * math.pi * (a - b if difference else a + b) / p
    waves = [wave(k * angle) for k in frequencies for wave in (torch.cos, torch.sin)]
    projection = sum(torch.outer(w, w @ logits) / (w @ w) for w in waves if w.norm() > 1e-6)
    inputs, labels = gm.modular_addition(p).test
    for measure, expected in (
        (measures.restricted_loss, projection + logits.mean(0)),
        (measures.excluded_loss, logits - projection),
    ):
        rows = expected[inputs[:, 0] * p + inputs[:, 1]]
        score = measure(logits.view(p, p, p), frequencies, inputs, labels, difference=difference)
        assert score.loss == pytest.approx(F.cross_entropy(rows, labels).item())
        assert score.accuracy == pytest.approx((rows.argmax(1) == labels).double().mean().item())


def test_an_ideal_clock_has_its_closed_form_losses():
    logits, task = 9 * clock(23, 4), gm.modular_addition(23)
    exact = math.log(sum(math.exp(9 * (math.cos(2 * math.pi * c / 23) - 1)) for c in range(23)))
    restricted = measures.restricted_loss(logits, [4], *task.test)
    excluded = measures.excluded_loss(logits, [4], *task.train)
    assert (restricted.loss, excluded.control_loss) == pytest.approx((exact, exact))
    assert (excluded.loss, restricted.control_loss) == pytest.approx((math.log(23),) * 2)


def test_the_control_exposes_the_leak_from_a_lookup_table():
    task, logits = gm.modular_addition(59), torch.zeros(59, 59, 59)
    logits[(*task.train.inputs.T, task.train.labels)] = 20
    score = measures.restricted_loss(logits, [1, 5, 8, 13, 17, 20, 24, 27], *task.test)
    assert min(score.accuracy, score.control_accuracy) > 0.9


@pytest.mark.parametrize(("operation", "sign"), [("multiply", 1), ("divide", -1)])
def test_a_clock_in_the_discrete_log_basis(operation, sign):
    powers, logits = (
        torch.tensor([pow(2, k, 13) for k in range(12)]),
        torch.zeros(13, 13, 13).double(),
    )
    logits[torch.meshgrid(powers, powers, powers, indexing="ij")] = clock(12, 5, sign)
    test, options = gm.modular_task(operation, 13).test, {"basis": "log", "difference": sign < 0}
    assert measures.restricted_loss(logits, [5], *test, **options).accuracy == 1
    assert measures.excluded_loss(logits, [5], *test, **options).loss == pytest.approx(math.log(13))
    # Scaled by the distance alone, it is a Pizza.
    distance = (torch.arange(12)[:, None] - sign * torch.arange(12)) % 12
    logits[torch.meshgrid(powers, powers, indexing="ij")] *= 1 + distance[..., None]
    assert gm.distance_irrelevance(logits, **options) == pytest.approx(0, abs=1e-9)


def test_distance_irrelevance_is_one_when_only_the_sum_matters():
    by_sum = 1 + (torch.arange(11)[:, None] + torch.arange(11)) % 11
    assert gm.distance_irrelevance((clock(11, 3) * by_sum[..., None]).numpy()) == pytest.approx(1)


def test_bad_logits_and_pairs():
    with pytest.raises(ValueError, match=r"\(25, 5\)"):
        gm.distance_irrelevance(torch.zeros(25, 5))
    with pytest.raises(ValueError, match="inputs is 5"):
        measures.excluded_loss(torch.zeros(5, 5, 5), [1], torch.tensor([[0, 5]]), torch.tensor([0]))


def test_pair_logits_are_indexed_by_a_then_b():
    model = small_mlp()
    logits = measures.pair_logits(model, 11, batch_size=50)
    torch.testing.assert_close(logits[9, 2], model(torch.tensor([[9, 2]]))[0])


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_measure_sees_its_own_hook_and_no_earlier_measures_logits(mode):
    def spread(model):
        return measures.pair_logits(model, 11).std((0, 1)).sum()

    def silenced(model):
        with model.activation.register_forward_hook(lambda _, __, out: out * 0):
            return spread(model)

    tracker = gm.Tracker(small_mlp(), measures={"a": spread, "b": silenced, "c": spread})
    with mode():
        tracker.record(0)
    assert tracker.history["a"] == tracker.history["c"] > 1
    assert tracker.history["b"] == pytest.approx(0, abs=1e-6)


class Ideal(nn.Module):
    """Multiplies the operands' phases (Clock), or squares their sum (Pizza)."""

    def __init__(self, kind, p=23):
        super().__init__()
        self.kind, self.phases = kind, torch.exp(2j * math.pi * torch.arange(p) / p)
        self.embed = nn.Embedding.from_pretrained(torch.view_as_real(self.phases).clone())
        self.gain = 1 + torch.arange(p) / 1000

    def forward(self, pairs):
        a, b = torch.view_as_complex(self.embed(pairs)).T
        product = a * b if self.kind == "clock" else (a + b) ** 2
        return (product[:, None] * self.phases.conj()).real * self.gain[pairs.sum(1) % 23, None]


@pytest.mark.parametrize("kind", ["clock", "pizza"])
def test_ideal_algorithms_are_recognized(kind):
    result = measures.clock_or_pizza(Ideal(kind), gm.EmbeddingTable("embed.weight", 23))
    assert (result.name, result.accuracy) == (kind, 1)
    assert result.circularity == pytest.approx(1)


@pytest.mark.parametrize("names", [["a.weight"], ["a.weight", "b.weight"]])
def test_symmetricity_is_the_cosine_between_the_operands_weights(names):
    class Linear(nn.Module):
        def __init__(self):
            super().__init__()
            self.a = nn.Embedding(5, 2)
            self.b = nn.Embedding(5, 2) if len(names) == 2 else None

        def forward(self, pairs):
            total = self.a(pairs[:, 0])[:, 0] + (self.b or self.a)(pairs[:, 1]) @ torch.tensor(
                [0.6, 0.8]
            )
            return total[:, None].expand(-1, 5)

    model = Linear()
    state = torch.get_rng_state()
    assert measures.gradient_symmetricity(model, gm.EmbeddingTable(names, 5)) == pytest.approx(0.6)
    assert torch.equal(state, torch.get_rng_state())
    assert model.a.weight.grad is None


@pytest.mark.parametrize("kind", ["relabeled", "multiply"])
def test_circularity_is_taken_in_the_tasks_order(kind):
    order = torch.randperm(13)
    task = gm.group_task(order[(order.argsort()[:, None] + order.argsort()) % 13])
    task = task if kind == "relabeled" else gm.modular_task("multiply", 13)
    tokens = order if kind == "relabeled" else torch.tensor([pow(2, k, 13) for k in range(12)])
    model, angles = (
        gm.EmbeddingMLP(13, embed_dim=2),
        2 * torch.pi * torch.arange(len(tokens)) / len(tokens),
    )
    model.embed.weight.data[tokens] = torch.stack([angles.cos(), angles.sin()], 1)
    for basis in ("plain", task.basis):
        table = gm.EmbeddingTable("embed.weight", 13, basis=basis)
        assert gm.measures.clock_or_pizza(model, table, task).circularity == pytest.approx(1)


def test_a_basis_beside_a_model_is_refused_by_name():
    with pytest.raises(TypeError, match="basis is given beside a model"):
        measures.restricted_loss(gm.EmbeddingMLP(7), gm.modular_addition(7), basis="log")
