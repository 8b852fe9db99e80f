"""A `Tracker` in the Hugging Face Trainer."""

from collections.abc import Mapping
from typing import Any

from grokmetrics._support import checks
from grokmetrics.analysis._stopping import should_stop
from grokmetrics.history._names import HUGGING_FACE
from grokmetrics.integrations._updates import measure_update
from grokmetrics.tracking import Tracker

with checks.needs_extra("transformers"):
    from transformers import Trainer, TrainerCallback, TrainerControl, TrainerState

_TIMINGS = ("_runtime", "_per_second", "_preparation_time")


class TrackerCallback(TrainerCallback):
    """Records after each optimizer update, and logs through `trainer.log`.

    The trainer's loss and evaluation metrics join the history, which is saved and restored with
    the trainer's checkpoints.

    Args:
        tracker: Built on the trainer's model.
        trainer: The trainer to which this callback is added.
        columns: Renames logged metrics. `loss`, `eval_loss` and `eval_accuracy` take the standard
            names already.
        watch_optimizer: Also record `gradient_norm` and `update_norm`.
        stop_early: Follow `stopping_advice`, with the trainer's last step as the budget.
    """

    def __init__(
        self,
        tracker: Tracker,
        trainer: Trainer,
        *,
        columns: Mapping[str, str] | None = None,
        watch_optimizer: bool = False,
        stop_early: bool = False,
    ) -> None:
        self.tracker, self._trainer = tracker, trainer
        self._columns = {**HUGGING_FACE, **(columns or {})}
        self._watch_optimizer, self._stop_early = watch_optimizer, stop_early
        self._saved_rows: list[dict[str, Any]] | None = None  # None outside of training

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        # Not as an ExportableState, which the trainer would rebuild from JSON, without a tracker.
        saved = state.stateful_callbacks.setdefault("grokmetrics", {"rows": []})
        if state.global_step:
            self.tracker.load_state_dict(saved)
        self._saved_rows = saved["rows"]
        self._save_new_rows()
        if self._watch_optimizer:
            self.tracker.watch(kwargs["optimizer"])

    def on_step_end(
        self, args: Any, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        if numbers := measure_update(self.tracker, state.global_step):
            self._save_new_rows()
            should_log = control.should_log
            self._trainer.log(numbers)
            control.should_log = should_log  # logging clears it, and the loss would go unlogged
            if self._stop_early and should_stop(self.tracker.history, state.max_steps):
                control.should_training_stop = True

    def on_log(self, args: Any, state: TrainerState, control: Any, **kwargs: Any) -> None:
        metrics = {
            self._columns.get(name, name): value
            for name, value in kwargs["logs"].items()
            if name in self._columns or (name.startswith("eval_") and not name.endswith(_TIMINGS))
            if isinstance(value, int | float)
        }
        if metrics and self._saved_rows is not None:
            self.tracker.add(state.global_step, **self.tracker._not_measured(metrics))
            self._save_new_rows()

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._saved_rows = None  # a later evaluation may be of the best model, not the last

    def _save_new_rows(self) -> None:
        if (rows := self._saved_rows) is not None:
            history, start = self.tracker.history, max(len(rows) - 1, 0)  # the last may have grown
            rows[start:] = map(history.row, range(start, len(history)))
