import pickle

import pytest
import torch
import torch.nn.functional as F
from helpers import as_sentences
from torch import nn

import grokmetrics as gm
from grokmetrics.cli import main

TASK = gm.modular_addition(23, train_fraction=0.8)


def trained(model, task, steps, lr=3e-3, l2=1e-4):
    optimizer = gm.L2Penalty(torch.optim.Adam(model.parameters(), lr, (0.9, 0.98)), l2)
    gm.train(model, optimizer, task, steps=steps, progress=False)
    return model


def text(found):
    return " ".join(str(found).split())


@pytest.mark.full_length
@pytest.mark.parametrize("operation", ["add", "divide", lambda a, b: 2 * a + 3 * b])
def test_a_grokked_network_is_explained_and_left_as_it_was(operation):
    task = gm.modular_task(operation, 31, train_fraction=0.7)
    model = trained(gm.EmbeddingMLP(31), task, 800)
    before, state = pickle.dumps(model.state_dict()), torch.get_rng_state()
    found = gm.diagnose(model, task)
    assert (found.verdict, [table.name for table in found.tables]) == (
        "generalizes",
        ["embed.weight"],
    )
    assert found.kept.accuracy > 0.95 > 0.2 > found.dropped.accuracy
    assert found.neurons.clustered > 0.5
    assert found.answer_site in ("activation", "readout")  # never before the operands interact
    assert "They are sufficient" in text(found)
    assert pickle.dumps(model.state_dict()) == before
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.full_length
def test_one_representation_takes_over_in_a5_and_inspect_ranks_its_table_first(tmp_path, capsys):
    task = gm.group_task("A5", train_fraction=0.6)
    model = trained(gm.EmbeddingMLP(60, embed_dim=64, hidden_dim=192), task, 1500, l2=3e-5)
    found = gm.diagnose(model, task)
    assert found.key_components[0] == found.power.argmax()
    assert found.kept.accuracy > 0.95 > 0.2 > found.kept.control
    assert len(gm.plot.diagnosis(found).axes) == 4
    curve = gm.ablation_curve(model, gm.EmbeddingTable("embed.weight", 60), *task.train)
    assert gm.table_or_rule(curve).verdict != "table"  # though read in the wrong basis
    torch.save(model.state_dict(), tmp_path / "a5.pt")
    main(["inspect", str(tmp_path / "a5.pt"), "--group", "A5"])
    best = capsys.readouterr().out.split("NAME:\n")[1].split()[0]
    assert best in ("embed.weight", "readout.weight")


MEMORIZERS = {
    "concatenating": lambda: gm.EmbeddingMLP(31),
    "summing": lambda: nn.Sequential(
        nn.EmbeddingBag(31, 64, mode="sum"), nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 31)
    ),
    "transformer": lambda: gm.OneLayerTransformer(31),
}


@pytest.mark.slow
@pytest.mark.parametrize("make", MEMORIZERS.values(), ids=MEMORIZERS)
def test_no_key_component_in_an_untrained_network_or_a_memorizer(make):
    task, model = gm.modular_addition(31, train_fraction=0.5), make()
    for steps, verdict in ((0, "does not fit"), (300, "memorizes")):
        found = gm.diagnose(trained(model, task, steps, 2e-3, 0), task)
        assert (found.verdict, found.key_components, found.answer_site) == (verdict, [], None)
        assert len(found.tables) == 1


@pytest.mark.slow
def test_without_a_basis_it_says_what_it_left_out():
    task = gm.modular_task(lambda a, b: a * a + b * b, 31, train_fraction=0.7)
    model = trained(gm.EmbeddingMLP(31), task, 800)
    found = gm.diagnose(model, task)
    assert (found.verdict, found.similarity) == ("generalizes", None)
    assert found.answer_site is not None
    assert "left out" in text(found)
    assert "table" not in text(found)
    assert (
        gm.table_or_rule(
            gm.ablation_curve(model, gm.EmbeddingTable("embed.weight", 31), *task.train)
        ).verdict
        != "table"
    )


