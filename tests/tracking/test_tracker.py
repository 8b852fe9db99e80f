import copy
import gc
import io
import math
import pickle
import random
import weakref
from pathlib import Path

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
    for step in range(1, 10):
        tracker.record(step, train_loss=torch.empty((), device="meta"))  # reading it would raise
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
    assert tracker.history["wave_share"] == gm.wave_share(model.weight, k=2)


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


@pytest.mark.parametrize("style", ["left out", "None", "only then"])
@pytest.mark.parametrize("remainder", [99, 1, 50])
def test_evaluations_off_the_schedule_are_all_stored(path, style, remainder):
    tracker = gm.Tracker(nn.Linear(2, 2), path=path)
    for step in range(1000):
        values = {"train_loss": 1.0, "lr": 0.1}
        if step % 100 == remainder:
            tracker.record(step, **values, test_accuracy=step / 1000)
        elif style != "only then":
            tracker.record(step, **values, **({"test_accuracy": None} if style == "None" else {}))
    history = gm.History.load(path)
    assert history.series("test_accuracy")[0].tolist() == list(range(remainder, 1000, 100))
    assert len(history) <= 20


@pytest.mark.parametrize("start", ["nothing", "step 0", "a state"])
def test_values_passed_at_every_step_make_no_row_of_their_own(start):
    tracker, first = gm.Tracker(nn.Linear(2, 2), every=10), 14 if start == "a state" else 1
    if start == "step 0":
        tracker.record(0)
    elif start == "a state":
        tracker.load_state_dict({"rows": [{"step": 10, "weight_norm": 1}]})
    for step in range(first, 31):
        unreadable = torch.empty((), device="cpu" if step % 10 == 0 else "meta")
        tracker.record(step, loss=unreadable, accuracy=unreadable)
    assert [step for step in tracker.history.steps if step] == [10, 20, 30]


def test_a_loop_that_skips_the_due_steps_is_measured_at_the_next():
    tracker, due = gm.Tracker(nn.Linear(2, 2)), []
    for step in range(64, 641, 64):
        due += [step] * tracker.is_due(step)
        tracker.record(step, train_loss=1.0)
    assert (
        tracker.history.series("weight_norm")[0].tolist() == due == [128, 256, 320, 448, 512, 640]
    )


@pytest.mark.parametrize("logged", [range(0, 5001, 100), gm.log_spaced(5000)])
def test_a_new_model_cannot_resume_from_the_start(path, logged):
    tracker = gm.Tracker(nn.Linear(2, 2), path=path)
    for step in logged:
        tracker.measure(step)
    with pytest.raises(FileExistsError, match="every row"):
        gm.Tracker(nn.Linear(2, 2), path=path, resume=True).record(1)
    assert gm.History.load(path) == tracker.history


def test_a_state_from_before_the_first_row_resumes_its_own_log_only(path):
    model = nn.Linear(2, 2)
    tracker = gm.Tracker(model, path=path)
    state = tracker.state_dict()
    tracker.record(100, attempt=1)
    for foreign in (gm.Tracker(model), gm.Tracker(model, path=path)):
        with pytest.raises(FileExistsError, match="another run"):
            gm.Tracker(model, path=path).load_state_dict(foreign.state_dict())
    tracker = gm.Tracker(model, path=path)
    tracker.load_state_dict(state)
    tracker.record(100, attempt=2)
    assert gm.History.load(path)["attempt"] == 2


def test_a_norm_of_ones_own_does_not_stand_for_the_measures():
    tracker = gm.Tracker(nn.Linear(2, 2), measures={"one": lambda _: 1})
    tracker.add(0, weight_norm=3.0)
    tracker.measure(0)
    assert tracker.history.row(0) == {"step": 0, "weight_norm": 3, "one": 1}


@pytest.mark.parametrize("modulus", [5, 7, 10, 11])
def test_the_share_of_a_small_table_can_move(modulus):
    model = nn.Embedding(modulus, 64)
    tracker = gm.Tracker(model, embedding=gm.EmbeddingTable("weight", modulus), every=1)
    tracker.record(0)
    model.weight.data = torch.cos(torch.arange(modulus) * 2 * math.pi / modulus).expand(64, -1).T
    tracker.record(1)
    assert tracker.history["wave_share"][0] < 0.7
    assert tracker.history["wave_share"][1] == pytest.approx(1)


@pytest.mark.parametrize("then", ["a row", "a look", "the end"])
def test_a_log_that_a_spreadsheet_holds_is_written_later(path, monkeypatch, caplog, then):
    def locked(*_, **__):
        raise PermissionError(13, "in use by another process")

    tracker = gm.Tracker(nn.Linear(2, 2), every=1, path=path)
    tracker.record(1)
    with monkeypatch.context() as windows:
        windows.setattr(Path, "open", locked)
        windows.setattr(Path, "replace", locked)
        tracker.record(2), tracker.record(3)
    assert caplog.text.count("Could not write") == 1
    if then == "a row":
        tracker.record(4)
    elif then == "a look":
        assert tracker.history
    else:
        del tracker
        gc.collect()
    assert gm.History.load(path).steps[:3].tolist() == [1, 2, 3]


@pytest.mark.parametrize("evaluated", [gm.log_spaced(1000, 50), [100, 200, 201, 202]])
def test_evaluations_at_adjacent_steps_are_all_stored(evaluated):
    tracker = gm.Tracker(nn.Linear(2, 2))
    for step in range(1001):
        tracker.record(step, train_loss=1.0, test_loss=2.0 if step in evaluated else None)
    assert tracker.history.series("test_loss")[0].tolist() == evaluated


@pytest.mark.parametrize("names", [["train_loss"], ["train_loss", "lr"], ["anything"]])
@pytest.mark.parametrize(("stride", "rows"), [(10, 100), (1, 10)])
def test_what_is_stored_depends_on_how_often_it_comes_and_not_on_its_name(names, stride, rows):
    tracker = gm.Tracker(nn.Linear(2, 2))
    for step in range(stride, 1001, stride):
        tracker.record(step, **dict.fromkeys(names, 1.0))
    assert len(tracker.history) == rows


def test_a_value_that_starts_late_and_then_comes_at_every_step_is_thinned_too():
    tracker = gm.Tracker(nn.Linear(2, 2))
    for step in range(1, 1001):
        tracker.record(step, loss=1.0, late=1.0 if step > 500 else None)
    assert tracker.history.series("late")[0].tolist() == [*range(501, 533), *range(600, 1001, 100)]


@pytest.mark.parametrize("lacking", ["measures", "embedding"])
def test_a_tracker_restored_without_its_measures_is_refused(lacking):
    model = nn.Embedding(11, 3)
    options = {"measures": {"one": lambda _: 1}, "embedding": gm.EmbeddingTable("weight", 11)}
    first = gm.Tracker(model, **options)
    first.record(100)
    del options[lacking]
    second = gm.Tracker(model, **options)
    with pytest.raises(ValueError, match="'one'|'embedding='"):
        second.load_state_dict(first.state_dict())
    assert not second.history
    second.load_state_dict(first.state_dict(), strict=False)
    assert second.history == first.history
