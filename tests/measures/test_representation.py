import math

import pytest
import torch
from helpers import same_weights, small_mlp
from torch import nn

import grokmetrics as gm
from grokmetrics import measures


@pytest.mark.parametrize(("values", "expected"), [([3, 3, 3], 3), ([2, 1, 1], 2 * math.sqrt(2))])
def test_effective_rank_of_known_singular_values(values, expected):
    left, right = (torch.linalg.qr(torch.randn(n, 3).double()).Q for n in (7, 20))
    assert measures.effective_rank(left * torch.tensor(values) @ right.T) == pytest.approx(expected)


def test_softmax_collapses_where_the_rest_falls_under_half_an_ulp():
    edge = 24 * math.log(2)
    assert measures.softmax_collapse(torch.tensor([[0, -edge - 0.1], [0, -edge + 0.1]])) == 0.5


def test_sparsity_across_batches_layers_and_channels():
    inputs = torch.tensor([[1.0, -1, -1], [-1, -1, -1], [1, 1, -1]])
    model = nn.Sequential(nn.Identity(), nn.ReLU(inplace=True))
    for layers in (None, ["0"]):
        result = measures.activation_sparsity(model, inputs.clone(), layers=layers, batch_size=2)
        assert result == pytest.approx((6 / 9, 1 / 3))
    assert measures.activation_sparsity(model, inputs.T[None], unit_axis=1).dead == pytest.approx(
        1 / 3
    )


@pytest.mark.parametrize(("radius", "crossings"), [(0.05, 0), (0.15, 1), (0.35, 3)])
def test_local_complexity_counts_the_boundaries_within_reach(radius, crossings):
    layer = nn.Linear(1, 4)
    layer.load_state_dict({"weight": torch.ones(4, 1), "bias": -torch.tensor([1.1, 0.8, 1.3, 5])})
    model = nn.Sequential(layer, nn.ReLU())
    assert measures.local_complexity(model, torch.ones(3, 1), radius=radius, points=2) == crossings


def test_local_complexity_of_tokens_ignores_the_embeddings_scale():
    model, table = small_mlp(), gm.EmbeddingTable("embed.weight", 11)
    inputs, state = gm.modular_addition(11).test.inputs, torch.get_rng_state()
    before = measures.local_complexity(model, inputs, table=table)
    assert torch.equal(state, torch.get_rng_state())
    assert same_weights(model, small_mlp())
    model.embed.weight.data /= 64
    model.hidden.weight.data *= 64
    assert measures.local_complexity(model, inputs, table=table) == before > 0


@pytest.mark.parametrize("measure", [measures.activation_sparsity, measures.local_complexity])
def test_hooks_go_and_modes_return_even_after_an_error(measure):
    model = nn.Sequential(nn.Linear(9, 9), nn.ReLU())
    with pytest.raises(RuntimeError):
        measure(model, torch.ones(2, 8))
    with pytest.raises(ValueError, match="nearest"):
        measure(model, torch.ones(2, 9), layers=["0", "fc"])
    with pytest.raises(ValueError, match="Pass layers="):
        measure(model[:1], torch.ones(2, 9))
    assert all(m.training and not m._forward_hooks and not m._forward_pre_hooks for m in model)


@pytest.mark.parametrize("dimensions", [1, 2])
def test_a_convolutions_units_are_its_channels(dimensions):
    convolution = getattr(nn, f"Conv{dimensions}d")(1, 12, 1)
    convolution.bias.data = torch.tensor([-99.0] * 4 + [99.0] * 8)
    inputs = torch.randn(5, 1, *[6] * dimensions)
    for layers in (None, ["0"]):
        model = nn.Sequential(convolution, nn.ReLU())
        assert measures.activation_sparsity(model, inputs, layers=layers).dead == pytest.approx(
            1 / 3
        )


def test_an_activation_that_is_no_module_is_measured():
    layer = nn.TransformerEncoderLayer(8, 2, 12, batch_first=True)
    head = nn.Linear(8, 4)
    layer.linear1.bias.data.fill_(-99), head.bias.data.fill_(99)
    model = nn.Sequential(layer, head, nn.ReLU())
    assert measures.activation_sparsity(model, torch.randn(5, 3, 8)) == (0.75, 0.75)
