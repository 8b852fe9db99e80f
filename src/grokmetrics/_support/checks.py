"""Argument checks. Each error names the argument, the value found and the remedy."""

import difflib
import math
import operator
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any


def integer(name: str, value: Any, low: int, high: int | None = None) -> int:
    wanted = f"of at least {low:,}" if high is None else f"from {low:,} to {high:,}"
    message = f"{name} is {value!r}. Pass an integer {wanted}."
    if isinstance(value, bool):
        raise TypeError(message)
    try:
        whole = operator.index(value)
    except TypeError:
        raise TypeError(message) from None
    if whole < low or (high is not None and whole > high):
        raise ValueError(message)
    return whole


def number(
    name: str, value: Any, low: float = 0, high: float = math.inf, *, above: bool = False
) -> float:
    """A finite number from `low` to `high`; `above` rules out `low` itself."""
    wanted = f"above {low:g}" if above else f"of at least {low:g}"
    if high < math.inf:
        wanted += f" and at most {high:g}"
    message = f"{name} is {value!r}. Pass a finite number {wanted}."
    if not hasattr(value, "__float__"):
        raise TypeError(message)
    if not (math.isfinite(value) and low <= value <= high) or (above and value == low):
        raise ValueError(message)
    return float(value)


def is_prime(modulus: int) -> bool:
    return modulus > 1 and all(modulus % factor for factor in range(2, math.isqrt(modulus) + 1))


def one_of(name: str, value: Any, options: Collection[Any]) -> None:
    if value not in options:
        raise ValueError(f"{name} is {value!r}. Pass one of {listing(options)}.")


def listing(names: Collection[Any], limit: int = 40) -> str:
    shown = ", ".join(repr(name) for name in list(names)[:limit]) or "none"
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit} more"


def nearest(name: str, names: Collection[str]) -> str:
    return listing(difflib.get_close_matches(name, list(names), n=5, cutoff=0))


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the import of an optional dependency."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'This needs {error.name}. In your grokmetrics checkout, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
