"""The wrappers and callbacks under the real Lightning, Hugging Face Trainer and accelerate."""

import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from helpers import small_mlp
from torch import nn
from torch.optim.lr_scheduler import StepLR
from torch.utils.data import DataLoader, SequentialSampler, StackDataset

import grokmetrics as gm

L = pytest.importorskip("lightning")
transformers = pytest.importorskip("transformers")
accelerate = pytest.importorskip("accelerate")

from grokmetrics.integrations import huggingface, lightning  # noqa: E402

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

TASK, TABLE = gm.modular_addition(11), gm.EmbeddingTable("net.embed.weight", 11)
TRAIN, TEST = (StackDataset(inputs=x, labels=y) for x, y in (TASK.train, TASK.test))
BATCH, CLIP = 6, 0.5  # eight batches, and with accumulation four updates, to an epoch
WRAPPERS = {
    "decoupled": lambda o: gm.DecoupledDecay(o, 0.5),
    "l2": lambda o: gm.L2Penalty(o, 0.5),
    "projection": lambda o: gm.NormProjection(o, 8),
    "orthogonal": gm.OrthogonalGradients,
    "grokfast in decay": lambda o: gm.DecoupledDecay(gm.Grokfast(o), 0.5),
}


@pytest.fixture(autouse=True)
def fresh_accelerate_state():
    yield
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = small_mlp()

    def forward(self, inputs, labels=None):
        logits = self.net(inputs)
        return {
            "loss": None if labels is None else F.cross_entropy(logits, labels),
            "logits": logits,
        }


def optimizers(model, wrap=WRAPPERS["grokfast in decay"]):
    optimizer = wrap(torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9))
    return optimizer, StepLR(optimizer, 2, 0.5)


def plain_loop(wrap, mixed):
    model = Network()
    optimizer, scheduler = optimizers(model, wrap)
    for index, batch in enumerate([*DataLoader(TRAIN, BATCH)] * 2, start=1):
        with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
            loss = model(**batch)["loss"]
        (loss / 2).backward()
        if index % 2 == 0:
            nn.utils.clip_grad_norm_(model.parameters(), CLIP)
            optimizer.step(), scheduler.step(), optimizer.zero_grad()
    return model


class Module(L.LightningModule):
    def __init__(self, wrap=WRAPPERS["grokfast in decay"]):
        super().__init__()
        self.net, self.wrap = small_mlp(), wrap

    def training_step(self, batch):
        loss = F.cross_entropy(self.net(batch["inputs"]), batch["labels"])
        self.log("train_loss", loss)
        return loss

    def validation_step(self, batch):
        self.log("val_acc", (self.net(batch["inputs"]).argmax(1) == batch["labels"]).float().mean())

    def configure_optimizers(self):
        optimizer, scheduler = optimizers(self, self.wrap)
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]


def fit_lightning(module, folder, steps=8, ckpt_path=None, **options):
    defaults = {"accumulate_grad_batches": 2, "gradient_clip_val": CLIP, "logger": False}
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
    trainer = L.Trainer(default_root_dir=folder, max_steps=steps, **quiet, **(defaults | options))
    trainer.fit(
        module,
        DataLoader(TRAIN, BATCH),
        DataLoader(TEST, 100),
        ckpt_path=ckpt_path,
        weights_only=True,
    )
    return trainer


def under_lightning(wrap, mixed, folder):
    module = Module(wrap)
    fit_lightning(module, folder, precision="bf16-mixed" if mixed else 32)
    return module


def under_manual_lightning(wrap, mixed, folder):
    class Manual(Module):
        def training_step(self, batch, index):
            self.manual_backward(super().training_step(batch) / 2)
            if index % 2:
                optimizer = self.optimizers()  # a proxy, on which the wrapper's methods run
                self.clip_gradients(optimizer, CLIP, "norm")
                optimizer.step(), self.lr_schedulers().step(), optimizer.zero_grad()
                optimizer.load_state_dict(optimizer.state_dict())

    module = Manual(wrap)
    module.automatic_optimization = False
    precision = "bf16-mixed" if mixed else 32
    fit_lightning(
        module, folder, accumulate_grad_batches=1, gradient_clip_val=None, precision=precision
    )
    return module


class OrderedTrainer(transformers.Trainer):
    def _get_train_sampler(self, *args, **kwargs):
        return SequentialSampler(self.train_dataset)


