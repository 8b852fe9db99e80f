import weakref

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
        ("1.pt", {"net": {"weight": torch.ones(1, 1)}}, "keys are 'net'"),
        ("1.pt", {"weight": torch.ones(1, 1)}, "lacks the model's 'bias'"),
    ],
)
def test_bad_folders(tmp_path, name, content, message):
    torch.save(content, tmp_path / name)
    with pytest.raises(ValueError, match=message):
        gm.replay(tmp_path, nn.Linear(1, 1))
