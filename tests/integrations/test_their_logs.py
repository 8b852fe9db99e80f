"""The logs that Lightning and the Hugging Face Trainer write, as `History.load` reads them."""

import pytest
from frameworks import (
    TEST,
    TRAIN,
    L,
    Module,
    fit_lightning,
    tracked_hugging_face,
    tracked_lightning,
)
from torch.utils.data import DataLoader

import grokmetrics as gm

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


def test_lightnings_csv_loads_when_it_validates_twice_in_a_step(tmp_path):
    logger = L.pytorch.loggers.CSVLogger(tmp_path)
    fit_lightning(Module(), tmp_path, logger=logger, val_check_interval=1, log_every_n_steps=1)
    assert gm.History.load(f"{logger.log_dir}/metrics.csv").steps.tolist() == list(range(8))


def test_lightnings_own_logs_hold_our_rows_and_load(tmp_path):
    pytest.importorskip("tensorboard")
    loggers = [
        L.pytorch.loggers.CSVLogger(tmp_path, "csv"),
        L.pytorch.loggers.TensorBoardLogger(tmp_path, "tb"),
    ]
    history = tracked_lightning(tmp_path, logger=loggers, log_every_n_steps=1)[0].history
    for path in ("csv/version_0/metrics.csv", "tb/version_0"):
        loaded = gm.History.load(tmp_path / path, columns={"val_acc": "test_accuracy"})
        assert loaded.series("wave_share")[0].tolist() == [2, 4, 6, 8]
        for column in ("wave_share", "test_accuracy"):
            assert loaded.series(column)[1] == pytest.approx(history.series(column)[1])


def test_the_trainers_own_logs_hold_our_rows_and_load(tmp_path):
    pytest.importorskip("tensorboard")
    tracker, trainer = tracked_hugging_face(tmp_path, report_to=["tensorboard"])
    trainer.save_state()
    state = gm.History.load(tmp_path / "trainer_state.json")
    for column in ("train_loss", "test_loss", "test_accuracy", "weight_norm"):
        assert state[column] == pytest.approx(tracker.history[column], nan_ok=True)
    events = gm.History.load(next(tmp_path.rglob("*tfevents*")))
    assert events["train/weight_norm"] == pytest.approx(tracker.history["weight_norm"])


@pytest.mark.parametrize("on_epoch", [True, False])
def test_lightnings_validation_batches_are_not_steps(tmp_path, on_epoch):
    pytest.importorskip("tensorboard")

    class PerBatch(Module):
        def validation_step(self, batch):
            self.log("val_acc", 0.5, on_step=True, on_epoch=on_epoch)

    loggers = [
        kind(tmp_path, kind.__name__)
        for kind in (L.pytorch.loggers.CSVLogger, L.pytorch.loggers.TensorBoardLogger)
    ]
    trainer = L.Trainer(
        max_steps=20, logger=loggers, log_every_n_steps=1, enable_checkpointing=False
    )
    trainer.fit(PerBatch(), DataLoader(TRAIN, 48), DataLoader(TEST, 10))
    for path in (f"{loggers[0].log_dir}/metrics.csv", loggers[1].log_dir):
        history = gm.History.load(path)
        assert history.steps[-1] == 19  # Lightning numbers 20 updates from 0
        assert ("test_accuracy" in history) == on_epoch


def test_the_trainers_summary_and_a_closing_evaluation_are_not_the_last_step(tmp_path):
    pytest.importorskip("tensorboard")
    tracker, trainer = tracked_hugging_face(tmp_path, report_to=["tensorboard"])
    trainer.model.net.readout.bias.data[0] = 99  # as if the best model had been loaded
    trainer.evaluate()
    trainer.save_state()
    for path in (tmp_path / "trainer_state.json", next(tmp_path.rglob("*tfevents*")).parent):
        loaded = gm.History.load(path)
        for column in ("train_loss", "test_loss", "test_accuracy"):
            assert loaded[column][-1] == pytest.approx(tracker.history[column][-1])
