import copy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import plain_mlp, same_weights, small_mlp
from torch import nn
from torch.testing import assert_close

import grokmetrics as gm

P = 7


def holder(**shapes):
    return nn.ParameterDict({name: torch.randn(shape) for name, shape in shapes.items()})


# The parameters, the table, and the matrix taken by hand.
LAYOUTS = {
    "columns, then =": ({"w": (12, P + 1)}, {"axis": 1, "offset": 0}, lambda m: m["w"][:, :P].T),
    "from row 22": ({"w": (40, 5)}, {"axis": 0, "offset": 22}, lambda m: m["w"][22 : 22 + P]),
    "only one axis fits": ({"w": (5, P)}, {}, lambda m: m["w"].T),
    "one-hot, one operand": (
        {"w": (5, 2 * P)},
        {"axis": -1, "offset": P},
        lambda m: m["w"][:, P:].T,
    ),
    "one-hot, both": (
        {"w": (5, 2 * P)},
        {"axis": 1, "offset": [0, P]},
        lambda m: torch.cat(m["w"].T.split(P), 1),
    ),
    "a table each": ({"a": (P, 3), "b": (P, 4)}, {}, lambda m: torch.cat([m["a"], m["b"]], 1)),
    "token ids": (
        {"w": (40, 5)},
        {"axis": 0, "rows": [9, 3, 30, 1, 0, 8, 4]},
        lambda m: m["w"][[9, 3, 30, 1, 0, 8, 4]],
    ),
    "discrete log": ({"w": (P, 5)}, {"basis": "log"}, lambda m: m["w"][[1, 3, 2, 6, 4, 5]]),
}


@pytest.mark.parametrize(("shapes", "options", "by_hand"), LAYOUTS.values(), ids=LAYOUTS)
def test_each_layout_is_read_and_ablated_in_place(shapes, options, by_hand):
    model, table = holder(**shapes), gm.EmbeddingTable(list(shapes), P, **options)
    original = copy.deepcopy(model)
    assert torch.equal(table(model), by_hand(model))
    assert torch.equal(table(model.state_dict()), by_hand(model))

    ablated = gm.ablate(model, table, drop=[2])
    assert_close(by_hand(ablated), gm.drop_frequencies(by_hand(model), [2]))
    changed = sum(int((ablated[name] != model[name]).sum()) for name in shapes)
    assert changed <= by_hand(model).numel()
    assert all(p._version == 0 for p in model.parameters())
    assert same_weights(model, original)


def test_ablation_keeps_ties_and_shares_no_storage():
    model = nn.Sequential(nn.Embedding(P, 4), nn.Linear(4, P))
    model[1].weight = model[0].weight
    ablated = gm.ablate(model, gm.EmbeddingTable("1.weight", P), keep=[])
    assert ablated[0].weight is ablated[1].weight
    assert_close(ablated[0].weight, model[0].weight.mean(0).expand(P, -1))
    assert ablated[1].bias.data_ptr() != model[1].bias.data_ptr()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("in_place", [True, False])
def test_ablating_a_compiled_model_runs_the_copy(in_place):
    model, table, pair = small_mlp(), gm.EmbeddingTable("embed.weight", 11), torch.tensor([[1, 2]])
    expected = gm.ablate(model, table, keep=[1])(pair)
    compiled = (
        (model.compile(backend="eager") or model)
        if in_place
        else torch.compile(model, backend="eager")
    )
    assert torch.equal(gm.ablate(compiled, table, keep=[1])(pair), expected)


@pytest.mark.filterwarnings("ignore")
def test_names_resolve_through_wrappers_even_mid_name():
    embed = nn.Embedding(P, 4)
    model = nn.ModuleDict(
        {"module": nn.ModuleDict({"embed": torch.compile(embed, backend="eager")})}
    )
    for source in (model, model.state_dict()):
        assert torch.equal(gm.EmbeddingTable("embed.weight", P)(source), embed.weight)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (nn.Embedding(P + 1, 4), {}, "8 rows on axis 0, but modulus is 7. Pass offset=0"),
        (nn.Embedding(P + 1, P), {}, "offset=0"),
        (nn.Linear(P, P), {}, "Pass axis=0 or axis=1"),
        (nn.Linear(P + 1, 4), {}, "Pass axis=1, offset=0"),
        (nn.Embedding(P + 1, 4), {"offset": 2}, "needs 9 entries"),
        (nn.Embedding(20, 4), {"offset": [0, 3]}, "apart"),
        (nn.Embedding(20, 4), {"rows": [1] * P}, "1 of them distinct"),
        (nn.Embedding(P, 4), {"axis": 2}, "axis is 2"),
        (nn.Sequential(nn.Embedding(P, 4)), {}, "nearest: '0.weight'"),
        (nn.Embedding(9, 4), {"modulus": 9, "basis": "log"}, "odd prime"),
    ],
)
def test_a_table_never_guesses(model, options, message):
    with pytest.raises(ValueError, match=message):
        gm.EmbeddingTable("weight", **{"modulus": P, **options})(model)


@pytest.mark.parametrize("options", [{}, {"keep": [1], "drop": [2]}])
def test_ablate_takes_exactly_one_of_keep_and_drop(options):
    with pytest.raises(ValueError, match="exactly one"):
        gm.ablate(nn.Embedding(P, 4), gm.EmbeddingTable("weight", P), **options)


