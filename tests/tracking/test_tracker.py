import copy
import gc
import io
import math
import pickle
import random
import weakref

import numpy as np
import pytest
import torch
from helpers import same_weights
from torch import nn

import grokmetrics as gm

# ruff: noqa: NPY002


def test_a_tracked_run_ends_bit_identical():
    def run(is_tracked):
        torch.manual_seed(0), np.random.seed(0), random.seed(0)
        model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout())
        loader = torch.utils.data.DataLoader(torch.randn(32, 4), batch_size=4, shuffle=True)
        optimizer = torch.optim.Adam(model.parameters())

        def noisy(model):
            return sum(model(batch).sum() for batch in loader) + random.random() + np.random.randn()

        tracker = gm.Tracker(
            model, measures={"noisy": noisy}, every=2, loggers=[lambda _: random.random()]
        )
        if is_tracked:
            tracker.watch(optimizer)
        for step, batch in enumerate([*loader, *loader], start=1):
            optimizer.zero_grad()
            (model(batch + random.random()) - np.random.randn()).square().mean().backward()
            optimizer.step()
            if is_tracked:
                tracker.record(step)
        assert len(tracker.history) == 8 * is_tracked
        return model

    assert same_weights(run(True), run(False))


def test_every_mode_is_restored_when_a_measure_raises():
    model = nn.Sequential(nn.Dropout(), nn.Sequential(nn.BatchNorm1d(2), nn.Dropout()))
    model[1].eval()[1].train()
    modes = [module.training for module in model.modules()]
    with pytest.raises(ZeroDivisionError):
        gm.Tracker(model, measures={"broken": lambda model: 1 / model.training}).record(0)
    assert [module.training for module in model.modules()] == modes


def test_values_are_untouched_between_measurements_and_no_graph_is_kept():
    model = nn.Linear(2, 2)
    tracker, loss = gm.Tracker(model, every=10), model.weight.sum()
    tracker.record(9, train_loss=torch.empty((), device="meta"))  # reading this one would raise
    tracker.record(10, train_loss=loss)
    reference = weakref.ref(loss)
    del loss
    assert reference() is None
    assert tracker.history["train_loss"] == model.weight.sum().item()


def test_accumulation_logs_each_update_once():
    rows = []
    tracker = gm.Tracker(nn.Linear(2, 2), every=2, loggers=[rows.append])
    for batch in range(2, 9):
        tracker.record(batch // 2, batch=batch)
    assert [(row["step"], row["batch"]) for row in rows] == [(2, 4), (4, 8)]
    assert list(tracker.history) == rows


def test_given_steps_nested_results_and_added_values():
    measures = {"norms": gm.parameter_norms, "pair": lambda _: gm.measures.Sparsity(1, 2)}
    tracker = gm.Tracker(nn.Linear(2, 2), measures=measures, every=np.array(gm.log_spaced(100, 3)))
    for step in np.arange(101):
        tracker.add(step, **({"test_loss": 1} if step in (5, 10) else {}))
        tracker.record(step)
    assert tracker.history.series("norms_bias")[0].tolist() == [0, 1, 10, 100]
    assert tracker.history.series("test_loss")[0].tolist() == [5, 10]
    assert tracker.history["pair_dead"][0] == 2


def test_nan_weights_do_not_stop_a_tracked_run():
    model, table = nn.Embedding(11, 3), gm.EmbeddingTable("weight", 11)
    model.weight.data[3] = math.nan
    tracker = gm.Tracker(model, embedding=table, measures={"embedding": gm.snapshot(table)})
    tracker.record(0)
    assert math.isnan(tracker.history["wave_share"][0])


@pytest.mark.parametrize("style", ["plain", "closure", "scaled", "scaled and fused"])
def test_gradient_update_and_distance(style):
    model = nn.ParameterList([torch.zeros(2)])
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, fused="fused" in style)
    scaler = torch.amp.GradScaler("cpu", init_scale=1024, enabled="scaled" in style)
    tracker = gm.Tracker(model, measures={"distance": gm.measures.distance_from(model)}, every=2)
    tracker.watch(optimizer)

    def backward():
        scaler.scale(model[0] @ torch.tensor([3.0, 4.0])).backward()

    for step in (1, 2):
        if style == "closure":
            optimizer.step(backward)
        else:
            backward(), scaler.step(optimizer), scaler.update()
        optimizer.zero_grad()
        tracker.record(step)
    expected = {"step": 2, "weight_norm": 1, "gradient_norm": 5, "update_norm": 0.5, "distance": 1}
    assert tracker.history.row(0) == pytest.approx(expected)


