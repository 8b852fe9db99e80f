"""Two models from "The Clock and the Pizza" (Zhong et al. 2023), against their published values."""

import json
import os
from pathlib import Path

import pytest
import torch
from torch import nn

import grokmetrics as gm
from grokmetrics import measures
from grokmetrics.cli import main

FOLDER = os.environ.get("GROKMETRICS_PIZZA")
pytestmark = pytest.mark.skipif(
    not FOLDER, reason="GROKMETRICS_PIZZA does not name the models' folder"
)


class Published(nn.Module):
    def __init__(self, name, function):
        super().__init__()
        state = torch.load(Path(FOLDER, f"model_{name}.pt"), weights_only=True, map_location="cpu")
        self.w = nn.ParameterDict(
            {k.replace(".", "_"): v for k, v in state.items() if "mask" not in k}
        )
        self.function = function

    def forward(self, pairs):
        return self.function(self.w, pairs)


def summing_mlp(w, pairs):
    x = (w["embed_weight"][pairs].sum(1) @ w["l1_weight"].T + w["l1_bias"]).relu()
    return (x @ w["l2_weight"].T + w["l2_bias"]).relu() @ w["unembed_weight"].T


def constant_attention(w, pairs):
    x = w["embed_W_E"].T[pairs] + w["pos_embed_W_pos"]
    x = x[:, -1] + x.sum(1) @ w["blocks_0_attn_W_V"].flatten(0, 1).T @ w["blocks_0_attn_W_O"].T
    hidden = (x @ w["blocks_0_mlp_W_in"].T + w["blocks_0_mlp_b_in"]).relu()
    return (x + hidden @ w["blocks_0_mlp_W_out"].T + w["blocks_0_mlp_b_out"]) @ w["unembed_W_U"]


MLP = "p71frej8t7", summing_mlp, gm.EmbeddingTable("w.embed_weight", 59)
TRANSFORMER = "p99zdpze5l", constant_attention, gm.EmbeddingTable("w.embed_W_E", 59)


@pytest.mark.parametrize(
    ("name", "function", "table", "frequencies", "circularity", "irrelevance"),
    [(*MLP, [29, 24, 14], 0.995042, 0.230205), (*TRANSFORMER, [17, 3, 15], 0.997818, 0.171736)],
)
def test_frequencies_circularity_and_irrelevance(
    name, function, table, frequencies, circularity, irrelevance
):
    model = Published(name, function)
    result = measures.clock_or_pizza(model, table)
    assert gm.top_frequencies(table(model), 3) == frequencies
    assert result.circularity == pytest.approx(circularity, abs=5e-6)
    assert result.distance_irrelevance == pytest.approx(irrelevance, abs=5e-6)
    assert result.name == "pizza"


def test_norm_and_symmetricity():
    model, table = Published(*TRANSFORMER[:2]), TRANSFORMER[2]
    assert gm.weight_norm(model) == pytest.approx(22.854, abs=5e-4)
    draws = torch.tensor([measures.gradient_symmetricity(model, table, seed=s) for s in range(10)])
    assert abs(draws.mean() - 0.9937) < 3 * draws.std()  # theirs is one draw


def test_ablation_counts():
    model, table = Published(*MLP[:2]), MLP[2]
    pairs = torch.cartesian_prod(torch.arange(59), torch.arange(59))
    for verb, count in (("keep", 3481), ("drop", 588)):
        ablated = gm.ablate(model, table, **{verb: [29, 24, 14]})
        assert round(gm.evaluate(ablated, pairs, pairs.sum(1) % 59).accuracy * 3481) == count


@pytest.mark.parametrize(
    ("published", "frequencies"), [(MLP, [29, 14, 24]), (TRANSFORMER, [17, 3, 15])]
)
def test_diagnose_finds_the_published_frequencies(published, frequencies):
    found = gm.diagnose(Published(*published[:2]), gm.modular_addition(59, train_fraction=0.8))
    # The MLP has a fourth and weaker circle, at frequency 17, which its authors do not list.
    assert found.key_components == frequencies + [17] * (published is MLP)
    # Each has the accompanying circle that they describe, at twice its frequency.
    assert set(found.harmonics) == {min(2 * k, 59 - 2 * k) for k in found.key_components}
    assert [table.name for table in found.tables] == [published[2].name]


def test_inspect_ranks_a_token_table_first(capsys):
    main(["inspect", str(Path(FOLDER, f"model_{TRANSFORMER[0]}.pt")), "--json"])
    best = json.loads(capsys.readouterr().out)["ranking"][0]
    assert (best["name"], best["axis"], best["modulus"]) in [
        ("embed.W_E", 1, 59),
        ("unembed.W_U", 1, 59),
    ]