def test_the_bits_of_a_parity_are_found():
    task = gm.sparse_parity(20, 3)
    model = nn.Sequential(nn.Linear(20, 100), nn.ReLU(), nn.Linear(100, 1))
    assert gm.diagnose(model, task).key_components == []
    found = gm.diagnose(trained(model, task, 600, l2=1e-3), task)
    assert sorted(found.key_components) == [0, 1, 2]
    assert (found.kept.accuracy, found.dropped.control) == (1, 1)


def test_a_regression_gets_what_needs_no_classes():
    inputs = torch.randn(200, 3)
    task = gm.Task(*((x, x.sum(1)) for x in inputs.chunk(2)))
    found = gm.diagnose(trained(nn.Linear(3, 1), task, 200, 0.05), task)
    assert "generalizes: its loss" in text(found)
    assert len(gm.plot.diagnosis(found).axes) == 1


class Layouts(nn.Module):
    """A decoy of the right shape, tokens as columns, and operands that are one-hot inside."""

    def __init__(self):
        super().__init__()
        self.decoy, self.columns = nn.Embedding(23, 8), nn.Parameter(torch.randn(8, 24))
        self.hot, self.out = nn.Linear(46, 8), nn.Linear(8, 23)

    def forward(self, pairs):
        second = F.one_hot(pairs[:, 1] + 23, 46).float()
        return self.out(
            F.relu(self.columns.T[pairs[:, 0]] + self.hot(second) + self.decoy.weight.mean(0))
        )


def test_tables_are_found_by_experiment_and_not_by_name_or_shape():
    model = Layouts()
    first, second = gm.diagnose(model, TASK).tables
    assert torch.equal(first(model), model.columns.T[:23])
    assert torch.equal(second(model), model.hot.weight.T[23:])


def gpt2():
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 27, "n_layer": 1, "n_embd": 48, "n_head": 4, "n_positions": 5}
    config = transformers.GPT2Config(**sizes, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0)
    model = transformers.GPT2LMHeadModel(config)
    assert model.lm_head.weight is model.transformer.wte.weight
    return model, "transformer.wte.weight", 192


def lens():
    lens = pytest.importorskip("transformer_lens")
    config = lens.TransformerBridgeConfig(
        n_layers=1, d_model=48, n_heads=4, d_head=12, d_mlp=128, act_fn="relu", n_ctx=5,
        d_vocab=27, normalization_type=None,
    )  # fmt: skip
    return lens.TransformerBridge.boot_native(config, device="cpu"), "tok_embed.weight", 128


@pytest.mark.full_length
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("make", [gpt2, lens])
def test_other_peoples_transformers_on_sentences(make):
    (model, table, neurons), task = make(), as_sentences(TASK)
    optimizer = torch.optim.AdamW(model.parameters(), 5e-3, (0.9, 0.98), weight_decay=2)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 1500)
    gm.train(model, optimizer, task, steps=1500, scheduler=scheduler, progress=False)
    found = gm.diagnose(model, task)
    assert found.verdict == "generalizes"
    assert table in text(found)
    assert found.key_components[0] in gm.top_frequencies(found.tables[0](model), 4)
    assert found.dropped.accuracy < 0.3 < found.dropped.control
    assert len(found.neurons.component) == neurons
    if make is lens:  # GPT-2's table is tied, so its gradient is not the operands' alone
        assert gm.measures.clock_or_pizza(model, found.tables[0], task).accuracy > 0.95

    whole = [torch.cat([x, y[:, None]], 1) for x, y in (task.train, task.test)]
    as_the_trainer_has_it = gm.Task(*((tokens, tokens) for tokens in whole))
    assert gm.diagnose(model, as_the_trainer_has_it).key_components == found.key_components