def test_nothing_is_left_on_the_model_or_the_optimizer():
    model = nn.Sequential(nn.Linear(2, 2), nn.ReLU())
    optimizer, before = torch.optim.SGD(model.parameters()), pickle.dumps(model)
    measures = {"units": lambda m: gm.measures.activation_sparsity(m, torch.ones(1, 2))}
    tracker = gm.Tracker(model, measures=measures)
    tracker.watch(optimizer)
    tracker.record(0)
    assert pickle.dumps(model) == before
    del tracker
    gc.collect()
    assert not optimizer._optimizer_step_pre_hooks


@pytest.mark.filterwarnings("ignore")
def test_measures_get_the_uncompiled_model():
    model, seen = nn.Embedding(11, 3), []
    table = gm.EmbeddingTable("weight", 11)
    tracker = gm.Tracker(
        torch.compile(model, backend="eager"), embedding=table, measures={"m": seen.append}
    )
    tracker.record(0)
    assert seen == [model]
    assert tracker.history["wave_share"] == gm.wave_share(model.weight)


def test_bad_input():
    model = nn.Embedding(11, 3)
    for options, message in [
        ({"every": 0}, "every is 0"),
        ({"embedding": gm.EmbeddingTable("wieght", 11)}, "nearest: 'weight'"),
        ({"embedding": "weight"}, "EmbeddingTable"),
        ({"measures": [len]}, "name: function"),
        ({"path": "run.txt"}, ".csv or .jsonl"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            gm.Tracker(model, **options)
    tracker = gm.Tracker(model)
    tracker.record(200)
    with pytest.raises(ValueError, match="step is 100, after step 200"):
        tracker.record(100)
    with pytest.raises(ValueError, match="Two values"):
        tracker.record(300, weight_norm=1)


@pytest.fixture(params=["log.csv", "log.jsonl"])
def path(request, tmp_path):
    return tmp_path / request.param


def test_the_file_equals_the_history_after_every_row(path):
    tracker = gm.Tracker(nn.Linear(2, 2), every=1, path=path)
    for step, values in [
        (1, {"a": 1}),
        (2, {}),
        (2, {"a": 2}),
        (3, {"late": [1, 2]}),
        (4, {"a": 3}),
    ]:
        tracker.record(step, **values)
        assert gm.History.load(path) == tracker.history
    assert len(path.read_text().splitlines()) == 4 + (path.suffix == ".csv")


@pytest.mark.parametrize("cut", [3, 30])
@pytest.mark.parametrize("with_state", [True, False])
@pytest.mark.parametrize("resumed_after", [2, 4])
def test_killed_mid_write_then_resumed(path, cut, with_state, resumed_after):
    model = nn.Linear(2, 2)
    tracker, file = gm.Tracker(model, every=1, path=path), io.BytesIO()
    for step in range(1, 6):
        tracker.record(step, attempt=1, loss=1 / 3)
        if step == resumed_after:
            torch.save(tracker.state_dict(), file)
    path.write_bytes(path.read_bytes()[:-cut])

    tracker = gm.Tracker(model, every=1, path=path, resume=not with_state)
    if with_state:
        tracker.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    for step in range(resumed_after + 1, 7):
        tracker.record(step, attempt=2)
    logged = gm.History.load(path)
    assert logged.steps.tolist() == [1, 2, 3, 4, 5, 6]
    assert logged["attempt"].tolist() == [1] * resumed_after + [2] * (6 - resumed_after)


def test_an_existing_log_is_never_overwritten_unasked(path):
    gm.Tracker(nn.Linear(2, 2), path=path).record(100)
    before, other = path.read_bytes(), gm.Tracker(nn.Linear(2, 2))
    other.record(100)
    with pytest.raises(FileExistsError, match="resume=True"):
        gm.Tracker(other.model, path=path).record(100)
    with pytest.raises(FileExistsError, match="every row"):
        gm.Tracker(other.model, path=path, resume=True).record(0)
    with pytest.raises(FileExistsError, match="another run"):
        gm.Tracker(other.model, path=path).load_state_dict(copy.deepcopy(other.state_dict()))
    assert path.read_bytes() == before
