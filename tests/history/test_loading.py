"""Files as people and spreadsheets save them. Those of real loggers are tested with the loggers."""

import json
import zipfile

import numpy as np
import pytest

import grokmetrics as gm

CLEAN = "step,train_accuracy,test_accuracy\n0,0.25,0.005\n1000,1,0.5\n"
EXPECTED = gm.History(
    [
        {"step": 0, "train_accuracy": 0.25, "test_accuracy": 0.005},
        {"step": 1000, "train_accuracy": 1, "test_accuracy": 0.5},
    ]
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def load(tmp_path):
    def load(text, name="log.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return gm.History.load(tmp_path / name, **options)

    return load


VARIANTS = {
    "decimal commas": EUROPEAN,
    "an exponent left as it was": EUROPEAN.replace("0,005", "5.0e-03"),
    "thousands points": EUROPEAN.replace("1000", "1.000"),
    "thousands commas": CLEAN.replace("1000", '"1,000"'),
    "quoted decimal commas": 'step,train_accuracy,test_accuracy\n0,"0,25","0,005"\n1000,1,"0,5"\n',
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "upper case": CLEAN.upper(),
    "typed names": CLEAN.replace("train_accuracy,test_accuracy", " Train Accuracy, Test accuracy "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "title": "Run 7, by step, decay 1\n\n" + CLEAN,
    "title, European": "Läufe;;\n;;\n" + EUROPEAN,
    "sep hint": "sep=;\n" + EUROPEAN,
    "spare columns": CLEAN.replace("\n", ",,\n"),
    "pandas index": ",step,train_accuracy,test_accuracy\n0,0,0.25,0.005\n1,1000.0,1,0.5\n",
    "text column": "run,step,train_accuracy,test_accuracy\nA,0,0.25,0.005\nA,1000,1,0.5\n",
    "sorted downward": "step,train_accuracy,test_accuracy\n1000,1,0.5\n0,0.25,0.005\n",
    "sparse": "step,train_accuracy,test_accuracy\n0,0.25,\n0,N/A,0.005\n1000,1\n1000,,0.5\n",
    "percent": "step,train_accuracy,test_accuracy\n0,25,0.5\n1000,100,50\n",
    "percent signs": "step;train_accuracy;test_accuracy\n0;25 %;0,5 %\n1000;100 %;50 %\n",
    "percent names": "step,train_accuracy (%),Test accuracy %\n0,25,0.5\n1000,100,50\n",
    "printed tensors": CLEAN.replace("0.25", '"tensor(0.25, grad_fn=<Mean>)"'),
    "torn last cell": CLEAN + "2000,1,0.",
    "torn last line": CLEAN.replace("\n", "\r\n") + "2000,0.9",
    "torn exponent": CLEAN + "2000,1,5e-",
    "Excel's Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": ("Läufe;;\n" + EUROPEAN).encode("cp1252"),
    "settings above": "steps,1000\nlr,0.1\n" + CLEAN,
    "other names": CLEAN.replace("train_accuracy,test_accuracy", "train/acc,Validation Accuracy"),
}


@pytest.mark.parametrize("text", VARIANTS.values(), ids=VARIANTS)
def test_reads_the_same_as_a_clean_file(load, text):
    assert load(text) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,loss\n1,2\n", "no step column among 't', 'loss'"),
        ("", "no step column"),
        ("step;loss\n1.000;2\n", "thousands separator"),
        ("step;loss\n1;0,5\n2;0.5\n", "Line 3 has '0.5'"),
        ("step,loss\n1,0,5\n", "Line 2 has more cells"),
        ("step,loss\n1,2\n2,#DIV/0!\n", "Line 3 has '#DIV/0!'"),
        ("step,loss\n1,2\nTotal,2\n", "Line 3 has 'Total' for its step"),
        ("step,loss\n1,2\n,3\n", 'Line 3 has a value of "loss" but no step'),
        ("_step,_runtime,global_step,loss\n0,1,9,2\n0,1,9,3\n", "one run"),
        ("step,seed,loss\n1,0,2\n1,1,3\n", "one run"),
        ("step,train_accuracy,test_accuracy\n1,100,0.96\n", "could be either"),
        ("step,test_accuracy\n1,250\n", "above 100%"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS pointer"),
    ],
)
def test_an_unclear_file_names_the_cause(load, text, message):
    with pytest.raises(ValueError, match=message):
        load(text)


def test_percent_can_be_stated(load):
    text = "step,train_accuracy,test_accuracy\n1,100,0.5\n"
    assert load(text, percent=True)["test_accuracy"] == 0.005
    assert load(text, percent=["train_accuracy"]).row(0) == {
        "step": 1,
        "train_accuracy": 1,
        "test_accuracy": 0.5,
    }
    assert load(text, percent=False)["train_accuracy"] == 100


def test_columns_are_renamed_before_units_are_judged(load):
    columns = {"iter": "step", "acc": "train_accuracy", "val_acc": "test_accuracy"}
    assert load("Iter,ACC,Val_Acc\n0,25,0.5\n1000,100,50\n", columns=columns) == EXPECTED
    with pytest.raises(ValueError, match="renames 'acc', but the log has 'train_accuracy'"):
        load(CLEAN, columns={"acc": "x"})
    with pytest.raises(ValueError, match="would both be"):
        load(CLEAN, columns={"train_accuracy": "test_accuracy"})


def wandb_chart(*runs):
    """The layout of the export button on a W&B chart, which needs their server."""
    names = [
        f"{run} - {m}{end}"
        for run in runs
        for m in ("_step", "val/acc")
        for end in ("", "__MIN", "__MAX")
    ]
    cells = [str(value) for i in range(len(runs)) for value in [7] * 3 + [0.5 + i / 4] * 3]
    return "".join(
        '"' + '","'.join(row) + '"\n' for row in (["trainer/global_step", *names], ["100", *cells])
    )


def test_wandb_exports(load):
    history = load(wandb_chart("calm - sea-1"), columns={"val/acc": "test_accuracy"})
    assert list(history) == [{"step": 100, "test_accuracy": 0.5}]
    assert list(gm.Report(load(wandb_chart("a", "b"))).findings) == ["a", "b"]
    assert (
        load(wandb_chart("a", "b"), columns={"b - val/acc": "test_accuracy"})["test_accuracy"]
        == 0.75
    )
    assert load("_step,step,loss\n0,100,2\n").steps == 100


def test_json_lines(load):
    rows = '\ufeff{"Step": 0, "run": "a", "loss": 1}\r\n\r\n{"Step": 5, "run": "a", "loss": null}\n'
    assert list(load(rows + '{"Step": 9, "lo', "a.jsonl")) == [{"step": 0, "loss": 1}, {"step": 5}]
    with pytest.raises(ValueError, match="Line 4 is not JSON"):
        load(rows + "oops\n", "a.jsonl")
    mixed = '{"lr": 1}\n{"step": 1, "train": {"loss": 2}}\n{"step": 2, "note": "saved"}\n'
    assert list(load(mixed, "a.jsonl")) == [{"step": 1, "train_loss": 2}, {"step": 2}]
    with pytest.raises(ValueError, match="'high' under"):
        load('{"step": 0, "loss": "high"}\n{"step": 1, "loss": 2}\n', "a.jsonl")
    with pytest.raises(ValueError, match="log_history"):
        load("[]", "a.json")


def test_long_files_agree_across_chunks(load):
    steps = np.arange(20_000)
    history = load("step;a;late\n" + "".join(f"{s};{s},5;{s if s > 9000 else ''}\n" for s in steps))
    assert np.array_equal(history["a"], steps + 0.5)
    assert np.array_equal(history.series("late")[1], steps[9001:])
    assert gm.History(history) == history


def test_a_file_over_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(ValueError, match="1 GiB"):
        gm.History.load(tmp_path / "huge.csv")


@pytest.mark.parametrize(
    ("own", "standard"),
    [
        ("test_acc", "test_accuracy"),
        ("val_acc_epoch", "test_accuracy"),
        ("eval/accuracy", "test_accuracy"),
        ("train/loss", "train_loss"),
        ("eval_test_accuracy", "test_accuracy"),
        ("eval_train_accuracy", "train_accuracy"),
        ("Validation Accuracy", "test_accuracy"),
        ("valLoss", "test_loss"),
        ("acc_train", "train_accuracy"),
        ("param_norm", "weight_norm"),
    ],
)
def test_a_standard_name_and_the_files_own_find_one_column(load, own, standard):
    for history in (
        load(f"step,{own}\n0,0.25\n9,0.5\n"),
        load(json.dumps({"step": [0, 9], own: [0.25, 0.5]}), "a.json"),
    ):
        assert history[standard].tolist() == history[own].tolist() == [0.25, 0.5]
        assert history.until(0)[standard] == history.row(0)[own] == 0.25


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        ("val_acc,test_acc", "test_acc"),
        ("val_acc_step,val_acc_epoch", "val_acc_epoch"),
        ("val_acc,val/acc", None),
        ("val_acc_top5,best_val_acc", None),
        ("accuracy,lr", None),
    ],
)
def test_the_best_name_wins_and_a_tie_or_a_near_miss_does_not(load, names, chosen):
    assert load(f"step,{names}\n0,0,1\n1,0,1\n").aliases.get("test_accuracy") == chosen


