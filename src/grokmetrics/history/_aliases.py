"""How the standard names find a history's own columns, as fractions where those are in percent."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from grokmetrics.history import _names
from grokmetrics.history._columns import Floats


class Alias(NamedTuple):
    """Another name's `column`, to be divided by `divisor`, unless its units are in `doubt`."""

    column: str
    divisor: float = 1
    doubt: str | None = None


def standard_sources(lengths: Mapping[str, int]) -> dict[str, str]:
    """The column for each standard name. A curve is preferred to a score that was logged once."""
    curves = [name for name, length in lengths.items() if length > 1]
    chosen = {
        standard: own
        for names in (lengths, curves)
        for own, standard in _names.standard_names(names).items()
    }
    return chosen | {name: name for name in _names.STANDARD if name in lengths}


def with_units(
    sources: Mapping[str, str],
    values_of: Callable[[str], Floats],
    labeled: Collection[str] = (),
    divided: Collection[str] = (),
) -> dict[str, Alias]:
    """Each standard name's alias.

    An accuracy is in percent if it passes 1, if it is `labeled` so, or if its name has a percent
    sign. Those `divided` had one in their cells, and are fractions already.
    """
    accuracies = {sources[n]: values_of(sources[n]) for n in _names.ACCURACIES if n in sources}
    in_percent = {
        own
        for own, values in accuracies.items()
        if "%" in own or own in labeled or own in divided or (values > 1 + 1e-6).any()
    }

    def alias(own: str) -> Alias:
        if own not in accuracies:
            return Alias(own)
        if (accuracies[own] > (1 if own in divided else 100) + 1e-4).any():
            return Alias(
                own,
                doubt=f'"{own}" goes above 100%, or mixes percent with fractions. Check the '
                "column, or load it with percent=False to take it as it is.",
            )
        # Before grokking, a test accuracy in percent can stay under 1 for a whole run.
        if in_percent and own not in in_percent and (accuracies[own] > 0).any():
            return Alias(
                own,
                doubt=f'One accuracy is in percent, but "{own}" never exceeds 1 and could be '
                "either. Load it with percent=True if both are in percent, or with the name of "
                "the one that is.",
            )
        return Alias(own, 100 if own in in_percent and own not in divided else 1)

    return {standard: alias(own) for standard, own in sources.items()}
