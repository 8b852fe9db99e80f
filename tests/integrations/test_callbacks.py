"""The tracker's callbacks for Lightning and the Hugging Face Trainer."""

import subprocess
import sys

import pytest
import torch
from frameworks import (
    CLIP,
    TASK,
    TEST,
    TRAIN,
    WRAPPERS,
    L,
    Module,
    Network,
    fit_lightning,
    hugging_face_trainer,
    plain_loop,
    tracked_hugging_face,
    tracked_lightning,
    transformers,
)
from torch.utils.data import DataLoader

import grokmetrics as gm
from grokmetrics.integrations import huggingface, lightning

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.mark.parametrize(
    ("tracked", "checkpoint"),
    [(tracked_lightning, "step=4.ckpt"), (tracked_hugging_face, "checkpoint-4")],
)
def test_callback_counts_updates_takes_metrics_and_resumes(tracked, checkpoint, tmp_path):
    tracker, _ = tracked(tmp_path)
    history, expected = tracker.history, plain_loop(WRAPPERS["grokfast in decay"], mixed=False)
    assert history.steps.tolist() == history.series("train_loss")[0].tolist() == [2, 4, 6, 8]
    assert history["weight_norm"][-1] == pytest.approx(gm.weight_norm(expected))
    assert history["gradient_norm"].max() == pytest.approx(CLIP, rel=1e-4)
    assert history.series("test_accuracy")[0].tolist() == [4, 8]
    assert history["test_accuracy"][-1] == pytest.approx(gm.evaluate(expected, *TASK.test).accuracy)
    assert gm.replay(tmp_path, Network())["weight_norm"] == pytest.approx(
        history["weight_norm"][1::2]
    )

    resumed, _ = tracked(tmp_path, ckpt_path=tmp_path / checkpoint)
    assert resumed.history == history == gm.History.load(tmp_path / "log.csv")


@pytest.mark.parametrize("tracked", [tracked_lightning, tracked_hugging_face])
def test_evaluations_off_the_schedule_are_kept_without_measuring(tracked, tmp_path):
    history = tracked(tmp_path, every=3)[0].history
    assert history.series("weight_norm")[0].tolist() == [3, 6]
    assert history.series("test_accuracy")[0].tolist() == [4, 8]


def test_an_epochs_metric_is_not_stored_again_as_new(tmp_path):
    class ByEpoch(Module):
        def training_step(self, batch):
            self.log("train_acc", self.current_epoch / 10, on_step=False, on_epoch=True)
            return super().training_step(batch)

    tracker = gm.Tracker(ByEpoch(), every=2)
    fit_lightning(tracker.model, tmp_path, 12, callbacks=[lightning.TrackerCallback(tracker)])
    steps, values = tracker.history.series("train_accuracy")
    assert (steps.tolist(), values) == ([4, 8, 12], pytest.approx([0, 0.1, 0.2]))


def test_rows_from_before_training_survive_a_trainers_resume(tmp_path):
    for checkpoint in (None, f"{tmp_path}/checkpoint-4"):
        trainer = hugging_face_trainer(tmp_path)
        tracker = gm.Tracker(trainer.model, every=4)
        if checkpoint is None:
            tracker.measure(0)
        trainer.add_callback(huggingface.TrackerCallback(tracker, trainer))
        trainer.train(resume_from_checkpoint=checkpoint)
        assert tracker.history.series("weight_norm")[0].tolist() == [0, 4, 8]


def test_validating_an_earlier_checkpoint_leaves_the_log_alone(tmp_path):
    tracker, trainer = tracked_lightning(tmp_path)
    trainer.validate(
        tracker.model, DataLoader(TEST, 100), ckpt_path=tmp_path / "step=4.ckpt", weights_only=True
    )
    assert tracker.history.steps[-1] == gm.History.load(tmp_path / "log.csv").steps[-1] == 8


@pytest.mark.parametrize(("stop_early", "last"), [(False, 24), (True, 2)])
@pytest.mark.parametrize("framework", ["lightning", "hugging face"])
def test_stopping_rule(framework, stop_early, last, tmp_path):
    def frozen(optimizer):
        optimizer.param_groups[0]["lr"] = 0
        return optimizer

    if framework == "lightning":
        tracker = gm.Tracker(Module(frozen), every=1)
        fit_lightning(
            tracker.model,
            tmp_path,
            24,
            callbacks=[lightning.TrackerCallback(tracker, stop_early=stop_early)],
        )
    else:
        trainer = hugging_face_trainer(
            tmp_path, frozen, max_steps=24, eval_strategy="no", save_strategy="no"
        )
        tracker = gm.Tracker(trainer.model, every=1)
        trainer.add_callback(huggingface.TrackerCallback(tracker, trainer, stop_early=stop_early))
        trainer.train()
    assert tracker.history.steps[-1] == last
    assert tracker.history.ending == ("budget spent" if last == 24 else "hopeless", 24)


def followed(module, folder, steps=12, every=5, ckpt_path=None, options=None, **trainer_options):
    tracker = gm.Tracker(module, every=every)
    saver = L.pytorch.callbacks.ModelCheckpoint(
        folder, "{step}", save_top_k=-1, save_on_train_epoch_end=True
    )
    callbacks = [lightning.TrackerCallback(tracker, **(options or {})), saver]
    fit_lightning(module, folder, steps, ckpt_path, callbacks=callbacks, **trainer_options)
    return tracker.history


