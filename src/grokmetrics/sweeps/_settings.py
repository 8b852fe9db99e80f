"""When two settings are the same."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from grokmetrics.identity import digest


def plain(value: Any) -> Any:
    """A setting as it comes back from JSON."""
    if isinstance(value, Mapping):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def key_of(settings: Mapping[str, Any]) -> str:
    """A hash in which the order of names does not count, and 1 is 1.0."""
    text = json.dumps(plain(settings), default=digest)
    whole = json.loads(
        text, parse_float=lambda n: int(float(n)) if float(n).is_integer() else float(n)
    )
    return hashlib.sha256(json.dumps(whole, sort_keys=True).encode()).hexdigest()[:16]


def check_storable(settings: Mapping[str, Any]) -> None:
    def refuse(value: Any) -> None:
        raise TypeError(
            f"A setting is {value!r:.80}, which cannot be stored. Use numbers, text, None, lists "
            "and dicts, and build other objects inside the run."
        )

    json.dumps(plain(settings), default=refuse)
