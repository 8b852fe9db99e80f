"""A `Tracker` in Lightning."""

from collections.abc import Mapping
from typing import Any

from grokmetrics._support import checks
from grokmetrics.analysis._stopping import should_stop
from grokmetrics.history._names import LIGHTNING
from grokmetrics.integrations._updates import measure_update
from grokmetrics.tracking import Tracker

with checks.needs_extra("lightning"):
    from lightning.pytorch import Callback, Trainer


class TrackerCallback(Callback):
    """Records after each optimizer update, and logs through the trainer's loggers.

    What the module logs joins the history: at measured steps, and after every validation. The
    history is saved and restored with Lightning's checkpoints.

    Args:
        tracker: Built on the `LightningModule`, or on a module inside it.
        columns: Renames logged metrics. `val_loss`, `val_acc`, `val_accuracy` and `train_acc` take
            the standard names already.
        watch_optimizer: Also record `gradient_norm` and `update_norm`, of the first optimizer.
        stop_early: Follow `stopping_advice`, with the trainer's last step as the budget.
    """

    def __init__(
        self,
        tracker: Tracker,
        *,
        columns: Mapping[str, str] | None = None,
        watch_optimizer: bool = False,
        stop_early: bool = False,
    ) -> None:
        self.tracker, self._columns = tracker, {**LIGHTNING, **(columns or {})}
        self._watch_optimizer, self._stop_early = watch_optimizer, stop_early
        self._step = 0
        self._seen: dict[str, Any] = {}
        self._restored: dict[str, Any] | None = None

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._step = trainer.global_step
        if self._watch_optimizer:
            self.tracker.watch(trainer.optimizers[0])

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._fresh_metrics(trainer)  # those of the sanity check or the last epoch are old now

    def on_train_batch_end(self, trainer: Trainer, *args: Any, **kwargs: Any) -> None:
        if trainer.global_step == self._step:
            return  # still accumulating
        self._step = trainer.global_step
        if numbers := measure_update(self.tracker, self._step):
            for logger in trainer.loggers:
                logger.log_metrics(numbers, step=self._step)
            self.tracker.add(self._step, **self._fresh_metrics(trainer))
            if self._stop_early:
                last = trainer.estimated_stepping_batches
                stop = should_stop(self.tracker.history, int(last) if 0 < last < 2**53 else None)
                # Ranks log their own losses, and must not part ways.
                trainer.should_stop |= trainer.strategy.reduce_boolean_decision(stop)

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self.tracker.add(trainer.global_step, **self._fresh_metrics(trainer))

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        metrics, history = self._fresh_metrics(trainer), self.tracker.history
        if history and history.row(-1)["step"] == trainer.global_step:
            self.tracker.add(trainer.global_step, **metrics)

    def state_dict(self) -> dict[str, Any]:
        return self.tracker.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._restored = state_dict

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        # Only here: testing an earlier checkpoint loads its state too, and must not cut the log.
        if trainer.ckpt_path is not None and self._restored is not None:
            self.tracker.load_state_dict(self._restored)

    def _fresh_metrics(self, trainer: Trainer) -> dict[str, Any]:
        """Lightning keeps every metric's last value, however old; these are the new ones."""
        metrics, seen = dict(trainer.callback_metrics), self._seen
        self._seen = metrics
        fresh = {name: value for name, value in metrics.items() if seen.get(name) is not value}
        renamed = {self._columns.get(n, n): value for n, value in fresh.items() if n != "step"}
        return self.tracker._not_measured(renamed)
