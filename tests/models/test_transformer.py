import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import grokmetrics as gm
from grokmetrics.models import _products

P, WIDTH = 7, 16
PAIRS = torch.cartesian_prod(torch.arange(P), torch.arange(P))


def small(**options):
    model = gm.Transformer(P, embed_dim=WIDTH, hidden_dim=24, **options)
    for parameter in model.parameters():  # so that no bias is 0 and no gain 1
        parameter.data += 0.1 * torch.randn_like(parameter)
    return model


def by_torchs_layers(model, pairs):
    a, b = pairs.T
    tokens = torch.stack([a, torch.full_like(a, P), b, torch.full_like(a, P + 1)], 1)
    stream, mask = (
        model.embed.weight[tokens] + model.position.weight,
        nn.Transformer.generate_square_subsequent_mask(4),
    )
    for block in model.blocks:
        layer = nn.TransformerEncoderLayer(
            WIDTH, 4, 24, 0.0, batch_first=True, norm_first=block.norm_first
        )
        theirs = {
            "self_attn.out_proj": block.output,
            "linear1": block.mlp_in,
            "linear2": block.mlp_out,
            "norm1": block.attention_norm,
            "norm2": block.mlp_norm,
        }
        weights = {}
        for kind in ("weight", "bias"):
            weights |= {f"{name}.{kind}": getattr(ours, kind) for name, ours in theirs.items()}
            projections = [getattr(each, kind) for each in (block.query, block.key, block.value)]
            weights[f"self_attn.in_proj_{kind}"] = torch.cat(projections)
        stream = torch.func.functional_call(layer, weights, (stream, mask), strict=True)
    return model.norm(stream[:, -1]) @ model.readout.weight[:P].T


@pytest.mark.parametrize("count", [3, len(PAIRS)], ids=["plain", "shortcut"])
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("norm_first", [False, True])
@pytest.mark.parametrize("layers", [1, 2, 3])
def test_it_equals_torchs_layers(layers, norm_first, tied, count, monkeypatch):
    monkeypatch.setattr(_products, "_MIN_PRODUCT", 0)
    model, pairs = small(layers=layers, norm_first=norm_first, tied=tied), PAIRS[-count:]
    ours, theirs = model(pairs), by_torchs_layers(model, pairs)
    assert_close(ours, theirs, atol=2e-5, rtol=1e-4)
    gradients = (
        torch.autograd.grad(F.cross_entropy(each, pairs.sum(1) % P), list(model.parameters()))
        for each in (ours, theirs)
    )
    assert_close(*gradients, atol=2e-5, rtol=1e-4)
    assert (model.readout.weight is model.embed.weight) == tied


def test_it_starts_as_torchs_layers_do():
    block, theirs = gm.Transformer(P).blocks[0], nn.TransformerEncoderLayer(128, 4, 512)
    for ours, expected in (
        (block.key.weight, theirs.self_attn.in_proj_weight),
        (block.output.weight, theirs.self_attn.out_proj.weight),
        (block.mlp_out.weight, theirs.linear2.weight),
    ):
        assert ours.std().item() == pytest.approx(expected.std().item(), rel=0.02)


@pytest.mark.parametrize("name", [n for n, _ in small().named_modules() if n != "blocks"])
def test_a_hook_on_any_layer_sees_the_examples_and_counts(name):
    model, seen = small(norm_first=True), []
    intact = model(PAIRS)

    def shift(_, __, output):
        seen.append(len(output))
        return output * torch.linspace(0, 3, output.shape[-1])

    model.get_submodule(name).register_forward_hook(shift)
    assert not torch.allclose(model(PAIRS), intact, atol=1e-3)
    assert seen == [4 if name == "position" else len(PAIRS)]


def test_a_replaced_layer_is_run():
    model = small()
    model.blocks[0].activation = nn.GELU()
    assert_close(model(PAIRS), torch.cat([model(each) for each in PAIRS.split(2)]))


@pytest.mark.slow
def test_it_takes_torchs_transforms_and_second_derivatives():
    model, labels = small().double(), PAIRS.sum(1) % P

    def loss(weight):
        logits = torch.func.functional_call(model, {"blocks.0.mlp_in.weight": weight}, PAIRS)
        return F.cross_entropy(logits, labels)

    weight = model.blocks[0].mlp_in.weight
    both = torch.stack([weight, 2 * weight])
    assert_close(torch.func.vmap(loss)(both), torch.stack([loss(each) for each in both]))
    assert torch.autograd.gradgradcheck(loss, weight, fast_mode=True)
    compiled = torch.compile(copy.deepcopy(model), backend="aot_eager")
    assert_close(compiled(PAIRS), model(PAIRS))


@pytest.mark.parametrize("options", [{"layers": 0}, {"heads": 3}, {"hidden_dim": 1.5}])
def test_bad_sizes_are_named(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        gm.Transformer(P, **options)
