import pickle

import numpy as np
import pytest
import torch
from helpers import plain_mlp, small_mlp
from torch import nn
from torch.nn.utils import prune
from torch.testing import assert_close

import grokmetrics as gm

TASK = gm.modular_addition(11)
INPUTS = TASK.test.inputs


def test_reading_matches_a_plain_network_in_bounded_pieces_and_leaves_nothing():
    model = small_mlp()
    plain, before = plain_mlp(model), pickle.dumps(model)
    for name, depth in (("embed", 1), ("hidden", 3), ("activation", 4), ("readout", 5), ("", 5)):
        assert_close(gm.Activations(name).read(model, INPUTS, batch_size=20), plain[:depth](INPUTS))
    assert_close(gm.Activations("readout", of="input").read(model, INPUTS), plain[:4](INPUTS))
    unfinished = gm.Activations("hidden").stream(model, INPUTS, batch_size=20)
    assert len(next(unfinished)) == 20
    with pytest.raises(ZeroDivisionError), gm.Activations("hidden").patched(model, lambda _: 1 / 0):
        model(INPUTS)
    assert pickle.dumps(model) == before


def test_a_patched_table_is_put_back():
    model, table = small_mlp(), gm.EmbeddingTable("embed.weight", 11)
    before = model(INPUTS)
    with table.patched(model, lambda rows: rows.flip(0)):
        flipped = model(10 - INPUTS)
    assert_close(flipped, before)
    assert torch.equal(model(INPUTS), before)


def test_ablating_neurons_heads_or_a_layer_equals_zeroing_their_weights():
    model = gm.OneLayerTransformer(11, embed_dim=16, hidden_dim=24)
    for site, options, layer, columns in (
        (gm.Activations("activation"), {"drop": [0, 5]}, "mlp_out", [0, 5]),
        (gm.Activations("head_outputs", axis=1), {"keep": [0, 2, 3]}, "output", range(4, 8)),
        (gm.Activations("output", of="input", heads=4), {"drop": [1]}, "output", range(4, 8)),
        (gm.Activations("output"), {"keep": []}, "output", range(16)),
    ):
        by_hand = pickle.loads(pickle.dumps(model))
        by_hand.get_submodule(layer).weight.data[:, list(columns)] = 0
        assert_close(gm.ablate(model, site, **options)(INPUTS), by_hand(INPUTS))


def test_a_curve_ranks_neurons_by_their_power():
    model, site = small_mlp(), gm.Activations("activation")
    gm.train(model, torch.optim.Adam(model.parameters(), 0.03), TASK, steps=50)
    order = site.read(model, TASK.train.inputs).square().sum(0).argsort(descending=True).tolist()
    expected = [
        gm.evaluate(gm.ablate(model, site, keep=order[:k]), *TASK.train).accuracy for k in range(17)
    ]
    np.testing.assert_allclose(gm.ablation_curve(model, site, *TASK.train).keep, expected)


def test_positions_tuples_and_repeated_calls():
    class Twice(nn.Module):
        def __init__(self):
            super().__init__()
            self.gru, self.relu = nn.GRU(2, 2, batch_first=True), nn.ReLU(inplace=True)

        def forward(self, x):
            return self.relu(self.relu(self.gru(x)[0].clone()) - 0.1)

    model, inputs = Twice(), torch.randn(5, 3, 2)
    assert_close(gm.Activations("gru", position=1).read(model, inputs), model.gru(inputs)[0][:, 1])
    assert_close(gm.Activations("relu", call=1).read(model, inputs, batch_size=2), model(inputs))
    with gm.Activations("relu", call=0, position=-1).patched(model, torch.ones_like):
        assert ((model(inputs) == 0.9).all(2) == torch.tensor([False, False, True])).all()
    for site, message in ((gm.Activations("relu"), "call=0"), (gm.Activations("grue"), "'gru'")):
        with pytest.raises(ValueError, match=message):
            site.read(model, inputs)


@pytest.mark.parametrize("network", [gm.EmbeddingMLP, gm.OneLayerTransformer])
def test_every_submodule_of_our_models_behaves_as_its_class_promises(network):
    model = network(11, embed_dim=8, hidden_dim=16)
    shortcut = model(INPUTS)
    for name, module in model.named_children():
        calls = []
        assert type(module).__module__.startswith("torch.nn")
        with module.register_forward_hook(lambda *call, calls=calls: calls.append(call)):
            assert_close(model(INPUTS), shortcut)
        assert_close(module(*calls[0][1]), calls[0][2])
        with gm.Activations(name).patched(model, torch.zeros_like):
            assert not torch.allclose(model(INPUTS), shortcut), name
    prune.l1_unstructured(model.embed, "weight", amount=1.0)
    model.embed.weight_orig.data += 1
    assert_close(model(INPUTS).std(0).max().item(), 0.0)


def test_a_convolutions_axis_is_asked_for():
    model, images = nn.Sequential(nn.Conv2d(1, 3, 1)), torch.randn(2, 1, 4, 4)
    with pytest.raises(ValueError, match="axis=1"):
        gm.ablate(model, gm.Activations("0"), drop=[0])(images)
    outputs = gm.ablate(model, gm.Activations("0", axis=1), drop=[0])(images)
    assert torch.equal(outputs[:, 1:], model(images)[:, 1:])
    assert not outputs[:, 0].any()


@pytest.mark.parametrize("name", ["self_attn.out_proj", "spare"])
@pytest.mark.parametrize("of", ["input", "output"])
def test_a_patch_that_never_fires_is_an_error(name, of):
    model, inputs = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), torch.randn(4, 3, 8)
    model.spare, site = nn.Linear(8, 8), gm.Activations(name, of=of)
    with pytest.raises(ValueError, match="never passed through"):
        gm.ablate(model, site, drop=[0])(inputs)
    with (
        pytest.raises(ValueError, match="never passed through"),
        site.patched(model, torch.zeros_like),
    ):
        model.forward(inputs)
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in model.modules())


def test_a_call_that_never_comes_or_a_table_that_is_never_read_is_an_error():
    model = small_mlp()
    model.spare = nn.Embedding(11, 3)
    with pytest.raises(ValueError, match="call 1"):
        gm.evaluate(gm.ablate(model, gm.Activations("hidden", call=1), drop=[0]), *TASK.test)
    with pytest.raises(ValueError, match="do not depend on"):
        gm.ablation_curve(model, gm.EmbeddingTable("spare.weight", 11), *TASK.test)
    with pytest.raises(ValueError, match="never passed through spare"):
        gm.measures.activation_sparsity(model, INPUTS, layers=["hidden", "spare"])


@pytest.mark.parametrize("form", [torch.as_tensor, np.asarray, torch.Tensor.tolist])
def test_a_mask_chooses_the_components_where_it_is_true(form):
    model, site = nn.Sequential(nn.Identity()), gm.Activations("0")
    mask = torch.arange(10) >= 6
    assert torch.equal(gm.ablate(model, site, drop=form(mask))(torch.ones(1, 10))[0] == 0, mask)
    with pytest.raises(ValueError, match="mask has 9 entries"):
        gm.ablate(model, site, keep=form(mask[1:]))(torch.ones(1, 10))
    with pytest.raises(TypeError, match="Each of rows"):
        gm.EmbeddingTable("weight", 2, rows=form(mask[5:7]))
