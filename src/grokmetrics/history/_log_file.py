"""A file that follows a growing history, and the rules for when it may replace a log."""

import io
import logging
from pathlib import Path

from grokmetrics._support.files import PathLike
from grokmetrics._support.tensors import is_writer
from grokmetrics.history import _writing
from grokmetrics.history._ending import as_cell
from grokmetrics.history._history import History


class LogFile:
    """Writes one short line for each row. In a distributed job, only rank 0 touches the disk."""

    def __init__(self, path: PathLike, *, resume: bool) -> None:
        self.path, self._as_csv = Path(path).resolve(), _writing.is_csv(path)
        self._resume, self._is_ours = resume, False
        self._columns: list[str] | None = None  # None if the file must be written anew
        self._last_step, self._last_size = -1, 0
        self._unwritten: History | None = None

    def is_available(self) -> bool:
        """Whether the file is this run's, or nobody's."""
        return self._is_ours or not self.path.exists() or self.path.stat().st_size == 0

    def claim(self, history: History, step: int) -> History:
        """The history to go on from, for a loop whose first call is at `step`."""
        if not self.is_available():
            if self._resume:
                history = self._rows_before(step)
            elif is_writer():
                raise FileExistsError(
                    f"path {str(self.path)!r} holds a log already. Choose another path, "
                    "or continue it with resume=True or load_state_dict."
                )
        self._is_ours = True
        return history

    def rewind(self, history: History, *, state_names_this_file: bool) -> None:
        """Takes the file over for a restored history, if that agrees with the file's rows."""
        if is_writer() and not self.is_available():
            logged = self._read().until(int(history.steps.max(initial=0)))
            agrees = (
                all(map(_agree, history, logged, strict=False))
                if history
                else state_names_this_file
            )
            if not agrees:
                raise FileExistsError(
                    f"path {str(self.path)!r} holds another run's log. Choose another path."
                )
            # The state's last row may have gained values since, such as an evaluation's.
            if history and logged and logged.steps[-1] == history.steps[-1]:
                row = logged.row(-1)
                history.append(row.pop("step"), **row)
        self._is_ours, self._columns = True, None
        if history:
            self.update(history)

    def update(self, history: History) -> None:
        """Brings the file up to date after a change to the last row, or as soon as it can be."""
        if not is_writer():
            return
        try:
            self._write(history)
        except OSError as error:  # a spreadsheet holds the file, say
            if not self.path.exists():
                raise
            if self._unwritten is None:
                logging.getLogger("grokmetrics").warning(
                    "Could not write %s (%s). The rows are kept, and will be written once it is "
                    "free.",
                    self.path,
                    error.strerror,
                )
            self._unwritten = history
        else:
            self._unwritten = None

    def catch_up(self) -> None:
        """Tries again to write what an earlier update could not."""
        if self._unwritten is not None:
            self.update(self._unwritten)

    def _write(self, history: History) -> None:
        ending = as_cell(history.ending)
        columns, last = [*history.columns, *ending], history.row(-1) | ending
        line = _writing.encode([last], columns, self._as_csv)
        is_current, self._columns = columns == self._columns, None  # stale if the write fails
        if is_current and self.path.exists():
            with self.path.open("r+b", buffering=0) as file:
                file.seek(-self._last_size if last["step"] == self._last_step else 0, io.SEEK_END)
                file.write(line)
                file.truncate()
        else:
            history.save(self.path)
        self._columns, self._last_step, self._last_size = columns, last["step"], len(line)

    def _rows_before(self, step: int) -> History:
        logged = self._read()
        kept = logged.until(step - 1)
        # Row 0 alone does not show that this is the same run: every run has one.
        starts_over = step <= 1 or (len(kept) < len(logged) and not kept.steps.any())
        if logged and starts_over:
            raise FileExistsError(
                f"resume is True, but going on from step {step} would replace every row of "
                f"{str(self.path)!r} after step 0. Delete it, or choose another path."
            )
        return kept

    def _read(self) -> History:
        logged = History(History.load(self.path, percent=False))
        # We end every line, so one left open was cut short, perhaps in the middle of a number.
        last_line = self.path.read_bytes().rpartition(b"\n")[2]
        if logged and last_line.split(b",")[0] == str(logged.steps[-1]).encode():
            return logged.until(int(logged.steps[-1]) - 1)
        if last_line.isdigit() and logged:  # within the step itself, which is then a wrong one
            return History(row for row in logged if len(row) > 1)
        return logged


def _agree(ours: dict[str, object], theirs: dict[str, object]) -> bool:
    # As text, so that NaN equals NaN.
    return all(repr(ours.get(n)) == repr(theirs.get(n)) for n in ("step", "weight_norm"))