def test_a_curve_wins_over_a_final_test_score(load):
    history = load("step,val_acc,test_acc\n0,0.1,\n1,0.2,0.3\n")
    assert history["test_accuracy"].tolist() == [0.1, 0.2]


def test_percent_stays_under_the_files_name_and_doubt_blocks_only_the_standard_one(load):
    history = load("step,train_acc,val_acc\n0,50,2\n")
    history.append(1, test_accuracy=0.5)
    assert history["val_acc"].tolist() == [2, 50]
    assert history["test_accuracy"].tolist() == [0.02, 0.5]
    unclear = load("step,train_acc,val_acc\n0,50,0.9\n")
    assert unclear["val_acc"] == 0.9
    with pytest.raises(ValueError, match="could be either"):
        gm.grokking_times(unclear)


@pytest.mark.parametrize("ending", ["900,1.,1.", "900,1,1", "900,1,1,"])
def test_an_unended_last_row_is_kept(load, ending):
    history = load(f"step,train_accuracy,test_accuracy,lr\n0,0.1,0.1,1\n{ending}")
    assert gm.grokking_times(history).generalized == 900


def test_only_a_repeated_column_is_in_doubt(load):
    history = load("step,test_accuracy,n,n\n0,0.5,1,2\n")
    assert list(history) == [{"step": 0, "test_accuracy": 0.5, "n (1)": 1, "n (2)": 2}]


