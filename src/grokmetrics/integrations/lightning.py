"""A `Tracker` in Lightning."""

import importlib.util
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, override

from torch import Tensor

from grokmetrics._support import checks
from grokmetrics.analysis import Criterion
from grokmetrics.history import Ending
from grokmetrics.integrations._following import Follower
from grokmetrics.tracking import Tracker
from grokmetrics.training import advised_ending

with checks.needs_extra("lightning"):
    if (
        TYPE_CHECKING
        or importlib.util.find_spec("lightning")
        or not importlib.util.find_spec("pytorch_lightning")
    ):
        from lightning.pytorch import Callback, Trainer
    else:
        from pytorch_lightning import Callback, Trainer


class TrackerCallback(Callback):
    """Records after each batch that updates the weights, and logs through the trainer's loggers.

    What the module logs joins the history, at the step that logged it. What it logs at every step
    is kept at the measured ones. The history is saved and restored with Lightning's checkpoints.

    Args:
        tracker: Built on the `LightningModule`, or on a module inside it.
        columns: Renames logged metrics. Usual names, such as `val_acc` and `train/loss`, take the
            standard ones already.
        watch_optimizer: Also record `gradient_norm` and `update_norm`, of the first optimizer.
        stop_early: Follow `stopping_advice`, with the trainer's last step as the budget. Pass a
            `Criterion` for your own meaning of generalized.
    """

    def __init__(
        self,
        tracker: Tracker,
        *,
        columns: Mapping[str, str] | None = None,
        watch_optimizer: bool = False,
        stop_early: bool | Criterion = False,
    ) -> None:
        self.tracker = tracker
        self._follower = Follower(tracker, columns or {}, bare_is_train=False)
        self._watch_optimizer, self._stop_early = watch_optimizer, stop_early
        self._step = self._global_step = 0  # Lightning's own counts every optimizer's updates
        self._seen: dict[str, Any] = {}
        self._restored: dict[str, Any] | None = None
        self._ending: Ending | None = None

    @override
    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        if not self.tracker.watches(pl_module):
            raise ValueError(
                "tracker watches another model. Build it on the module that is fitted."
            )
        # Only here: testing an earlier checkpoint loads its state too, and must not cut the log.
        if trainer.ckpt_path is None:
            self._restored = None
        elif self._restored is not None:
            self.tracker.load_state_dict(self._restored)

    @override
    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        if self._restored is not None or trainer.global_step != self._global_step:
            self._step = (self._restored or {}).get("step", trainer.global_step)
        self._global_step, self._ending = trainer.global_step, None
        self._fresh_metrics(trainer)  # those of the sanity check are old now
        if self._watch_optimizer:
            self.tracker.watch(trainer.optimizers[0])

    @override
    def on_train_batch_end(self, trainer: Trainer, *args: Any, **kwargs: Any) -> None:
        if trainer.global_step == self._global_step:
            return  # still accumulating
        self._step, self._global_step = self._step + 1, trainer.global_step
        if numbers := self._follower.record(self._step, self._fresh_metrics(trainer)):
            for logger in trainer.loggers:
                logger.log_metrics(numbers, step=self._step)
            if self._stop_early:
                history, budget = self.tracker.history, self._budget(trainer)
                ending = advised_ending(history, budget, self._stop_early)
                # Ranks log their own losses, and must not part ways.
                stop = trainer.strategy.reduce_boolean_decision(ending is not None)
                trainer.should_stop |= stop
                self._ending = ending if stop else None

    @override
    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self._follower.add(self._step, self._fresh_metrics(trainer))

    # The module's own end of an epoch comes after a callback's, so these three collect it.
    @override
    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._collect(trainer)

    @override
    def on_save_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: Any) -> None:
        if (
            trainer.state.fn == "fit"
            and trainer.training
            and self.state_key in checkpoint.get("callbacks", {})
        ):
            self._collect(trainer)
            checkpoint["callbacks"][self.state_key] = self.state_dict()

    @override
    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._collect(trainer)
        self._follower.end(self._ending, self._step, self._budget(trainer))
        self.tracker.hand_back()

    @override
    def on_exception(self, trainer: Trainer, pl_module: Any, exception: BaseException) -> None:
        if trainer.state.fn == "fit":
            self.tracker.end("interrupted")
        self.tracker.hand_back()

    @override
    def state_dict(self) -> dict[str, Any]:
        return self.tracker.state_dict() | {"step": self._step}

    @override
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._restored = state_dict

    def _collect(self, trainer: Trainer) -> None:
        if trainer.global_step == self._global_step and (metrics := self._fresh_metrics(trainer)):
            self._follower.record(self._step, metrics)

    def _budget(self, trainer: Trainer) -> int | None:
        last = trainer.estimated_stepping_batches
        if trainer.max_steps > 0 and self._global_step:
            last = min(last, math.ceil(trainer.max_steps * self._step / self._global_step))
        return int(last) if 0 < last < 2**53 else None

    def _fresh_metrics(self, trainer: Trainer) -> dict[str, Any]:
        """Lightning keeps every metric's last value, however old; these are the new ones."""
        seen, self._seen = self._seen, dict(trainer.callback_metrics)
        fresh = {name: v for name, v in self._seen.items() if not _is_same(v, seen.get(name))}
        # Logged both ways, a metric's bare name turns from a batch's value to the epoch's mean.
        means = {
            name for name in fresh if f"{name}_epoch" in fresh and f"{name}_step" in self._seen
        }
        return {name: value for name, value in fresh.items() if name not in means}


def _is_same(value: Any, earlier: Any) -> bool:
    # Lightning hands out a new view of an old value. A new value has storage of its own.
    if isinstance(value, Tensor) and isinstance(earlier, Tensor):
        return value.data_ptr() == earlier.data_ptr()
    return value is earlier
