"""A sweep's folder: a file for each setting, and one that describes the function that made them."""

import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from grokmetrics._support.files import replacing
from grokmetrics.history import History, Run
from grokmetrics.identity import Description, differences, digest, refusal
from grokmetrics.sweeps._settings import key_of, plain

ONE_RUN, BRANCHES = 1, 2  # the formats of a setting's file


def is_sweep_folder(path: Path) -> bool:
    return bool(run_files(path))


def run_files(directory: Path) -> list[Path]:
    return sorted(directory.glob("run-*.json"))


def read_record(path: Path) -> dict[str, Any]:
    try:
        record = dict(json.loads(path.read_bytes()))
        if record["format"] in (ONE_RUN, BRANCHES):
            parts = (
                record["branches"] if record["format"] == BRANCHES else [record | {"settings": {}}]
            )
            return {
                "function": record["function"],
                "settings": record["settings"],
                "files": record.get("files", {}),
                "is_whole": record.get("is_whole", True),
                "runs": [_as_run(part) for part in parts],
            }
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"{path} is damaged ({error}). Delete it to run it again.") from None
    raise ValueError(f"{path} has format {record['format']!r}. Upgrade grokmetrics to read it.")


def _as_run(part: dict[str, Any]) -> Run:
    return Run(part["settings"], History(part["rows"], part.get("ending")), part["versions"])


def _as_part(run: Run) -> dict[str, Any]:
    rows = {"rows": list(run.history), "ending": run.history.ending}
    return {"settings": plain(run.settings), "versions": run.versions} | rows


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

    def finished(self, wanted: Mapping[str, dict[str, Any]]) -> dict[str, list[Run]]:
        """The stored runs of each of these settings, by its key, unless a branch of it failed."""
        if self._version is None:
            self._named_files = {key: _files_in(setting) for key, setting in wanted.items()}
        runs = {}
        for path in run_files(self._directory):
            record = read_record(path)
            key = key_of(record["settings"])
            self._check(
                record["function"], _changed(record["files"], self._named_files.get(key, {}))
            )
            if key in wanted and record["is_whole"]:
                runs[key] = record["runs"]
        return runs

    def save(self, settings: Mapping[str, Any], runs: Sequence[Run], *, is_whole: bool) -> None:
        claim: dict[str, Any] = {"function": self._function, "parts": self._parts}
        if not self._claim.exists():
            claim["files"] = _inputs(self._files, self._description.files())
        try:
            with self._claim.open("x") as file:  # of two sweeps at once, only one can create it
                file.write(json.dumps(claim, indent=1))
        except FileExistsError:
            self._check(self._claimed().get("function", self._function), {})
        key, parts = key_of(settings), [_as_part(run) for run in runs]
        record = {"format": ONE_RUN, **parts[0]}
        if any(run.settings for run in runs) or len(runs) > 1:
            record = {"format": BRANCHES, "is_whole": is_whole, "branches": parts}
        files = _inputs(self._named_files.get(key, {}), _files_in(settings))
        record |= {"function": self._function, "settings": plain(settings), "files": files}
        with replacing(self._directory / f"run-{key}.json") as stream:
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