def test_our_csv_holds_a_whole_embedding(tmp_path):
    history = gm.History([{"step": 0, "table": np.random.default_rng(0).normal(size=(59, 128))}])
    history.save(tmp_path / "a.csv")
    assert gm.History.load(tmp_path / "a.csv") == history


ROWS = list(EXPECTED)
CURVES = {"step": [0, 1000], "train_acc": [0.25, 1], "val_acc": [0.005, 0.5]}


@pytest.mark.parametrize(
    "rows",
    [
        [{"_meta": {"lr": 1}}, *ROWS, {"_summary": {"test_accuracy": 0.7}}],
        [{"steps": 1000, "lr": 1}, *ROWS, {"test_accuracy": 0.7}],
        [ROWS[0], {"event": "saved", "bytes": 9}, ROWS[1]],
    ],
)
def test_json_lines_with_settings_and_summaries(load, rows):
    assert load("\n".join(map(json.dumps, rows)), "a.jsonl") == EXPECTED


@pytest.mark.parametrize(
    "document",
    [
        CURVES,
        CURVES | {"config": {"lr": 1, "betas": [0.9, 0.98, 1]}, "name": "a"},
        ROWS,
        {"config": {"steps": 1000}, "history": ROWS},
        {"result": {"curves": CURVES}},
        {"steps": [0, 1000], "train": {"acc": [0.25, 1]}, "test": {"acc": [0.005, 0.5]}},
    ],
)
def test_plain_json(load, document):
    assert load(json.dumps(document, indent=1), "a.json") == EXPECTED


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("[" * 5000 + "]" * 5000, "a.json", "no log|nested too deeply"),
        ('{"a":' * 5000 + "1" + "}" * 5000, "a.jsonl", "nested too deeply"),
        ('{"a":' * 900 + "1" + "}" * 900, "a.json", "no log|nested too deeply"),
        (json.dumps({"adam": CURVES, "sgd": CURVES}), "a.json", "several logs"),
        (json.dumps(CURVES | {"train_loss": [1, 2, 3]}), "a.json", "each of the 2 steps"),
        ("PK", "a.npz", "not a whole .npz"),
    ],
    ids=range(6),
)
def test_other_unclear_files_take_one_line(load, text, name, message):
    with pytest.raises(ValueError, match=message) as caught:
        load(text, name)
    assert "\n" not in str(caught.value)


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("unpickled",)