def hugging_face_trainer(folder, wrap=WRAPPERS["grokfast in decay"], **options):
    defaults = {
        "max_steps": 8, "per_device_train_batch_size": BATCH, "gradient_accumulation_steps": 2,
        "max_grad_norm": CLIP, "use_cpu": True, "disable_tqdm": True, "report_to": [],
        "eval_strategy": "steps", "eval_steps": 4, "logging_steps": 2, "save_steps": 4,
    }  # fmt: skip
    model = Network()
    return OrderedTrainer(
        model,
        transformers.TrainingArguments(folder, **(defaults | options)),
        train_dataset=TRAIN,
        eval_dataset=TEST,
        optimizers=optimizers(model, wrap),
        compute_metrics=lambda p: {"accuracy": (p.predictions.argmax(1) == p.label_ids).mean()},
    )


def under_hugging_face(wrap, mixed, folder):
    trainer = hugging_face_trainer(folder, wrap, bf16=mixed)
    trainer.train()
    return trainer.model


def under_accelerate(wrap, mixed, folder):
    accelerator = accelerate.Accelerator(
        cpu=True, gradient_accumulation_steps=2, mixed_precision="bf16" if mixed else "no"
    )
    model = Network()
    model, optimizer, scheduler, loader = accelerator.prepare(
        model, *optimizers(model, wrap), DataLoader(TRAIN, BATCH)
    )
    for _ in range(2):
        for batch in loader:
            with accelerator.accumulate(model):
                accelerator.backward(model(**batch)["loss"])
                if accelerator.sync_gradients:
                    accelerator.clip_grad_norm_(model.parameters(), CLIP)
                optimizer.step(), scheduler.step(), optimizer.zero_grad()
    return model


@pytest.mark.parametrize("mixed", [False, True], ids=["float32", "bf16"])
@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize(
    "framework", [under_lightning, under_manual_lightning, under_hugging_face, under_accelerate]
)
def test_wrappers_give_the_plain_loops_weights(framework, wrap, mixed, tmp_path):
    ours, expected = framework(wrap, mixed, tmp_path), plain_loop(wrap, mixed)
    torch.testing.assert_close(ours.state_dict(), expected.state_dict())


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_a_prepared_optimizer_is_refused(wrap):
    with pytest.raises(ValueError, match="then call prepare"):
        wrap(accelerate.Accelerator(cpu=True).prepare(torch.optim.SGD(Network().parameters())))


def tracked_lightning(folder, steps=8, ckpt_path=None, every=2, **options):
    module = Module()
    tracker = gm.Tracker(module, embedding=TABLE, every=every, path=folder / "log.csv")
    saver = L.pytorch.callbacks.ModelCheckpoint(folder, "{step}", save_top_k=-1)
    callbacks = [lightning.TrackerCallback(tracker, watch_optimizer=True), saver]
    return tracker, fit_lightning(module, folder, steps, ckpt_path, callbacks=callbacks, **options)


def tracked_hugging_face(folder, steps=8, ckpt_path=None, every=2, **options):
    trainer = hugging_face_trainer(folder, max_steps=steps, **options)
    measures = {"embedding": gm.snapshot(TABLE)}
    tracker = gm.Tracker(
        trainer.model, embedding=TABLE, measures=measures, every=every, path=folder / "log.csv"
    )
    trainer.add_callback(huggingface.TrackerCallback(tracker, trainer, watch_optimizer=True))
    trainer.train(resume_from_checkpoint=ckpt_path and str(ckpt_path))
    return tracker, trainer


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


def test_lightnings_csv_loads_when_it_validates_twice_in_a_step(tmp_path):
    logger = L.pytorch.loggers.CSVLogger(tmp_path)
    fit_lightning(Module(), tmp_path, logger=logger, val_check_interval=1, log_every_n_steps=1)
    assert gm.History.load(f"{logger.log_dir}/metrics.csv").steps.tolist() == list(range(8))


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


def test_an_epochs_mean_does_not_mix_with_the_batches_values(tmp_path):
    class Both(Module):
        def training_step(self, batch):
            self.log("train_acc", (self.global_step + 1) / 100, on_step=True, on_epoch=True)
            return super().training_step(batch)

    steps, values = followed(Both(), tmp_path).series("train_accuracy")
    assert values == pytest.approx(steps / 100)
