import copy

import pytest
import torch
import torch.nn.functional as F
from helpers import plain_mlp
from torch import nn
from torch.testing import assert_close

import grokmetrics as gm
from grokmetrics.models import _products


class PlainTransformer(nn.Module):
    """Every position, with torch's own causal attention, on a copy of the weights."""

    def __init__(self, model):
        super().__init__()
        self.parts = copy.deepcopy(model)

    def forward(self, pairs):
        m = self.parts
        x = m.embed(F.pad(pairs, (0, 1), value=m.modulus)) + m.position.weight
        q, k, v = (
            f(x).unflatten(2, (m.heads, -1)).transpose(1, 2) for f in (m.query, m.key, m.value)
        )
        scores = (q @ k.mT / q.shape[-1] ** 0.5).masked_fill(
            torch.ones(3, 3).triu(1) > 0, -torch.inf
        )
        x = x + m.output((scores.softmax(-1) @ v).transpose(1, 2).flatten(2))
        return m.readout(x + m.mlp_out(m.activation(m.mlp_in(x))))[:, -1]


@pytest.fixture(params=["mlp", "transformer"])
def twins(request, monkeypatch):
    """A model and its oracle, with the fast kernels on wherever torch has them."""
    monkeypatch.setattr(_products, "_MIN_PRODUCT", 0)
    monkeypatch.setattr(_products, "_onednn_gains", torch.backends.mkldnn.is_available)
    if request.param == "mlp":
        model = gm.EmbeddingMLP(13, embed_dim=8, hidden_dim=24)
        return model, plain_mlp(model)
    model = gm.OneLayerTransformer(13, embed_dim=16, hidden_dim=24)
    for bias in (model.mlp_in.bias, model.mlp_out.bias):
        nn.init.normal_(bias)
    return model, PlainTransformer(model)


INPUTS, LABELS = gm.modular_addition(13).train


def gradients(model, order=1):
    weights = list(model.parameters())
    grads = torch.autograd.grad(
        F.cross_entropy(model(INPUTS), LABELS), weights, create_graph=order > 1
    )
    return (
        grads if order == 1 else torch.autograd.grad(sum(g.square().sum() for g in grads), weights)
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_outputs_and_two_orders_of_gradients_match_the_plain_form(twins, dtype):
    model, plain = (each.to(dtype) for each in twins)
    assert_close(model(INPUTS), plain(INPUTS))
    assert_close(gradients(model), gradients(plain))
    assert_close(gradients(model, order=2), gradients(plain, order=2))


def test_a_new_batch_of_the_same_shape_gets_its_own_gradient(twins):
    for batch in (INPUTS, INPUTS.flip(0).flip(1), INPUTS.int(), INPUTS.T.contiguous().T):
        ours, theirs = (
            torch.autograd.grad(m(batch)[::2].sum(), list(m.parameters())) for m in twins
        )
        assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


@pytest.mark.filterwarnings("ignore")
def test_torch_func_and_forward_mode_work(twins):
    def results(model):
        weights = {name: p.detach() for name, p in model.named_parameters()}

        def loss(weights, pair, label):
            return F.cross_entropy(
                torch.func.functional_call(model, weights, pair[None]), label[None]
            )

        per_example = torch.vmap(torch.func.grad(loss), (None, 0, 0))(weights, INPUTS, LABELS)
        with torch.autograd.forward_ad.dual_level():
            duals = {n: torch.autograd.forward_ad.make_dual(w, w) for n, w in weights.items()}
            tangent = torch.autograd.forward_ad.unpack_dual(
                loss(duals, INPUTS[0], LABELS[0])
            ).tangent
        logits = model(INPUTS)
        seeds = torch.stack([torch.ones_like(logits), logits.detach()]) / 100
        batched = torch.autograd.grad(
            logits, list(model.parameters()), seeds, is_grads_batched=True
        )
        return list(per_example.values()), tangent, batched

    assert_close(*map(results, twins))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.full_length)]
)
@pytest.mark.slow
def test_compiles_as_one_graph(twins, backend):
    model, plain = twins
    assert_close(gradients(torch.compile(model, backend=backend, fullgraph=True)), gradients(plain))


def test_autocast(twins):
    model, plain = twins
    with torch.autocast("cpu", torch.bfloat16):
        logits = model(INPUTS)
    logits.sum().backward()
    assert_close(logits.float(), plain(INPUTS), atol=0.2, rtol=0.05)


