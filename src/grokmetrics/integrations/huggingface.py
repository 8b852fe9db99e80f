"""A `Tracker` in the Hugging Face Trainer."""

from collections.abc import Mapping
from typing import Any, override

from grokmetrics._support import checks
from grokmetrics.analysis import Criterion
from grokmetrics.history import Ending
from grokmetrics.integrations._following import Follower
from grokmetrics.tracking import Tracker
from grokmetrics.training import advised_ending

with checks.needs_extra("transformers"):
    from transformers import Trainer, TrainerCallback, TrainerControl, TrainerState

_TIMINGS = ("_runtime", "_per_second", "_preparation_time")


class TrackerCallback(TrainerCallback):
    """Records after each optimizer update, and logs through `trainer.log`.

    The trainer's loss and evaluation metrics join the history, which is saved and restored with
    the trainer's checkpoints.

    Args:
        tracker: Built on the trainer's model. With `model_init`, it moves to the model that is
            trained.
        trainer: The trainer to which this callback is added.
        columns: Renames logged metrics. Usual names, such as `loss` and `eval_accuracy`, take the
            standard ones already.
        watch_optimizer: Also record `gradient_norm` and `update_norm`.
        stop_early: Follow `stopping_advice`, with the trainer's last step as the budget. Pass a
            `Criterion` for your own meaning of generalized.
    """

    def __init__(
        self,
        tracker: Tracker,
        trainer: Trainer,
        *,
        columns: Mapping[str, str] | None = None,
        watch_optimizer: bool = False,
        stop_early: bool | Criterion = False,
    ) -> None:
        self.tracker, self._trainer = tracker, trainer
        self._follower = Follower(tracker, columns or {}, bare_is_train=True)
        self._is_on_trainers_model = tracker.model is trainer.model
        self._watch_optimizer, self._stop_early = watch_optimizer, stop_early
        self._saved_rows: list[dict[str, Any]] | None = None  # None outside of training
        self._ending: Ending | None = None

    @override
    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self._is_on_trainers_model and not self.tracker.history:
            self.tracker.model = kwargs["model"]  # model_init makes a new one for each training
        if not self.tracker.watches(kwargs["model"]):
            raise ValueError(
                "tracker watches another model than the one that is trained. Build a new tracker "
                "on trainer.model, and record nothing before training if you use model_init."
            )
        # Not as an ExportableState, which the trainer would rebuild from JSON, without a tracker.
        saved = state.stateful_callbacks.setdefault("grokmetrics", self.tracker.state_dict())
        if state.global_step:
            self.tracker.load_state_dict(saved)
        self._saved_rows, self._ending = saved["rows"], None
        self._save_new_rows()
        if self._watch_optimizer:
            self.tracker.watch(kwargs["optimizer"])

    @override
    def on_step_end(
        self, args: Any, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        if numbers := self._follower.record(state.global_step, {}):
            self._save_new_rows()
            should_log = control.should_log
            self._trainer.log(numbers)
            control.should_log = should_log  # logging clears it, and the loss would go unlogged
            self._ending = advised_ending(self.tracker.history, state.max_steps, self._stop_early)
            if self._ending is not None:
                control.should_training_stop = True
                control.should_save |= args.save_strategy == "steps"  # as at the last step

    @override
    def on_log(self, args: Any, state: TrainerState, control: Any, **kwargs: Any) -> None:
        metrics = {
            name: value
            for name, value in kwargs["logs"].items()
            if isinstance(value, int | float) and self._is_wanted(name)
        }
        if metrics and self._saved_rows is not None:
            self._follower.add(state.global_step, metrics)
            self._save_new_rows()

    @override
    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._saved_rows = None  # a later evaluation may be of the best model, not the last
        self._follower.end(self._ending, state.global_step, state.max_steps)

    def _is_wanted(self, name: str) -> bool:
        is_score = name.startswith("eval_") and not name.endswith(_TIMINGS)
        return is_score or name == "loss" or name in self._follower.columns

    def _save_new_rows(self) -> None:
        if (rows := self._saved_rows) is not None:
            history, start = self.tracker.history, max(len(rows) - 1, 0)  # the last may have grown
            rows[start:] = map(history.row, range(start, len(history)))
