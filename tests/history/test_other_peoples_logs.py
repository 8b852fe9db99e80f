"""The layouts in which other people log a run, and a resumed run in every format."""

import json

import numpy as np
import pytest

import grokmetrics as gm

EXPECTED = gm.History(
    [
        {"step": 0, "train_accuracy": 0.25, "test_accuracy": 0.125},
        {"step": 1000, "train_accuracy": 1, "test_accuracy": 0.5},
    ]
)
BY_SPLIT = [(0, "train", 0.25), (0, "val", 0.125), (1000, "train", 1), (1000, "val", 0.5)]


@pytest.fixture
def load(tmp_path):
    def load(name, text, **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return gm.History.load(tmp_path / name, **options)

    return load


def lines(template, rows=BY_SPLIT):
    return "".join(template.format(*row) + "\n" for row in rows)


LAYOUTS = {
    "a row for each split": ("a.csv", "step,split,acc\n" + lines("{},{},{}")),
    "split by split": (
        "a.csv",
        "Phase;Iter;Acc\n" + lines("{1};{0};{2}", sorted(BY_SPLIT, key=lambda row: row[1])),
    ),
    "splits typed by hand": (
        "a.csv",
        "step,set,acc\n" + lines("{},{},{}").replace("train", " Train.", 1),
    ),
    "splits in JSON": ("a.jsonl", lines('{{"step": {}, "mode": "{}", "accuracy": {}}}')),
    "name=value": (
        "a.log",
        "step=0 train_acc=0.25 val_acc=0.125\nstep=1000 train_acc=1 val_acc=0.5\n",
    ),
    "words": ("a.txt", lines("step {}: {} acc {}")),
    "a logger's prefix, colors and chatter": (
        "slurm-7.out",
        "Loaded 1,392 examples\n"
        "2026-01-02 03:04:05,678 INFO Step 0/1000 | Train Acc: 25.0% | Val Acc: 12.5%\n"
        "Saved a checkpoint at step 500\n"
        "\x1b[32m03:04:09\x1b[0m INFO Step 1,000/1000 | Train Acc: 100% | Val Acc: 50% | in 3.2s\n"
        "Final test accuracy: 0.9\n",
    ),
    "tagged lines": ("a.log", lines("[{1}] iter {0}, acc = {2}")),
    "a printed dict": ("a.log", lines("{{'{1}_acc': tensor({2}), 'step': {0}}}")),
    "a step on a line of its own": (
        "a.log",
        "Step 0\ntrain acc: 0.25\nval acc: 0.125\nStep 1000\ntrain acc: 1, val acc: 0.5\n",
    ),
    "one of several loaders": (
        "a.csv",
        "step,train_acc,val_acc/dataloader_idx_0\n0,0.25,0.125\n1000,1,0.5\n",
    ),
}


@pytest.mark.parametrize(("name", "text"), LAYOUTS.values(), ids=LAYOUTS)
def test_each_layout_gives_the_same_run(load, name, text):
    assert load(name, text) == EXPECTED


@pytest.mark.parametrize(
    ("name", "text", "steps", "note"),
    [
        ("a.json", '{"epoch": [1, 2, 3], "val_accs": [0, 0.1, 1]}', [1, 2, 3], '"epoch" stands'),
        ("a.json", '{"train_accs": [0.1, 1, 1], "val_accs": [0, 0.1, 1]}', [0, 1, 2], "index"),
        (
            "a.json",
            '{"train": {"acc": [0, 1, 1]}, "val": {"acc": [0, 0.1, 1]}}',
            [0, 1, 2],
            "index",
        ),
        ("a.csv", "Epoch,val_acc\n1,0\n2,0.1\n3,1\n", [1, 2, 3], '"Epoch" stands'),
        ("a.csv", "train_acc,val_acc\n0,0\n1,0.1\n1,1\n", [0, 1, 2], "index"),
        (
            "a.log",
            lines("Epoch [{}/3] val_acc: {}", [(1, 0), (2, 0.1), (3, 1)]),
            [1, 2, 3],
            "epoch",
        ),
    ],
)
def test_a_log_without_steps_is_read_by_epoch_or_index_and_said_to_be(
    load, caplog, name, text, steps, note
):
    history = load(name, text)
    assert (history.steps.tolist(), history["test_accuracy"].tolist()) == (steps, [0, 0.1, 1])
    assert all(note in each for each in (caplog.text, repr(history), str(gm.Report(history))))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '{"t": [0, 50, 100], "val_accs": [0, 0.1, 1]}', "no step column"),
        ("a.json", '{"train_loss": [3, 2, 1, 0], "val_accs": [0, 1]}', "each of the 4 values"),
        ("a.csv", "step,run,acc\n0,a,0\n0,b,0.1\n9,a,1\n9,b,1\n", "one run"),
        ("a.log", "Starting\nDone in 5 minutes\n", "no line such as"),
    ],
)
def test_what_would_take_a_guess_is_refused(load, name, text, message):
    with pytest.raises(ValueError, match=message):
        load(name, text)


def test_usual_names_are_known_and_rival_loaders_are_not_chosen_between(load):
    names = "step,total_weight_norm,val_acc/dataloader_idx_0,val_acc/dataloader_idx_1"
    assert load("a.csv", f"{names}\n0,9,0,1\n").aliases == {"weight_norm": "total_weight_norm"}


