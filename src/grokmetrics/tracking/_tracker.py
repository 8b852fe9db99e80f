"""Measuring a model on a schedule, from anyone's loop."""

import os
import tempfile
import uuid
import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from torch import nn
from torch.optim import Optimizer

from grokmetrics._support import checks, randomness
from grokmetrics._support.files import PathLike
from grokmetrics._support.modules import Weights, evaluating, unwrap
from grokmetrics._support.tensors import is_writer
from grokmetrics.history import REASONS, Ending, History, LogFile, Reason, flattened
from grokmetrics.measures import EmbeddingTable, Evaluation, weight_norm
from grokmetrics.tracking._schedule import Schedule
from grokmetrics.tracking._thinning import Thinning
from grokmetrics.tracking._updates import UpdateWatch

Measure = Callable[[Any], Any]
Logger = Callable[[dict[str, float]], object]


class Tracker:
    """Records `weight_norm`, and whatever else you ask for, without changing the run.

    Measures run in eval mode without gradients. Each submodule's mode and the global random
    generators are put back afterwards. In a distributed job, call `record` on every rank; only
    rank 0 writes the file and calls the loggers.

    Args:
        model: Any module, also under `torch.compile`, DDP or FSDP2, or a state dict.
        embedding: Adds the table's `wave_share`, of the five strongest waves. A table with five
            waves or fewer takes half of them. In a basis without waves, it adds `concentration`.
        measures: Functions of the model, by column name. One that returns a mapping or a named
            tuple fills a column `name_key` for each entry.
        every: Measure every this many steps, or at the steps given. If your loop skips such a
            step, the next one that it records is measured.
        path: A .csv or .jsonl file to which each row is written as it comes. An existing log is
            never overwritten, except by a resumed run's own later rows.
        resume: Continue the log at `path`, from the first step that is recorded. Not needed
            after `load_state_dict`.
        loggers: Each is called with the step and the new numbers.

    Attributes:
        model: As given, like `embedding` and `measures`.
        optimizer: The one that is watched, or None.

    Examples:
        >>> model = nn.Embedding(59, 8)
        >>> tracker = Tracker(model, embedding=EmbeddingTable("weight", 59), every=2)
        >>> for step in range(1, 6):
        ...     tracker.record(step, train_loss=1 / step)
        >>> tracker.history.steps, tracker.history.columns
        (array([2, 4]), ['train_loss', 'weight_norm', 'wave_share'])
    """

    def __init__(
        self,
        model: Weights,
        *,
        embedding: EmbeddingTable | None = None,
        measures: Mapping[str, Measure] | None = None,
        every: int | Iterable[int] = 100,
        path: PathLike | None = None,
        resume: bool = False,
        loggers: Iterable[Logger] = (),
    ) -> None:
        if not isinstance(model, nn.Module | Mapping):
            raise TypeError(f"model is a {type(model).__name__}. Pass a torch module.")
        if embedding is not None:
            if not isinstance(embedding, EmbeddingTable):
                raise TypeError(f"embedding is {embedding!r:.60}. Pass an EmbeddingTable.")
            embedding.blocks(model)  # a wrong name or layout fails now, not at the first row
        measures = {} if measures is None else measures
        if not isinstance(measures, Mapping) or not all(map(callable, measures.values())):
            raise TypeError(f"measures is {measures!r:.80}. Pass {{name: function of the model}}.")
        self.model, self.embedding, self.measures = model, embedding, dict(measures)
        self.optimizer: Optimizer | None = None
        self._history, self._schedule, self._thinning = History(), Schedule(every), Thinning()
        self._loggers = [loggers] if callable(loggers) else list(loggers)
        self._updates: UpdateWatch | None = None
        self._measured_step: int | None = None
        self._measured_names: set[str] | None = None
        self._process = os.getpid()
        self._handed_back = Path(tempfile.gettempdir(), f"grokmetrics-{uuid.uuid4().hex}.jsonl")
        self._file = None if path is None else LogFile(path, resume=resume)
        if self._file is not None:
            weakref.finalize(self, self._file.catch_up)

    @property
    def history(self) -> History:
        """The rows so far."""
        if os.getpid() == self._process and self._handed_back.exists():
            theirs = History.load(self._handed_back, percent=False)
            self._handed_back.unlink()
            self.load_state_dict({"rows": list(theirs), "ending": theirs.ending})
        if self._file is not None:
            self._file.catch_up()
        return self._history

    @history.setter
    def history(self, history: History) -> None:
        self._history = history

    @property
    def every(self) -> int | list[int]:
        """The steps between measurements, or the steps themselves."""
        return self._schedule.every

    def watch(self, optimizer: Optimizer) -> None:
        """Adds `gradient_norm` (unscaled, after any clipping) and `update_norm` to each row."""
        self.optimizer, self._updates = optimizer, UpdateWatch(optimizer, self._schedule.is_due)
        self._updates.step = int(self._history.steps.max(initial=0))

    def watches(self, model: nn.Module) -> bool:
        """Whether the tracker's model shares parameters with this one."""
        own = self.model.parameters() if isinstance(self.model, nn.Module) else ()
        return not set(map(id, own)).isdisjoint(map(id, model.parameters()))

    def is_due(self, step: int) -> bool:
        """Whether `record` would measure at this step. Guard costly values of your own with it."""
        return self._schedule.is_due(checks.integer("step", step, 0))

    def record(self, step: int, **values: Any) -> None:
        """Measures if `step` is due, and stores `values` in the same row.

        Every value is stored, except one that you pass at every step. That is kept only when a step
        is due, and otherwise not read: a loss tensor keeps no graph and waits for no device.
        Step n means after n updates.
        """
        if type(step) is not int or step < 0:
            step = checks.integer("step", step, 0)
        if self._updates is not None:
            self._updates.step = step
        if self._thinning.opening_step is None:
            self._claim(step)
            self._thinning.opening_step = step + 1 if self._history.last_step else 1
        is_due = self._schedule.arrive(step)
        for row in self._thinning.rows_to_store(step, values):
            if not (is_due and row[0] == step):
                self._store(*row)
        if is_due:
            self.measure(step, **values)

    def measure(self, step: int, **values: Any) -> None:
        """Measures now, due or not. A step is measured once; a repeat only adds names it lacks."""
        self._check_order(step)
        row, measured = dict(flattened(values)), self._measure_once(step)
        for name in row.keys() & measured.keys():
            self._measured_step = None
            raise ValueError(f'Two values are named "{name}". Rename one of them.')
        self._store(step, row | measured)

    def add(self, step: int, **values: Any) -> None:
        """Stores values at any step, and measures nothing."""
        self._store(step, values)

    def end(self, reason: Reason, budget: int | None = None) -> None:
        """Records why the run ended, in the history and its file. See `Ending`.

        Args:
            reason: The verdict of the `stopping_advice` that stopped it, or "interrupted".
            budget: The step to which it was allowed to run. By default, its last.
        """
        checks.one_of("reason", reason, REASONS)
        last = self._history.last_step
        budget = last if budget is None else checks.integer("budget", budget, 0)
        self._history.ending = Ending(reason, max(budget, last))
        if self._file is not None and self._history:
            self._file.update(self._history)

    def provides(self, name: str) -> bool:
        """Whether a measure fills this column, so that a loop should keep its own value out."""
        if self._measured_names is not None:
            return name in self._measured_names
        scores = (f"{each}_{field}" for each in self.measures for field in Evaluation._fields)
        share = ["wave_share", "concentration"] if self.embedding else []
        return name in ("weight_norm", *share, *self.measures, *scores)

    def state_dict(self) -> dict[str, Any]:
        """The rows so far and the measures' names, in types that load with `weights_only=True`."""
        state: dict[str, Any] = {"rows": list(self.history), "measures": self._measure_names()}
        if self._history.ending is not None:
            state["ending"] = list(self._history.ending)
        if self._history:
            return state
        # With no row to tell its log by, the state says which one it may take over.
        is_ours = self._file is not None and self._file.is_available()
        return state | {"log": str(self._file.path) if self._file and is_ours else None}

    def load_state_dict(self, state_dict: Mapping[str, Any], *, strict: bool = True) -> None:
        """Goes back to a saved state. The log file then drops the rows that came after it.

        Raises:
            ValueError: If `strict`, and the tracker lacks a measure that the state's had.
        """
        lacking = [n for n in state_dict.get("measures", ()) if n not in self._measure_names()]
        if lacking and strict:
            raise ValueError(
                f"The state's tracker had {checks.listing(lacking)}, whose columns would stop. "
                "Build this one with them too, or pass strict=False."
            )
        history = History(state_dict["rows"], state_dict.get("ending"))
        if self._file is not None:
            name = str(self._file.path)
            self._file.rewind(history, state_names_this_file=state_dict.get("log", name) == name)
        last = history.row(-1) if history else {"step": 0}
        self._history, self._thinning = history, Thinning()
        self._measured_step = last["step"] if "weight_norm" in last else None
        self._schedule.restart()
        if self._updates is not None:
            self._updates.step = last["step"]

    def hand_back(self) -> None:
        """In a forked or spawned process, sends the rows to the tracker that this one copies."""
        if os.getpid() != self._process and is_writer():
            self._history.save(self._handed_back)

    def _measure_names(self) -> list[str]:
        return [*map(str, self.measures), *["embedding="] * (self.embedding is not None)]

    def _claim(self, step: int) -> None:
        # Not at construction, so that a state may be loaded first.
        if self._file is not None:
            self._history = self._file.claim(self._history, step)

    def _check_order(self, step: int) -> dict[str, Any]:
        """What the history holds for this step, which must not lie in the past."""
        self._claim(checks.integer("step", step, 0))
        for row in self._thinning.release(step):
            self._store(*row)
        last = self._history.row(-1) if self._history else {"step": -1}
        if step < last["step"]:
            raise ValueError(
                f"step is {step}, after step {last['step']}. Count updates from the start of the "
                "run, not of the epoch; for a new run, make a new Tracker."
            )
        return last if last["step"] == step else {}

    def _store(self, step: int, values: Mapping[str, Any]) -> None:
        present = self._check_order(step)
        row = {n: v for n, v in flattened(values) if n not in present and v is not None}
        if not row:
            return
        self._history.append(step, **row)
        if self._file is not None:
            self._file.update(self._history)
        if self._loggers and is_writer():
            fresh = {n: v for n, v in self._history.row(-1).items() if n not in present}
            numbers = {name: v for name, v in fresh.items() if not isinstance(v, list)}
            with randomness.preserved():
                for logger in self._loggers:
                    logger({"step": int(step), **numbers})

    def _measure_once(self, step: int) -> dict[str, Any]:
        if step == self._measured_step:
            return {}
        model = unwrap(self.model) if isinstance(self.model, nn.Module) else self.model
        row: dict[str, Any] = {"weight_norm": weight_norm(model)}
        if self.embedding is not None:
            row |= self.embedding.basis.structure(next(self.embedding.stream(model)))
        if self._updates is not None:
            row |= self._updates.take()
        if self.measures:
            mode = evaluating(model) if isinstance(model, nn.Module) else nullcontext()
            with randomness.preserved(), mode:
                results = {name: measure(model) for name, measure in self.measures.items()}
            for name, value in flattened(results):
                if row.setdefault(name, value) is not value:
                    raise ValueError(f'Two values are named "{name}". Rename one of them.')
        self._measured_step, self._measured_names = step, set(row)
        return row
