import argparse
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import same_weights, small_mlp
from torch import nn

import grokmetrics as gm

TABLE = gm.EmbeddingTable("embed.weight", 11)


@pytest.mark.parametrize(
    "name",
    ["step_{}.pt", "epoch=3-step={}.ckpt", "{}.safetensors", "checkpoint-{}/model.safetensors"],
)
def test_replay_equals_live_tracking(tmp_path, name):
    save = pytest.importorskip("safetensors.torch").save_file if "safe" in name else torch.save
    measures = {"test": lambda model: gm.evaluate(model, *gm.modular_addition(11).test)}
    model = small_mlp()
    live = gm.Tracker(model, embedding=TABLE, measures=measures, every=1)
    for step in (0, 20, 100):
        model.load_state_dict(small_mlp(seed=step).state_dict())
        live.record(step)
        weights = {f"_orig_mod.{key}": value for key, value in model.state_dict().items()}
        (path := tmp_path / name.format(step)).parent.mkdir(exist_ok=True)
        save({"state_dict": weights, "epoch": 3} if "ckpt" in name else weights, path)
    (tmp_path / "last.ckpt").touch()

    mine = small_mlp(seed=7)
    assert gm.replay(tmp_path, mine, embedding=TABLE, measures=measures) == live.history
    assert same_weights(mine, small_mlp(seed=7))
    bare = gm.replay(tmp_path, embedding=TABLE)
    for column in ("weight_norm", "wave_share"):
        assert bare[column] == pytest.approx(live.history[column], rel=1e-12)


def test_one_checkpoint_is_in_memory_at_a_time(tmp_path):
    seen = []
    for step in range(3):
        torch.save({"w": torch.ones(2)}, tmp_path / f"{step}.pt")

    def alive(weights):
        seen.append(weakref.ref(weights["w"]))
        return sum(reference() is not None for reference in seen)

    assert gm.replay(tmp_path, measures={"alive": alive})["alive"].tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.pt", {}, "no checkpoint named with its step"),
        ("run3_500.pt", {}, "mapping"),
        ("epoch_5.pt", {}, "mapping"),
        ("1.pt", nn.Linear(1, 1), "not safe to load"),
        ("1.pt", dict.fromkeys("ab", nn.Linear(1, 1).state_dict()), "keys are 'a', 'b'"),
        ("model_seed3.pt", {}, "mapping"),
        ("1-00001-of-00002.pt", {}, "one of 2 shards"),
        ("1.pt", {"weight": torch.ones(1, 1)}, "lacks the model's 'bias'"),
    ],
)
def test_bad_folders(tmp_path, name, content, message):
    torch.save(content, tmp_path / name)
    with pytest.raises(ValueError, match=message):
        gm.replay(tmp_path, nn.Linear(1, 1))


@pytest.mark.parametrize("name", ["last-v1.ckpt", "best_2.pt", "final_0.97.pth"])
def test_a_repeat_of_a_numbered_checkpoint_gets_no_step(tmp_path, name):
    for each in (name, "epoch=0-step=50-v1.ckpt"):
        torch.save({"w": torch.ones(1)}, tmp_path / each)
    assert gm.replay(tmp_path).steps.tolist() == [50]


def test_sharded_models_are_read_whole(tmp_path, capsys):
    transformers = pytest.importorskip("transformers")
    from grokmetrics.cli import main

    config = transformers.GPT2Config(vocab_size=50, n_layer=2, n_embd=16, n_head=2, n_positions=8)
    model, folder = transformers.GPT2LMHeadModel(config), tmp_path / "checkpoint-7"
    model.save_pretrained(folder, max_shard_size="10KB")
    shards = sorted(folder.glob("*.safetensors"))
    assert len(shards) > 2
    for history in (gm.replay(tmp_path), gm.replay(tmp_path, model), gm.replay({7: shards[1]})):
        assert history.row(0) == pytest.approx({"step": 7, "weight_norm": gm.weight_norm(model)})
    for path in (folder, shards[0]):
        main(["inspect", str(path)])
        assert f"Norm {gm.weight_norm(model):.6g}," in capsys.readouterr().out


@pytest.mark.parametrize("key", ["net", "student"])
def test_the_network_is_found_beside_a_loss_and_hyperparameters(tmp_path, key):
    args = argparse.Namespace(lr=np.float64(0.1), out=Path("runs"), seed=np.int32(1))
    extras = {"loss": torch.tensor(0.25), "args": args, "curve": np.arange(3.0)}
    optimizer = torch.optim.Adam(nn.Linear(1, 1).parameters()).state_dict()
    torch.save({key: {"w": torch.ones(3, 3)}, "optimizer": optimizer, **extras}, tmp_path / "1.pt")
    with torch.serialization.safe_globals([argparse.Namespace]):
        before = set(torch.serialization.get_safe_globals())
        assert gm.replay(tmp_path)["weight_norm"] == 3
        assert set(torch.serialization.get_safe_globals()) == before


@pytest.mark.parametrize(
    "nest",
    [
        lambda w: {"net": {"encoder": w}},
        lambda w: {"state": {"model": w}},
        lambda w: {"models": [w]},
    ],
)
def test_a_deeper_network_is_not_passed_over_for_its_loss(tmp_path, nest):
    losses = {"loss": torch.tensor(0.25), "losses": [torch.tensor(1.0)]}
    torch.save(nest({"w": torch.ones(3, 3)}) | losses, tmp_path / "1.pt")
    assert gm.replay(tmp_path)["weight_norm"] == 3


def test_weights_that_transformers_saves_under_other_names_are_found(tmp_path, capsys):
    transformers = pytest.importorskip("transformers")
    from grokmetrics.cli import main

    sizes = {"vocab_size": 50, "hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    saved, fresh, deeper = (
        transformers.GPTNeoXForCausalLM(transformers.GPTNeoXConfig(**sizes, num_hidden_layers=n))
        for n in (1, 1, 2)
    )
    saved.save_pretrained(folder := tmp_path / "checkpoint-7", max_shard_size="5KB")
    assert gm.replay(tmp_path, fresh)["weight_norm"] == pytest.approx(gm.weight_norm(saved))
    with pytest.raises(ValueError, match="lacks the model's"):
        gm.replay(tmp_path, deeper)
    main(["inspect", str(folder / "model.safetensors.index.json")])
    assert f"Norm {gm.weight_norm(saved):.6g}," in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore")
def test_a_distributed_checkpoint_is_named_and_its_remedy_works(tmp_path):
    from torch.distributed.checkpoint import format_utils, save

    model = small_mlp()
    save(model.state_dict(), checkpoint_id=tmp_path / "step_5")
    with pytest.raises(ValueError, match="torch.distributed.checkpoint folder.*dcp_to_torch_save"):
        gm.replay(tmp_path)
    format_utils.dcp_to_torch_save(tmp_path / "step_5", tmp_path / "5.pt")
    assert gm.replay({5: tmp_path / "5.pt"})["weight_norm"] == pytest.approx(gm.weight_norm(model))
