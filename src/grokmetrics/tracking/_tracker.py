"""Measuring a model on a schedule, from anyone's loop."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from typing import Any

from torch import nn
from torch.optim import Optimizer

from grokmetrics._support import checks, randomness
from grokmetrics._support.files import PathLike
from grokmetrics._support.modules import Weights, evaluating, unwrap
from grokmetrics._support.tensors import is_writer
from grokmetrics.history import History
from grokmetrics.history._columns import flattened
from grokmetrics.measures import EmbeddingTable, Evaluation, wave_share, weight_norm
from grokmetrics.measures._logits import sharing_logits
from grokmetrics.tracking._log_file import LogFile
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
        embedding: Adds the table's `wave_share`.
        measures: Functions of the model, by column name. One that returns a mapping or a named
            tuple fills a column `name_key` for each entry.
        every: Measure every this many steps, or at the steps given.
        path: A .csv or .jsonl file to which each row is written as it comes. An existing log is
            never overwritten, except by a resumed run's own later rows.
        resume: Continue the log at `path`, from the first step that is recorded. Not needed
            after `load_state_dict`.
        loggers: Each is called with the step and the new numbers.

    Attributes:
        history: The rows so far.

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
            embedding._blocks(model)  # a wrong name or layout fails now, not at the first row
        measures = {} if measures is None else measures
        if not isinstance(measures, Mapping) or not all(map(callable, measures.values())):
            raise TypeError(f"measures is {measures!r:.80}. Pass {{name: function of the model}}.")
        if isinstance(every, Iterable):
            self._schedule: range | frozenset[int] = frozenset(
                checks.integer("Each step in every", step, 0) for step in every
            )
        else:
            self._schedule = range(0, 2**62, checks.integer("every", every, 1))
        self.model, self.history = model, History()
        self._embedding, self._measures = embedding, dict(measures)
        self._loggers = [loggers] if callable(loggers) else list(loggers)
        self._file = None if path is None else LogFile(path, resume=resume)
        self._updates: UpdateWatch | None = None

    def watch(self, optimizer: Optimizer) -> None:
        """Adds `gradient_norm` (unscaled, after any clipping) and `update_norm` to each row."""
        self._updates = UpdateWatch(optimizer, self._schedule.__contains__)
        self._updates.step = int(self.history.steps.max(initial=0))

    def is_due(self, step: int) -> bool:
        """Whether `record` would measure at this step. Guard costly values of your own with it."""
        return (step if type(step) is int else checks.integer("step", step, 0)) in self._schedule

    def record(self, step: int, **values: Any) -> None:
        """Measures if `step` is due, and stores `values` in the same row.

        On other steps the values are not touched, so passing a loss tensor every step keeps no
        graph and waits for no device. Step n means after n updates.
        """
        if self._updates is not None:
            self._updates.step = int(step)
        if self.is_due(step):
            self.measure(step, **values)

    def measure(self, step: int, **values: Any) -> None:
        """`record`, due or not. A step is measured once; a repeat only adds names that it lacks."""
        self._store(step, values, measure=True)

    def add(self, step: int, **values: Any) -> None:
        """Stores values at any step, such as an evaluation's, and measures nothing."""
        self._store(step, values, measure=False)

    def _store(self, step: int, values: dict[str, Any], *, measure: bool) -> None:
        if self._file is not None:
            self.history = self._file.claim(self.history, step)
        last = self.history.row(-1) if self.history else {"step": -1}
        if checks.integer("step", step, 0) < last["step"]:
            raise ValueError(
                f"step is {step}, after step {last['step']}. Count updates from the start of the "
                "run, not of the epoch; for a new run, make a new Tracker."
            )
        last = last if last["step"] == step else {}
        row = dict(flattened(values))
        for name, value in self._measured() if measure and "weight_norm" not in last else ():
            if name in row:
                raise ValueError(f'Two values are named "{name}". Rename one of them.')
            row[name] = value
        row = {name: value for name, value in row.items() if name not in last}
        if not row:
            return
        self.history.append(step, **row)
        if self._file is not None:
            self._file.update(self.history)
        if self._loggers and is_writer():
            fresh = {n: v for n, v in self.history.row(-1).items() if n not in last}
            numbers = {name: v for name, v in fresh.items() if not isinstance(v, list)}
            with randomness.preserved():
                for logger in self._loggers:
                    logger({"step": int(step), **numbers})

    def state_dict(self) -> dict[str, Any]:
        """The rows so far, in types that load with `weights_only=True`."""
        return {"rows": list(self.history)}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Goes back to a saved state. The log file then drops the rows that came after it."""
        history = History(state_dict["rows"])
        if self._file is not None:
            self._file.rewind(history)
        self.history = history
        if self._updates is not None:
            self._updates.step = int(history.steps.max(initial=0))

    def _not_measured(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """A loop's values, less those that a measure gives too: one column, one quantity."""
        scores = [f"{name}_{field}" for name in self._measures for field in Evaluation._fields]
        return {n: v for n, v in values.items() if n not in (*self._measures, *scores)}

    def _measured(self) -> Iterator[tuple[str, Any]]:
        model = unwrap(self.model) if isinstance(self.model, nn.Module) else self.model
        yield "weight_norm", weight_norm(model)
        if self._embedding is not None:
            matrix = self._embedding(model)
            yield "wave_share", wave_share(matrix, min(5, len(matrix) // 2))
        if self._updates is not None:
            yield from self._updates.take().items()
        if self._measures:
            mode = evaluating(model) if isinstance(model, nn.Module) else nullcontext()
            with randomness.preserved(), mode, sharing_logits():
                results = {name: measure(model) for name, measure in self._measures.items()}
            yield from flattened(results)
