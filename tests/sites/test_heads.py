import copy

import pytest
import torch
import torch.nn.functional as F
import zoo
from torch import nn
from torch.testing import assert_close

import grokmetrics as gm
from grokmetrics import measures

TOKENS = torch.randint(20, (6, 4), generator=torch.Generator().manual_seed(0))


def llama(implementation):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": zoo.WIDTH, "intermediate_size": 32, "num_hidden_layers": 2}
    heads = {"num_attention_heads": zoo.HEADS, "num_key_value_heads": 2}
    options = {"attn_implementation": implementation, "initializer_range": 0.2}
    return transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=20, **sizes, **heads, **options)
    )


MODELS = {
    "torch's own": lambda: zoo.Encoder(20, 4, batch_first=True),
    "torch's own, positions first": lambda: zoo.Encoder(20, 4, norm_first=True),
    "fused": lambda: zoo.Handwritten(20, 4, is_fused=True),
    "own softmax": lambda: zoo.Handwritten(20, 4, is_fused=False),
    "GPT-2, fused": lambda: zoo.gpt2(20, 4, initializer_range=0.2),
    "GPT-2, eager": lambda: zoo.gpt2(20, 4, initializer_range=0.2, attn_implementation="eager"),
    "Llama, fused": lambda: llama("sdpa"),
    "Llama, eager": lambda: llama("eager"),
}
every_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)


@every_model
def test_patterns_are_the_models_own(make):
    model = make().eval()
    ours = measures.attention(model, TOKENS, batch_size=4)
    assert_close(ours, zoo.own_patterns(model, TOKENS))
    assert_close(gm.Heads(1).read(model, TOKENS), ours[1])


@every_model
@pytest.mark.parametrize(("layer", "head"), [(0, 1), (1, 3)])
def test_silencing_a_head_is_zeroing_its_output_weights(make, layer, head):
    model = make().eval()
    intact, edited = zoo.logits(model, TOKENS), copy.deepcopy(model)
    zoo.output_weights(edited)[layer].chunk(zoo.HEADS, 1)[head].zero_()
    silenced = zoo.logits(gm.ablate(model, gm.Heads(layer), drop=[head]), TOKENS)
    assert_close(silenced, zoo.logits(edited, TOKENS), atol=1e-5, rtol=1e-4)
    assert not torch.allclose(silenced, intact, atol=1e-3)
    assert torch.equal(zoo.logits(model, TOKENS), intact)


@every_model
def test_patches_nest_and_leave_nothing_behind(make):
    model = make().eval()
    with gm.Heads(0).patched(model, lambda pattern: pattern / 4):
        assert_close(gm.Heads(0).read(model, TOKENS).sum(3), torch.full((6, 4, 4), 0.25))
    assert "forward" not in vars(model)


class OfTorch(nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True, **options)

    def forward(self, inputs):
        memory = inputs[..., : self.attention.kdim]
        return self.attention(inputs, memory, memory)[0]


@pytest.mark.parametrize(
    "options",
    [{"bias": False}, {"add_bias_kv": True}, {"add_zero_attn": True}, {"kdim": 5, "vdim": 5}],
)
def test_every_option_of_torchs_attention_is_followed(options):
    model, inputs = OfTorch(**options), torch.randn(3, 5, 8)
    silenced = gm.ablate(model, gm.Heads(0), keep=[0])(inputs)
    model.attention.out_proj.weight.data[:, 4:] = 0
    assert_close(silenced, model(inputs))


class Folded(nn.Module):
    """Its heads are folded into the batch."""

    def __init__(self):
        super().__init__()
        self.embed, self.out = nn.Embedding(11, 8), nn.Linear(16, 11)

    def mix(self, scores):
        return F.softmax(scores, -1)

    def forward(self, pairs):
        heads = self.embed(pairs).unflatten(2, (2, 4)).transpose(1, 2).flatten(0, 1)
        return self.out((self.mix(heads @ heads.mT) @ heads).reshape(len(pairs), 16))


class WithoutSoftmax(Folded):
    def mix(self, scores):
        return scores.relu()


class QueriesSecond(Folded):
    """It has as many heads as positions."""

    def forward(self, pairs):
        heads = self.embed(pairs).unflatten(2, (2, 4))
        pattern = torch.einsum("bqhd,bkhd->bqhk", heads, heads).softmax(-1)
        return self.out(torch.einsum("bqhk,bkhd->bqhd", pattern, heads).flatten(1))


class SeparateHeads(Folded):
    def forward(self, pairs):
        heads = self.embed(pairs).chunk(2, 2)
        self.patterns = [self.mix(each @ each.mT) for each in heads]
        return self.out(
            torch.cat(list(map(torch.matmul, self.patterns, heads, strict=True)), 2).flatten(1)
        )


def test_separate_heads_are_attentions_of_one_head():
    model, pairs = SeparateHeads(), gm.modular_addition(11).test.inputs
    assert_close(measures.attention(model, pairs), [each[:, None] for each in model.patterns])
    silenced = gm.ablate(model, gm.Heads(1), keep=[])(pairs)
    model.out.weight.data.view(11, 2, 2, 4)[:, :, 1] = 0
    assert_close(silenced, model(pairs))


@pytest.mark.parametrize("make", [Folded, WithoutSoftmax, QueriesSecond])
def test_another_form_is_named_and_not_guessed(make):
    task = gm.modular_addition(11)
    found = gm.diagnose(make(), task)
    assert found.attention == []
    assert any("attention is left out" in each for each in found.left_out)
    with pytest.raises(ValueError, match="known forms"):
        measures.attention(make(), task.test.inputs)


@pytest.mark.parametrize(("make", "layer"), [(Folded, 0), (WithoutSoftmax, 0), (SeparateHeads, 2)])
def test_heads_that_are_not_there_are_an_error(make, layer):
    with pytest.raises(ValueError, match="known forms"):
        gm.ablate(make(), gm.Heads(layer), keep=[])(TOKENS[:, :2] % 11)


def test_a_softmax_over_classes_is_no_attention():
    model = nn.Sequential(gm.EmbeddingMLP(11), nn.Softmax(1))
    assert "attention" not in str(gm.diagnose(model, gm.modular_addition(11)))


def test_the_plot_shows_each_heads_mean_pattern():
    patterns = measures.attention(MODELS["fused"](), TOKENS)
    images = [each for ax in gm.plot.attention(patterns).axes for each in ax.images]
    assert len(images) == 8
    assert_close(torch.tensor(images[6].get_array().data), patterns[1][:, 2].mean(0))
