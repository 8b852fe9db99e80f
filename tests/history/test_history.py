import csv
import math
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import grokmetrics as gm

NAMES = [
    "loss",
    "Val Acc",
    "a,b",
    'say "x"',
    "=SUM(A1)",
    "'quoted",
    "-1",
    "größe",
    "a;b;c",
    "two\nlines",
    "%",
]
ROWS = st.dictionaries(st.integers(0, 2**40), st.dictionaries(st.sampled_from(NAMES), st.floats()))


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
@given(rows=ROWS, spectrum=st.lists(st.floats(), min_size=2, max_size=4))
def test_round_trip_loses_nothing(tmp_path_factory, suffix, rows, spectrum):
    path = tmp_path_factory.getbasetemp() / f"round-trip{suffix}"
    expected = [{"step": step, **rows[step]} for step in sorted(rows)]
    for row in expected[1::2]:
        row["spectrum"] = [spectrum, spectrum]
    gm.History(reversed(expected)).save(path)
    np.testing.assert_equal(list(gm.History.load(path)), expected)


def test_gaps_nan_and_late_columns():
    history = gm.History(
        [{"step": 0, "a": 1, "b": None}, {"step": 5, "a": math.nan}, {"step": 9, "b": 2}]
    )
    np.testing.assert_equal(history["a"], [1, np.nan, np.nan])
    assert history.series("a")[0].tolist() == [0, 5]
    assert history.until(8).columns == ["a"]
    assert pickle.loads(pickle.dumps(history)) == history != history.until(8)


def test_values_are_copied_in_and_out():
    weights = torch.ones(2, requires_grad=True)
    history = gm.History([{"step": torch.tensor(1), "w": weights, "loss": weights.sum()}])
    steps, column = history.steps, history["w"]
    column[:], weights.data[:] = 5, 7
    history.append(2, loss=np.float32(3), w=[0, 0])
    assert list(history) == [
        {"step": 1, "w": [1, 1], "loss": 2},
        {"step": 2, "w": [0, 0], "loss": 3},
    ]
    assert steps.tolist() == [1]


def test_pandas():
    frame = gm.History([{"step": 0, "a": 1}, {"step": 5, "b": [2, 3]}]).to_pandas()
    assert frame["step"].tolist() == [0, 5]
    assert frame["a"].isna().tolist() == [False, True]
    assert frame["b"][1].tolist() == [2, 3]


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    gm.History([{"step": 0, "=1+1": 1, "@x": 2}]).save(tmp_path / "a.csv")
    assert next(csv.reader((tmp_path / "a.csv").read_text().splitlines())) == [
        "step",
        "'=1+1",
        "'@x",
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"epoch": 1}], "no \"step\", only 'epoch'"),
        ([{"step": 1.5}], "step is 1.5"),
        ([{"step": -1}], "step is -1"),
        ([{"step": 1, "a": "high"}], "\"a\" is 'high'"),
        ([{"step": 1, "a": 1}, {"step": 1, "a": 2}], "two values"),
        ([{"step": 1, "a": 1}, {"step": 2, "a": [1, 2]}], "shape"),
    ],
)
def test_bad_rows(rows, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gm.History(rows)


def test_a_refused_append_or_save_changes_nothing(tmp_path):
    history = gm.History([{"step": 5, "a": 1}])
    for step, values in ((4, {"a": 1}), (6, {"b": 1, "a": [1, 2]}), (6, {"a": 1, "b": "x"})):
        with pytest.raises((ValueError, TypeError)):
            history.append(step, **values)
    with pytest.raises(ValueError, match=".csv or .jsonl"):
        history.save(tmp_path / "run.xlsx")
    assert list(history) == [{"step": 5, "a": 1}]
    assert not list(tmp_path.iterdir())


def test_a_missing_column_lists_those_found():
    with pytest.raises(KeyError, match="It has 'top1'"):
        gm.History([{"step": 0, "top1": 1}])["test_accuracy"]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
@settings(max_examples=150)
@given(
    names=st.lists(
        st.text(min_size=1).filter(lambda name: name.strip() and name != "step")
        | st.sampled_from(
            ["λ", "Δw", " x ", "Step", "epoch", "total_flos", "Test Loss", "_runtime", "5"]
        ),
        min_size=1,
        max_size=4,
        unique=True,
    )
)
def test_any_names_come_back_as_they_were(tmp_path_factory, suffix, names):
    path = tmp_path_factory.getbasetemp() / f"names{suffix}"
    rows = [{"step": step, **dict.fromkeys(names[: step + 1], step / 7)} for step in range(5)]
    gm.History(rows).save(path)
    assert list(gm.History.load(path)) == rows


@pytest.mark.parametrize("name", ["λ", "Δw", "größe", "損失"])
def test_a_resumed_tracker_keeps_one_column_for_a_name(tmp_path, name):
    for step, resume in ((100, False), (200, True)):
        tracker = gm.Tracker(torch.nn.Linear(1, 1), path=tmp_path / "log.csv", resume=resume)
        tracker.record(step, **{name: 1})
    assert gm.History.load(tmp_path / "log.csv").series(name)[0].tolist() == [100, 200]


@pytest.mark.parametrize("values", [[0.1, 0.99], [10, 99]])
@pytest.mark.parametrize("is_appended", [False, True])
def test_the_standard_names_find_a_column_in_memory_as_in_a_file(tmp_path, values, is_appended):
    history = gm.History(
        [{"step": step, "val_acc": value} for step, value in enumerate(values[: 2 - is_appended])]
    )
    assert "test_accuracy" in history
    history.append(1, val_acc=values[1])
    history.save(tmp_path / "a.csv")
    for each in (history, gm.History.load(tmp_path / "a.csv")):
        assert each["test_accuracy"].tolist() == [0.1, 0.99]
        assert gm.grokking_times(each).generalized == 1
