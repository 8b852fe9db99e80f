"""The optimizer wrappers under Lightning, the Hugging Face Trainer and accelerate."""

import pytest
import torch
from frameworks import (
    BATCH,
    CLIP,
    TRAIN,
    WRAPPERS,
    Module,
    Network,
    accelerate,
    fit_lightning,
    hugging_face_trainer,
    optimizers,
    plain_loop,
)
from torch.utils.data import DataLoader

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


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