@pytest.mark.parametrize("modulus", [11, 12])
def test_curve_matches_ablating_a_plain_model_for_each_k(modulus):
    model, task = small_mlp(modulus), gm.modular_addition(modulus)
    gm.train(model, torch.optim.Adam(model.parameters(), 0.03), task, steps=50, progress=False)
    curve = gm.ablation_curve(
        model, gm.EmbeddingTable("embed.weight", modulus), *task.train, seed=4, batch_size=20
    )
    plain, table, waves = plain_mlp(model), gm.EmbeddingTable("0.weight", modulus), modulus // 2

    def by_hand(verb, order):
        models = (gm.ablate(plain, table, **{verb: order[:k]}) for k in range(waves + 1))
        return [gm.evaluate(each, *task.train).accuracy for each in models]

    for verb in ("keep", "drop"):
        top = gm.top_frequencies(table(plain), waves)
        np.testing.assert_allclose(getattr(curve, verb), by_hand(verb, top))
        if modulus % 2:  # every wave then has two dimensions
            seeds = (torch.Generator().manual_seed(seed) for seed in range(4, 9))
            draws = [
                by_hand(verb, (torch.randperm(waves, generator=g) + 1).tolist()) for g in seeds
            ]
            np.testing.assert_allclose(getattr(curve, f"{verb}_control"), np.mean(draws, 0))
            np.testing.assert_allclose(
                getattr(curve, f"{verb}_spread"), np.std(draws, 0), atol=1e-12
            )
    assert curve.keep[-1] > 0.9 > curve.keep[1]


class Returning(nn.Module):
    def __init__(self, wrap):
        super().__init__()
        self.wrap, self.sizes = wrap, []

    def forward(self, logits):
        self.sizes.append(len(logits))
        return self.wrap(logits)


@pytest.mark.parametrize(
    ("wrap", "position"),
    [
        (lambda z: z, None),
        (lambda z: (z, "cache"), None),
        (lambda z: {"logits": z}, None),
        (lambda z: SimpleNamespace(logits=torch.stack([-z, z], 1)), -1),
    ],
)
def test_evaluate_matches_the_naive_formulas_in_bounded_batches(wrap, position):
    logits, labels, model = torch.randn(50, 6), torch.randint(6, (50,)), Returning(wrap)
    margins = [
        row[y] - max(z for c, z in enumerate(row) if c != y)
        for row, y in zip(logits.tolist(), labels, strict=True)
    ]
    expected = (
        F.cross_entropy(logits, labels).item(),
        np.mean(np.array(margins) > 0),
        np.mean(margins),
    )
    found = gm.evaluate(model, logits, labels, batch_size=16, position=position)
    assert (found.loss, found.accuracy, found.margin) == pytest.approx(expected)
    assert max(model.sizes) == 16


def test_evaluate_scores_every_position_that_has_a_label():
    logits, labels = torch.randn(4, 3, 6), torch.randint(6, (4, 3))
    labels[:2], labels[3, 0] = -100, -100
    loss = gm.evaluate(nn.Identity(), logits, labels, batch_size=2).loss
    assert loss == pytest.approx(F.cross_entropy(logits.mT, labels).item())


def test_nan_logits_have_no_accuracy():
    assert np.isnan(
        gm.evaluate(nn.Identity(), torch.full((3, 2), torch.nan), torch.zeros(3).long())
    ).all()


@pytest.mark.parametrize(
    ("logits", "labels", "message"),
    [
        (torch.zeros(5, 5, 5), torch.zeros(25).long(), "one entry for each input"),
        (torch.zeros(5, 5, 5), torch.zeros(5).long(), "position=-1"),
        (torch.zeros(2, 3), torch.tensor([0, 3]), "3 classes"),
        (torch.zeros(0, 3), torch.zeros(0).long(), "empty"),
    ],
)
def test_evaluate_never_guesses_axes(logits, labels, message):
    with pytest.raises(ValueError, match=message):
        gm.evaluate(nn.Identity(), logits, labels)


def test_a_causal_language_model_gets_its_own_loss():
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(vocab_size=12, n_layer=1, n_embd=16, n_head=2)
    model, tokens = transformers.GPT2LMHeadModel(config).eval(), torch.randint(12, (9, 5))
    answer_only = tokens.masked_fill(torch.arange(5) < 4, -100)
    for labels in (tokens, answer_only):
        own = model(tokens, labels=labels).loss.item()
        assert gm.evaluate(model, tokens, labels).loss == pytest.approx(own, rel=1e-5)
    shifted_by_hand = gm.evaluate(model, tokens[:, :-1], answer_only[:, 1:]).loss
    assert shifted_by_hand == pytest.approx(own, rel=1e-5)


@pytest.mark.parametrize("place", [{"offset": 2}, {"rows": range(2, 7)}, {"rows": [6, 0, 2, 3, 1]}])
def test_a_tables_repr_reads_the_same_rows(place):
    model, table = torch.nn.Embedding(8, 3), gm.EmbeddingTable("weight", 5, **place)
    assert eval(repr(table), {"EmbeddingTable": gm.EmbeddingTable})(model).equal(table(model))
