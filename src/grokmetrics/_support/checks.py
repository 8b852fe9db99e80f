"""Argument checks. Each error names the argument, the value found and the remedy."""

import difflib
import math
import operator
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any


def is_flag(value: Any) -> bool:
    """Whether it is True or False: Python's, NumPy's or torch's."""
    return isinstance(value, bool) or str(getattr(value, "dtype", "")).endswith("bool")


def integer(name: str, value: Any, low: int, high: int | None = None) -> int:
    try:
        whole = None if is_flag(value) else operator.index(value)
    except TypeError:
        whole = None
    if whole is not None and low <= whole and (high is None or whole <= high):
        return whole
    wanted = f"of at least {low:,}" if high is None else f"from {low:,} to {high:,}"
    error = TypeError if whole is None else ValueError
    raise error(f"{name} is {value!r}. Pass an integer {wanted}.")


def number(
    name: str, value: Any, low: float = 0, high: float = math.inf, *, above: bool = False
) -> float:
    """A finite number from `low` to `high`; `above` rules out `low` itself."""
    is_number = hasattr(value, "__float__")
    if is_number and math.isfinite(value) and low <= value <= high and not (above and value == low):
        return float(value)
    wanted = f"above {low:g}" if above else f"of at least {low:g}"
    if high < math.inf:
        wanted += f" and at most {high:g}"
    error = ValueError if is_number else TypeError
    raise error(f"{name} is {value!r}. Pass a finite number {wanted}.")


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