def test_hooks_see_true_preactivations_and_activations(twins):
    seen = []
    for model in twins:
        relu = next(module for module in model.modules() if isinstance(module, nn.ReLU))
        relu.register_forward_hook(lambda _, args, out: seen.append((args[0], out)))
        model(INPUTS)
    assert_close(seen[0], tuple(t if t.ndim == 2 else t[:, -1] for t in seen[1]))


def test_a_hook_on_the_hidden_layer_sees_and_can_replace_its_output():
    model, seen = gm.EmbeddingMLP(13), []
    model.hidden.register_forward_hook(lambda _, args, out: seen.append(out) or out * 0)
    assert_close(model(INPUTS), model.readout.bias.expand(len(INPUTS), -1))
    assert_close(seen[0], plain_mlp(model)[:3](INPUTS))


def test_initialization_gives_the_papers_starting_figures():
    torch.manual_seed(0)
    model = gm.EmbeddingMLP()
    assert gm.weight_norm(model) == pytest.approx(87.9, abs=0.05)
    assert gm.wave_share(model.embed.weight) == pytest.approx(0.203, abs=0.0005)


def test_transformer_has_nandas_configuration():
    weights = dict(gm.OneLayerTransformer().named_parameters())
    assert [name for name in weights if "bias" in name] == ["mlp_in.bias", "mlp_out.bias"]
    assert sum(w.numel() for w in weights.values()) == 128 * (114 + 3 + 4 * 128 + 1024 + 113 + 5)
    assert weights["mlp_out.weight"].std().item() == pytest.approx(128**-0.5, rel=0.02)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([[0, 13]], "from 0 to 13"),
        ([[-1, 0]], "from -1"),
        ([[0, 1, 2]], r"\(n, 2\)"),
        ([[0.0, 1]], "integers"),
    ],
)
def test_bad_tokens(twins, inputs, message):
    with pytest.raises(ValueError, match=message):
        twins[0](torch.tensor(inputs))


def test_narrow_integer_tokens_do_not_overflow():
    model, pair = gm.EmbeddingMLP(251), torch.tensor([[250, 200]])
    assert torch.equal(model(pair.to(torch.uint8)), model(pair))


def operations_in(model):
    with torch.profiler.profile() as profile:
        gradients(model)
    return {event.name for event in profile.events()}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch lacks oneDNN")
def test_torchs_switch_turns_onednn_off(twins, monkeypatch):
    model, plain = twins
    assert "mkldnn::_linear_pointwise" in operations_in(model)
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    assert not any("mkldnn" in name for name in operations_in(model))
    assert_close(gradients(model), gradients(plain))


def test_the_stock_product_stands_in_for_a_kernel_that_torch_lacks(twins, monkeypatch):
    monkeypatch.setattr(torch.ops.aten, "_embedding_bag_per_sample_weights_backward", None)
    assert_close(*map(gradients, twins))


@pytest.mark.parametrize("stand_in", [nn.Identity, nn.ReLU, lambda: nn.Softmax(0)])
def test_a_stock_module_in_another_ones_place_is_run(twins, stand_in):
    """A hook on every module forces the route that calls each in turn."""
    for name in ("activation", "readout", "attention", "head_outputs", "residual_mid"):
        if hasattr(model := copy.deepcopy(twins[0]), name):
            setattr(model, name, stand_in())
            shortest = model(INPUTS)
            with nn.modules.module.register_module_forward_hook(lambda *_: None):
                assert_close(shortest, model(INPUTS))


def test_a_replaced_activation_gets_both_orders_of_gradients(twins):
    model, plain = twins
    model.activation = nn.GELU()
    if isinstance(plain, PlainTransformer):
        plain.parts.activation = nn.GELU()
    else:
        plain[3] = nn.GELU()
    for order in (1, 2):
        assert_close(gradients(model, order), gradients(plain, order))


def test_a_retained_graph_gives_the_same_gradients_twice(twins):
    loss, weights = twins[0](INPUTS).square().mean(), list(twins[0].parameters())
    first, second = (torch.autograd.grad(loss, weights, retain_graph=True) for _ in range(2))
    assert all(map(torch.equal, first, second, strict=True))


def test_a_tied_readout_gets_its_second_derivatives():
    model = gm.EmbeddingMLP(13, embed_dim=8, hidden_dim=8)
    model.readout.weight = model.embed.weight
    plain = plain_mlp(model)
    plain[4].weight = plain[0].weight
    assert_close(gradients(model, order=2), gradients(plain, order=2))
