"""A tracker's log file, and the rules for when it may replace one."""

from grokmetrics._support.files import PathLike
from grokmetrics._support.tensors import is_writer
from grokmetrics.history import History
from grokmetrics.history._writing import Stream


class LogFile:
    def __init__(self, path: PathLike, *, resume: bool) -> None:
        self._stream, self._resume = Stream(path), resume
        self._is_ours = False

    def claim(self, history: History, step: int) -> History:
        """The history to go on from. Settled at the first row, so that a state may load first."""
        if not self._is_ours and self._has_content():
            if self._resume:
                logged = self._read()
                history = logged.until(step - 1)
                if logged and not history:
                    raise FileExistsError(
                        f"resume is True, but going on from step {step} would replace every row "
                        f"of {str(self._stream.path)!r}. Delete it, or choose another path."
                    )
            elif is_writer():
                raise FileExistsError(
                    f"path {str(self._stream.path)!r} holds a log already. Choose another path, "
                    "or continue it with resume=True or load_state_dict."
                )
        self._is_ours = True
        return history

    def rewind(self, history: History) -> None:
        """Takes over the file for a resumed run, if it is that run's."""
        if not history:
            return
        if is_writer() and not self._is_ours and self._has_content():
            logged = self._read().until(int(history.steps[-1]))
            if not all(_agree(ours, theirs) for ours, theirs in zip(history, logged, strict=False)):
                raise FileExistsError(
                    f"path {str(self._stream.path)!r} holds another run's log. Choose another path."
                )
            # The state's last row may have gained values since, such as an evaluation's.
            if logged and logged.steps[-1] == history.steps[-1]:
                row = logged.row(-1)
                history.append(row.pop("step"), **row)
        self._is_ours, self._stream = True, Stream(self._stream.path)
        self.update(history)

    def update(self, history: History) -> None:
        if is_writer():
            self._stream.update(history.columns, history, history.row(-1))

    def _has_content(self) -> bool:
        return self._stream.path.exists() and self._stream.path.stat().st_size > 0

    def _read(self) -> History:
        logged = History.load(self._stream.path, percent=False)
        # We end every line, so one left open was cut short, perhaps in the middle of a number.
        last_line = self._stream.path.read_bytes().rpartition(b"\n")[2]
        if logged and last_line.startswith(f"{logged.steps[-1]},".encode()):
            return logged.until(int(logged.steps[-1]) - 1)
        return logged


def _agree(ours: dict[str, object], theirs: dict[str, object]) -> bool:
    # As text, so that NaN equals NaN.
    return all(repr(ours.get(n)) == repr(theirs.get(n)) for n in ("step", "weight_norm"))
