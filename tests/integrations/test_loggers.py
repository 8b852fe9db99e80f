import json

import pytest
from torch import nn

import grokmetrics as gm
from grokmetrics.integrations import tensorboard_logger, wandb_logger

pytestmark = pytest.mark.filterwarnings("ignore")


def test_tensorboard_round_trip_keeps_a_resumed_runs_later_values(tmp_path):
    pytest.importorskip("tensorboard")
    from torch.utils.tensorboard import SummaryWriter

    model = nn.Linear(2, 2)
    for attempt, steps in ((1, [1, 2, 3]), (2, [3, 4])):
        with SummaryWriter(tmp_path) as writer:
            writer.add_text("note", "not a number"), writer.add_histogram("weights", model.weight)
            tracker = gm.Tracker(model, every=1, loggers=[tensorboard_logger(writer)])
            for step in steps:
                tracker.record(step, attempt=attempt, array=[1, 2])
    loaded = gm.History.load(tmp_path)
    assert loaded.columns == ["attempt", "weight_norm"]
    assert loaded["attempt"].tolist() == [1, 1, 2, 2]
    assert loaded["weight_norm"] == pytest.approx(gm.weight_norm(model))
    with pytest.raises(ValueError, match="below this one"):
        gm.History.load(tmp_path.parent)


def test_wandb_drops_no_row_when_the_user_logs_too(tmp_path):
    wandb = pytest.importorskip("wandb")
    from wandb.proto.wandb_internal_pb2 import Record

    with wandb.init(
        dir=tmp_path, mode="offline", settings=wandb.Settings(x_disable_stats=True, console="off")
    ) as run:
        tracker = gm.Tracker(nn.Linear(2, 2), every=2, loggers=[wandb_logger(run)])
        for step in range(1, 7):
            for _ in range(3):  # W&B's own step runs ahead of ours
                run.log({"mine": step})
            tracker.record(step)
    wandb.teardown()

    # An offline run is a LevelDB log: a file header, then records of checksum, length, type, data.
    data, at, rows = next(tmp_path.rglob("run-*.wandb")).read_bytes(), 7, []
    while at < len(data):
        end = at + 7 + int.from_bytes(data[at + 4 : at + 6], "little")
        items = Record.FromString(data[at + 7 : end]).history.item
        rows.append({item.key or item.nested_key[0]: json.loads(item.value_json) for item in items})
        at = end
    ours = [
        {name: row[name] for name in ("step", "weight_norm")}
        for row in rows
        if "weight_norm" in row
    ]
    assert ours == list(tracker.history)
    assert sum("mine" in row for row in rows) == 18


def test_tensorboard_drops_an_abandoned_branch_and_reads_add_scalars(tmp_path):
    pytest.importorskip("tensorboard")
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(tmp_path) as writer:
        for step in range(10):
            writer.add_scalar("loss", 1, step), writer.add_scalar("only_at_first", 1, step)
            writer.add_scalars("accuracy", {"train": 0.5, "val": 0.25}, step // 3)
    with SummaryWriter(tmp_path, purge_step=4) as writer:
        writer.add_scalar("loss", 2, 5)
    with SummaryWriter(tmp_path / "another_run") as writer:
        writer.add_scalar("loss", 3, 99)
    loaded = gm.History.load(tmp_path)
    assert loaded.steps.tolist() == [0, 1, 2, 3, 5]
    assert loaded["loss"].tolist() == [1, 1, 1, 1, 2]
    assert (loaded["train_accuracy"][0], loaded["test_accuracy"][0]) == (0.5, 0.25)