def test_npz_with_one_run_or_many_and_never_pickle(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, steps=[0, 1000], train_acc=[0.25, 1], val_acc=[0.005, 0.5], config=Bomb(), p=59)
    assert gm.History.load(path) == EXPECTED
    test = [[0, 100, 100], [0, 0, 100], [0, 0, np.nan], [0, 0, 50]]
    np.savez_compressed(path, steps=[0, 10, 20], train_acc=np.full((4, 3), 100), test_acc=test)
    summary = gm.summarize_times(gm.History.load(path))
    assert (summary.runs, summary.censored, summary.median) == (4, 2, 20)


def test_an_npz_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("steps.npy", bytes(10**6))
    monkeypatch.setattr("grokmetrics._support.files.MAX_LOG_BYTES", 10**5)
    with pytest.raises(ValueError, match="over the limit"):
        gm.History.load(tmp_path / "a.npz")


def test_wandb_histories_of_several_sources(load, caplog):
    lightning = (
        "_step,_timestamp,_runtime,trainer/global_step,epoch,train_loss,val_acc\n"
        "0,10.5,1,49,0,2,\n1,11.5,2,49,0,,0.5\n"
    )
    assert load(lightning).row(0).items() >= {"step": 49, "train_loss": 2, "val_acc": 0.5}.items()
    trainer = (
        "_step,_timestamp,train/global_step,train/loss,eval/accuracy,train/total_flos,train_loss\n"
        "0,1,8,2,,,\n1,2,8,,0.5,,\n2,3,8,,,0,3\n3,4,8,,0.9,,\n"
    )
    assert (load(trainer)["train_loss"], load(trainer)["test_accuracy"]) == (2, 0.5)
    ours = "_step,_timestamp,step,weight_norm,mine\n0,1,,,7\n1,2,100,9,\n2,3,,,8\n3,4,200,8,\n"
    assert load(ours).series("weight_norm")[0].tolist() == [100, 200]
    assert "Left out 'mine'" in caplog.text
    assert load(ours, columns={"_step": "step", "step": "ours"}).series("mine")[1].tolist() == [
        7,
        8,
    ]


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_either_json_under_either_name_with_numbers_as_text(load, name):
    rows = [{key: str(value) for key, value in row.items()} for row in ROWS]
    assert load(json.dumps(rows), name) == load("\n".join(map(json.dumps, rows)), name) == EXPECTED


def test_stated_percent_survives_saving(load, tmp_path):
    load("step,val_acc\n0,0.96\n", percent=True).save(tmp_path / "b.csv")
    assert gm.History.load(tmp_path / "b.csv")["test_accuracy"] == 0.0096
