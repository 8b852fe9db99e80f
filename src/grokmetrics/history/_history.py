"""The record of a run."""

from array import array
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from grokmetrics._support import checks
from grokmetrics._support.files import PathLike
from grokmetrics.history import _reading, _writing
from grokmetrics.history._columns import CHUNK_ROWS, Cells, Column, Floats, Steps, as_floats

if TYPE_CHECKING:
    import pandas as pd


class History:
    """Named values at rising steps. Step n means after n updates.

    A value is a number, or an array of one shape per column (a spectrum, say). Columns may start
    late and have gaps. Iterating gives the rows, as dicts that leave their gaps out.

    Args:
        rows: Mappings with a "step", in any order. Rows of one step are merged.

    Examples:
        >>> history = History([{"step": 0, "loss": 4.0}, {"step": 100, "loss": 0.5, "norm": 9}])
        >>> history.steps, history["norm"]
        (array([  0, 100]), array([nan,  9.]))
        >>> history
        History: 2 rows, steps 0 to 100
          loss  4 -> 0.5
          norm  9 -> 9  (1 of 2 rows)
    """

    def __init__(self, rows: Iterable[Mapping[str, Any]] = ()) -> None:
        cells = Cells()
        cells.add_rows(rows)
        self._fill(*cells.sorted())

    def _fill(self, steps: Steps, columns: Mapping[str, tuple[Steps, Floats]]) -> Self:
        self._steps = array("q", steps.tobytes())
        self._columns = {name: Column(values.shape[1:]) for name, (_, values) in columns.items()}
        for name, column in self._columns.items():
            column.extend(*columns[name])
        return self

    @property
    def steps(self) -> Steps:
        """The step of each row, (rows,)."""
        return np.frombuffer(self._steps, np.int64).copy()

    @property
    def columns(self) -> list[str]:
        """The names that have values, "step" aside."""
        return list(self._columns)

    def __getitem__(self, name: str) -> Floats:
        """A column (rows, ...) in line with `steps`, and NaN in its gaps."""
        if name == "step":
            return self.steps.astype(np.float64)
        steps, values = self.series(name)
        if len(steps) == len(self):
            return values
        filled = np.full((len(self), *values.shape[1:]), np.nan)
        filled[np.searchsorted(self.steps, steps)] = values
        return filled

    def series(self, name: str) -> tuple[Steps, Floats]:
        """A column without its gaps: the steps that have a value, and the values."""
        if name not in self._columns:
            raise KeyError(
                f"The history has no column {name!r}. It has {checks.listing(self._columns)}. "
                f"To rename one, pass columns={{'its name': {name!r}}} to History.load."
            )
        return self._columns[name].arrays()

    def append(self, step: int, /, **values: Any) -> None:
        """Adds a row, or more values to the last row. None leaves a gap."""
        step = checks.integer("step", step, self._steps[-1] if self._steps else 0)
        cells = {name: as_floats(name, [v]) for name, v in values.items() if v is not None}
        for name, cell in cells.items():
            if name == "step":
                raise ValueError('A value is named "step". Give it another name.')
            if name in self._columns and cell.shape[1:] != self._columns[name].shape:
                raise ValueError(
                    f'"{name}" has shape {cell.shape[1:]}, but had {self._columns[name].shape}. '
                    "Keep one shape."
                )
        if not self._steps or step > self._steps[-1]:
            self._steps.append(step)
        for name, cell in cells.items():
            if name not in self._columns:
                self._columns[name] = Column(cell.shape[1:])
            self._columns[name].truncate(step)
            self._columns[name].extend(np.array([step], np.int64), cell)

    def until(self, step: int) -> "History":
        """A copy of the rows up to and including `step`."""
        columns = {}
        for name, column in self._columns.items():
            if count := bisect_right(column.steps, step):
                steps, values = column.arrays()
                columns[name] = steps[:count], values[:count]
        return History()._fill(self.steps[: bisect_right(self._steps, step)], columns)

    def row(self, index: int) -> dict[str, Any]:
        """One row, by position: `row(-1)` is the last."""
        step = self._steps[index]
        cells = ((name, column.at(step)) for name, column in self._columns.items())
        return {"step": step} | {name: value for name, value in cells if value is not None}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        columns = {name: column.arrays() for name, column in self._columns.items()}
        for start in range(0, len(self), CHUNK_ROWS):
            rows = {step: {"step": step} for step in self._steps[start : start + CHUNK_ROWS]}
            for name, (steps, values) in columns.items():
                span = slice(*np.searchsorted(steps, [min(rows), max(rows) + 1]))
                for step, value in zip(steps[span].tolist(), values[span].tolist(), strict=True):
                    rows[step][name] = value
            yield from rows.values()

    def __len__(self) -> int:
        return len(self._steps)

    def __contains__(self, name: object) -> bool:
        return name == "step" or name in self._columns

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, History):
            return NotImplemented
        return (
            self._steps == other._steps
            and self._columns.keys() == other._columns.keys()
            and all(
                np.array_equal(mine, theirs, equal_nan=True)
                for name in self._columns
                for mine, theirs in zip(self.series(name), other.series(name), strict=True)
            )
        )

    def __repr__(self) -> str:
        if not self:
            return "History: no rows"
        lines = [f"History: {len(self):,} rows, steps {self._steps[0]:,} to {self._steps[-1]:,}"]
        width = max(map(len, self._columns), default=0)
        for name, column in self._columns.items():
            if column.shape:
                summary = f"arrays {column.shape}"
            else:
                summary = f"{column.values[0]:.4g} -> {column.values[-1]:.4g}"
            if len(column.steps) < len(self):
                summary += f"  ({len(column.steps):,} of {len(self):,} rows)"
            lines.append(f"  {name:{width}}  {summary}")
        return "\n".join(lines)

    def to_pandas(self) -> "pd.DataFrame":
        """A data frame with a "step" column, and NaN in the gaps."""
        with checks.needs_extra("pandas"):
            import pandas as pd
        columns = {name: self[name] for name in self._columns}
        cells = {name: v if v.ndim == 1 else list(v) for name, v in columns.items()}
        return pd.DataFrame({"step": self.steps, **cells})

    def save(self, path: PathLike) -> None:
        """Writes a .csv or .jsonl file without loss, replacing any old one in a single move."""
        _writing.write(path, self.columns, self)

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        columns: Mapping[str, str] | None = None,
        percent: bool | Collection[str] | None = None,
    ) -> Self:
        """Reads a log of up to 1 GiB, ours or another tool's.

        Args:
            path: A CSV file (ours, Lightning's, a W&B export, or one saved by a spreadsheet),
                JSON Lines, a trainer_state.json, or a TensorBoard event file or its folder.
            columns: Renames the file's columns: `{"val_acc": "test_accuracy"}`.
            percent: Whether `train_accuracy` and `test_accuracy` are in percent, or the names
                of the columns that are. They come back as fractions. By default a percent sign
                or a value above 1 decides, and an unclear case is refused.
        """
        return cls()._fill(*_reading.read(path, columns or {}, percent))
