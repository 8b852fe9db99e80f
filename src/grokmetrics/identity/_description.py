"""An experiment as named parts, so that a refusal can say which of them differ."""

import os
import sys
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import torch

from grokmetrics.identity._digest import Hasher, digest
from grokmetrics.identity._files import file_hashes
from grokmetrics.identity._torch_settings import described_torch_settings

_SHOWN = 6


class Description:
    """The given `parts`, and everything that their code reads.

    Attributes:
        parts: Each part's name, with its value if that is short and otherwise a hash.
        variables: The variables of the user's modules among those, by module and name.
        words: Every piece of text and every name that the parts hold.
    """

    def __init__(self, parts: Mapping[str, Any], left_out: Iterable[Any] = ()) -> None:
        self.parts = described_torch_settings()
        self.variables: dict[tuple[str, str], Any] = {}
        self.words: set[str] = set()
        self._left_out = list(left_out)
        pending = [(name, value, True) for name, value in parts.items()]
        for name, value, may_show_text in pending:
            hasher = Hasher(value, self._left_out)
            self.parts[name] = shown(value, may_show_text) or f"#{hasher.digest}"
            self.words |= hasher.words
            for (module, variable), found in hasher.variables.items():
                if (module, variable) not in self.variables:
                    self.variables[module, variable] = found
                    # A variable's text is not shown, since it may be a key or a password.
                    pending.append((f"{module}.{variable}".removeprefix("__main__."), found, False))
        if self.words & {"environ", "getenv"}:
            prefixes = tuple(word for word in self.words if word.isupper() and word.endswith("_"))
            for name, value in os.environ.items():
                if name in self.words or name.startswith(prefixes):
                    self.parts[f"os.environ[{name!r}]"] = f"#{digest(value)}"
        if self.words & {"argv", "parse_args", "parse_known_args"}:
            self.parts["sys.argv"] = f"#{digest(sys.argv[1:])}"

    def files(self) -> dict[str, str]:
        """A hash of each data file whose path the parts spell out."""
        return file_hashes(self.words)


def shown(value: Any, may_show_text: bool = True, depth: int = 6) -> str | None:
    """A small plain value as text, or None."""
    if isinstance(value, np.ndarray | np.generic | torch.Tensor) and value.ndim == 0:
        value = None if getattr(value, "is_meta", False) else value.item()
    if type(value) in (list, tuple) and len(value) <= 6 and depth:
        members = [shown(each, may_show_text, depth - 1) for each in value]
        return None if None in members else f"[{', '.join(map(str, members))}]"
    if type(value) is str and may_show_text and len(value) <= 40:
        return repr(value)
    return repr(value) if value is None or type(value) in (bool, int, float) else None


def without_text(parts: Mapping[str, str], harmless: Collection[str]) -> dict[str, str]:
    """With a digest in place of each value that shows text, unless its part is `harmless`."""
    settings = described_torch_settings()
    return {
        name: value
        if name in harmless or name in settings or not {"'", '"'} & set(value)
        else f"#{digest(value)}"
        for name, value in parts.items()
    }


def differences(stored: Mapping[str, str], current: Mapping[str, str]) -> dict[str, str]:
    """A clause for each part that is not the same, by the part's name."""
    return {
        name: f"{name} was {stored.get(name, 'absent')} and is {current.get(name, 'absent')}"
        for name in {**stored, **current}
        if stored.get(name) != current.get(name)
    }


def refusal(subject: str, changes: Mapping[str, str], way_out: str) -> ValueError:
    clauses = list(changes.values())
    more = f"; and {len(clauses) - _SHOWN} more" if len(clauses) > _SHOWN else ""
    return ValueError(f"{subject}: {'; '.join(clauses[:_SHOWN])}{more}. {way_out}")
