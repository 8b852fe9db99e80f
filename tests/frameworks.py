"""One small run under the real Lightning and Hugging Face Trainer, and in a plain loop."""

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
