"""Pieces of sentences."""

from collections.abc import Iterable


def listed(things: Iterable[object], most: int = 12) -> str:
    items = list(map(str, things))
    shown = items if len(items) <= most + 1 else [*items[:most], f"{len(items) - most} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