def test_what_a_module_logs_at_an_epochs_end_is_stored_at_that_step(tmp_path):
    class AtEnd(Module):
        def on_train_epoch_end(self):
            self.log("valid_loss", float(self.global_step))

    for ckpt_path in (None, tmp_path / "step=4.ckpt"):
        history = followed(AtEnd(), tmp_path, ckpt_path=ckpt_path)
        steps, values = history.series("test_loss")
        assert steps.tolist() == values.tolist() == [4, 8, 12]


@pytest.mark.parametrize("at", [1, 7])
def test_a_metric_logged_once_is_stored_once_and_an_unchanged_one_each_time(tmp_path, at):
    class Once(Module):
        def training_step(self, batch):
            self.log("constant", 1.0)
            if self.global_step + 1 == at:
                self.log("once", 2.0)
            return super().training_step(batch)

    history = followed(Once(), tmp_path, 20, accumulate_grad_batches=1, limit_val_batches=0)
    assert history.series("once")[0].tolist() == [at]
    assert set(history.series("constant")[0]) == {at, 5, 10, 15, 20}


class TwoOptimizers(Module):
    def __init__(self, lr=0.1):
        super().__init__()
        self.automatic_optimization, self.lr = False, lr

    def training_step(self, batch):
        self.manual_backward(super().training_step(batch))
        for optimizer in self.optimizers():
            optimizer.step(), optimizer.zero_grad()

    def configure_optimizers(self):
        first, *rest = self.parameters()
        return torch.optim.SGD([first], self.lr), torch.optim.SGD(rest, self.lr)


def test_two_optimizers_make_one_step(tmp_path):
    manual = {"accumulate_grad_batches": 1, "gradient_clip_val": None, "every": 4}
    for ckpt_path in (None, tmp_path / "step=16.ckpt"):
        watch = {"watch_optimizer": True}
        history = followed(
            TwoOptimizers(), tmp_path, 32, ckpt_path=ckpt_path, options=watch, **manual
        )
        assert history.series("gradient_norm")[0].tolist() == [4, 8, 12, 16]
    stop = {"stop_early": True}
    frozen = followed(
        TwoOptimizers(0), tmp_path / "b", 240, options=stop, limit_val_batches=0, **manual
    )
    assert frozen.steps[-1] == 12  # a tenth of 120 batches


@pytest.mark.full_length
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.parametrize("package", ["lightning", "pytorch_lightning"])
def test_rows_come_back_from_forked_processes(tmp_path, package):
    pytest.importorskip(package)
    code = f"""
import torch, {package} as L, grokmetrics as gm
from grokmetrics.integrations.lightning import TrackerCallback
class Module(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Linear(1, 1)
    def training_step(self, batch):
        return self.net(batch).sum()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())
tracker = gm.Tracker(Module(), every=2)
trainer = L.Trainer(
    max_steps=4, accelerator="cpu", devices=2, strategy="ddp_fork", logger=False,
    enable_checkpointing=False, enable_progress_bar=False, callbacks=[TrackerCallback(tracker)],
)
trainer.fit(tracker.model, torch.utils.data.DataLoader(torch.ones(8, 1)))
assert tracker.history.steps.tolist() == [2, 4]
assert tracker.history["weight_norm"][-1] == gm.weight_norm(tracker.model)
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, timeout=120)


def test_a_tracker_follows_model_init_and_no_other_model(tmp_path):
    arguments = transformers.TrainingArguments(
        tmp_path, max_steps=4, learning_rate=0.1, use_cpu=True, report_to=[], save_strategy="no"
    )
    trainer = transformers.Trainer(
        model_init=lambda: Network(), args=arguments, train_dataset=TRAIN
    )
    tracker = gm.Tracker(trainer.model, every=2)
    trainer.add_callback(huggingface.TrackerCallback(tracker, trainer))
    trainer.train()
    assert (
        tracker.history["weight_norm"][-1]
        == gm.weight_norm(trainer.model)
        != gm.weight_norm(Network())
    )
    with pytest.raises(ValueError, match="another model"):
        trainer.train()
    with pytest.raises(ValueError, match="another model"):
        fit_lightning(
            Module(), tmp_path, callbacks=[lightning.TrackerCallback(gm.Tracker(Module()))]
        )


def test_a_trainer_that_stops_early_saves(tmp_path):
    trainer = hugging_face_trainer(tmp_path, lambda o: o, max_steps=24, eval_strategy="no")
    for group in trainer.optimizer.param_groups:
        group["lr"] = 0
    tracker = gm.Tracker(trainer.model, every=1)
    trainer.add_callback(huggingface.TrackerCallback(tracker, trainer, stop_early=True))
    trainer.train()
    assert [path.name for path in tmp_path.glob("checkpoint-*")] == ["checkpoint-2"]


def test_an_epochs_mean_does_not_mix_with_the_batches_values(tmp_path):
    class Both(Module):
        def training_step(self, batch):
            self.log("train_acc", (self.global_step + 1) / 100, on_step=True, on_epoch=True)
            return super().training_step(batch)

    steps, values = followed(Both(), tmp_path).series("train_accuracy")
    assert values == pytest.approx(steps / 100)