@pytest.mark.parametrize("where", ["trainer_state.json", "checkpoint-10/trainer_state.json"])
def test_a_trainers_folder_is_read(tmp_path, where):
    for path, step in (("checkpoint-9/trainer_state.json", 9), (where, 10)):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(json.dumps({"log_history": [{"step": step, "loss": 2}]}))
    assert list(gm.History.load(tmp_path)) == [{"step": 10, "train_loss": 2}]


@pytest.mark.parametrize("has_shared_step", [False, True])
def test_an_export_of_two_runs_is_two_runs(load, tmp_path, has_shared_step):
    rows = ["a - _step,a - val_acc,b - _step,b - val_acc", "0,0,0,0", "10,1,10,0.5", ",,20,1"]
    if has_shared_step:
        rows = [f"{step},{row}" for step, row in zip(["Step", 0, 10, 20], rows, strict=True)]
    both = load("a.csv", text := "\n".join(rows))
    both.save(tmp_path / "b.csv")
    for history in (both, gm.History.load(tmp_path / "b.csv")):
        findings = gm.Report(history).findings
        assert [findings[run][0][:22] for run in "ab"] == [
            f"Generalized at step {s}" for s in (10, 20)
        ]
    chosen = load("a.csv", text, columns={"b - val_acc": "test_accuracy"})
    assert gm.grokking_times(chosen).generalized == 20


def test_a_files_name_does_not_change_how_it_is_read(load):
    text = "epoch,step,train_loss,val_acc\n0,0,2,\n0,0,,0.1\n0,0,,0.2\n1,1,1,\n"
    assert load("metrics.csv", text) == load("run1.csv", text) == load("run.txt", text)
    assert load("run1.csv", text).row(0)["val_acc"] == 0.2


@pytest.fixture(params=["csv", "jsonl", "json", "npz", "log", "events"])
def attempts(request, tmp_path):
    """Writes several attempts, each a list of rows, as one log, and loads it."""

    def write(*attempts):
        rows, path = [row for each in attempts for row in each], tmp_path / f"a.{request.param}"
        names = list(dict.fromkeys(name for row in rows for name in row))
        if request.param == "events":
            pytest.importorskip("tensorboard")
            from torch.utils.tensorboard import SummaryWriter

            for each in attempts:
                with SummaryWriter(path) as writer:
                    for row in each:
                        for name in row.keys() - {"step"}:
                            writer.add_scalar(name, row[name], row["step"])
        elif request.param == "npz":
            if any(len(row) < len(names) for row in rows):
                pytest.skip("its curves have no gaps")
            np.savez(path, **{name: [row[name] for row in rows] for name in names})
        else:
            cells = [",".join(str(row.get(name, "")) for name in names) for row in rows]
            texts = {
                "csv": [",".join(names), *cells],
                "jsonl": map(json.dumps, rows),
                "json": [json.dumps(rows)],
                "log": (" ".join(f"{n}={v}" for n, v in row.items()) for row in rows),
            }
            path.write_text("\n".join(texts[request.param]) + "\n")
        return gm.History.load(path)

    return write


def attempt(number, first, last):
    return [{"step": step, "train_loss": number} for step in range(first, last + 1, 100)]


@pytest.mark.parametrize(("first", "last"), [(4000, 9900), (4900, 9900), (4000, 4200)])
def test_a_resumed_run_replaces_what_it_abandoned(attempts, first, last):
    history = attempts(attempt(1, 0, 4900), attempt(2, first, last))
    assert list(history) == attempt(1, 0, first - 100) + attempt(2, first, last)
    assert f"goes back to step {first:,}" in history.notes[0]


def test_a_run_may_be_resumed_twice_and_repeat_its_only_evaluation(attempts):
    scored = [[{"step": 400, "val_acc": value}] for value in (0.25, 0.5)]
    history = attempts(
        attempt(1, 0, 400) + scored[0], attempt(2, 300, 400) + scored[1], attempt(3, 400, 500)
    )
    assert history["train_loss"].tolist() == [1, 1, 1, 2, 3, 3]
    assert history.series("val_acc")[1].tolist() == [0.5]


@pytest.mark.parametrize("first", [0, 100])
def test_a_restart_from_the_beginning_is_another_run(attempts, first):
    with pytest.raises(ValueError, match="one run"):
        attempts(attempt(1, first, 4900), attempt(2, first, 4900))


@pytest.mark.parametrize("name", ["val_acc", "test_acc"])
def test_a_lone_validation_at_step_0_drops_nothing(attempts, name):
    fit = [{"step": step, "val_acc": step / 512} for step in (64, 128, 192)]
    history = attempts(fit, [{"step": 0, name: 1}])
    assert list(history) == fit
    assert name in history.notes[0]


@pytest.mark.filterwarnings("ignore")
def test_lightnings_fit_and_then_a_new_validate(tmp_path):
    lightning = pytest.importorskip("lightning")
    import torch

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(()))

        def training_step(self, batch):
            return -self.weight

        def validation_step(self, batch):
            self.log("val_acc", self.weight, batch_size=1)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.125)

    module, batches = Module(), torch.utils.data.DataLoader(torch.ones(2))
    for is_fitting in (True, False):
        logger = lightning.pytorch.loggers.TensorBoardLogger(tmp_path, version=0)
        trainer = lightning.Trainer(max_epochs=4, logger=logger, enable_checkpointing=False)
        trainer.fit(module, batches, batches) if is_fitting else trainer.validate(module, batches)
    steps, values = gm.History.load(logger.log_dir).series("test_accuracy")
    assert (steps.tolist(), values.tolist()) == ([1, 3, 5, 7], [0.25, 0.5, 0.75, 1])
