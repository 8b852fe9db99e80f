"""Files as people and spreadsheets save them. Those of real loggers are tested with the loggers."""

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
    "torn last line": CLEAN + "2000,0.9",
}


@pytest.mark.parametrize("text", VARIANTS.values(), ids=VARIANTS)
def test_reads_the_same_as_a_clean_file(load, text):
    assert load(text) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoch,loss\n1,2\n", "no step column among 'epoch', 'loss'"),
        ("", "no step column"),
        ("step;loss\n1.000;2\n", "thousands separator"),
        ("step;loss\n1;0,5\n2;0.5\n", "Line 3 has '0.5'"),
        ("step,loss\n1,0,5\n", "Line 2 has 3 cells"),
        ("step,loss\n1,2\n2,#DIV/0!\n", "Line 3 has '#DIV/0!'"),
        ("step,loss\n1,2\nTotal,2\n", "Line 3 has 'Total' for its step"),
        ("step,loss,loss\n1,2,3\n", "'loss' twice"),
        ("step,seed,loss\n1,0,2\n1,1,3\n", "one run"),
        ("step,train_accuracy,test_accuracy\n1,100,0.96\n", "could be either"),
        ("step,test_accuracy\n1,250\n", "above 100%"),
        (CLEAN.encode("utf-16"), "UTF-8"),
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
    with pytest.raises(ValueError, match="several runs"):
        load(wandb_chart("a", "b"))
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
    with pytest.raises(ValueError, match="'n/a' under"):
        load('{"step": 0, "loss": "n/a"}\n{"step": 1, "loss": 2}\n', "a.jsonl")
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
