"""A sweep's folder: one file for each run, and one that describes the function that made them."""

import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from grokmetrics._support.files import replacing
from grokmetrics.history import History, Run
from grokmetrics.identity import Description, differences, digest, refusal
from grokmetrics.sweeps._settings import key_of, plain

FORMAT = 1


def is_sweep_folder(path: Path) -> bool:
    return bool(run_files(path))


def run_files(directory: Path) -> list[Path]:
    return sorted(directory.glob("run-*.json"))


def read_record(path: Path) -> dict[str, Any]:
    try:
        record = dict(json.loads(path.read_bytes()))
        if record["format"] == FORMAT:
            keys = ("function", "settings", "versions", "rows")
            later = {"files": record.get("files", {}), "ending": record.get("ending")}
            return {key: record[key] for key in keys} | later
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"{path} is damaged ({error}). Delete it to run it again.") from None
    raise ValueError(f"{path} has format {record['format']}. Upgrade grokmetrics to read it.")


def as_run(record: dict[str, Any]) -> Run:
    return Run(record["settings"], History(record["rows"], record["ending"]), record["versions"])


class Folder:
    """It belongs to the first function that saves a run in it, under a description or a version."""

    def __init__(self, directory: Path, description: Description, version: str | None) -> None:
        self._directory, self._claim = directory, directory / "function.json"
        self._parts = description.parts if version is None else {}
        self._description, self._files = description, description.files() if version is None else {}
        self._named_files: dict[str, dict[str, str]] = {}
        self._function = digest(sorted(self._parts.items())) if version is None else version
        self._version = version
        directory.mkdir(parents=True, exist_ok=True)
        if not run_files(directory):
            self._claim.unlink(missing_ok=True)

    def finished(self, wanted: Mapping[str, dict[str, Any]]) -> dict[str, Run]:
        """The stored runs among these settings, by their keys."""
        if self._version is None:
            self._named_files = {key: _files_in(setting) for key, setting in wanted.items()}
        runs = {}
        for path in run_files(self._directory):
            record = read_record(path)
            key = key_of(record["settings"])
            self._check(
                record["function"], _changed(record["files"], self._named_files.get(key, {}))
            )
            if key in wanted:
                runs[key] = as_run(record)
        return runs

    def save(self, run: Run) -> None:
        claim: dict[str, Any] = {"function": self._function, "parts": self._parts}
        if not self._claim.exists():
            claim["files"] = _inputs(self._files, self._description.files())
        try:
            with self._claim.open("x") as file:  # of two sweeps at once, only one can create it
                file.write(json.dumps(claim, indent=1))
        except FileExistsError:
            self._check(self._claimed().get("function", self._function), {})
        record = {
            "format": FORMAT,
            "function": self._function,
            "settings": plain(run.settings),
            "versions": run.versions,
            "files": _inputs(
                self._named_files.get(key_of(run.settings), {}), _files_in(run.settings)
            ),
            "rows": list(run.history),
            "ending": run.history.ending,
        }
        with replacing(self._directory / f"run-{key_of(run.settings)}.json") as stream:
            stream.write(json.dumps(record).encode())

    def _claimed(self) -> dict[str, Any]:
        for _ in range(20):
            try:
                return dict(json.loads(self._claim.read_bytes()))
            except FileNotFoundError:
                return {}
            except ValueError:
                time.sleep(0.05)  # another sweep may have created it, and not yet written it
        raise ValueError(f"{self._claim} is damaged, or another sweep is writing it. Try again.")

    def _check(self, made_by: str, changes: dict[str, str]) -> None:
        claimed = self._claimed()
        changes = changes | _changed(claimed.get("files", {}), self._files)
        if made_by != self._function:
            if self._parts and claimed.get("parts"):
                changes |= differences(claimed["parts"], self._parts)
            changes = changes or {"": "they were stored under a version, or by grokmetrics 0.1"}
        if changes:
            raise refusal(
                f"directory {str(self._directory)!r} holds the results of another function, or of "
                "this one before a change",
                changes,
                "Choose a new directory or, if no change can affect the results, pass "
                f"version={made_by!r}.",
            )


def _files_in(settings: Mapping[str, Any]) -> dict[str, str]:
    return Description({"settings": settings}).files()


def _inputs(before: dict[str, str], after: dict[str, str]) -> dict[str, str]:
    """A file that appears or changes during a run is its output."""
    return dict(before.items() & after.items())


def _changed(stored: dict[str, str], current: dict[str, str]) -> dict[str, str]:
    shared = stored.keys() & current.keys()
    return differences(*({name: files[name] for name in shared} for files in (stored, current)))
