"""Telling percent from fractions."""

from collections.abc import Collection, Mapping

from grokmetrics.history._columns import Floats


def divisor(
    name: str, accuracies: Mapping[str, Floats], labeled: Collection[str], done: Collection[str]
) -> float:
    """100 if this one of the accuracies is in percent, and 1 if it is a fraction.

    Those `labeled` have a percent sign in their name. Those `done` had one in their cells, and
    have been divided already.
    """
    values = accuracies[name]
    if (values > (1 if name in done else 100) + 1e-4).any():
        raise ValueError(
            f'"{name}" goes above 100%, or mixes percent with fractions. Check the column, '
            "or pass percent=False to take it as it is."
        )
    in_percent = {
        each
        for each, found in accuracies.items()
        if each in labeled or each in done or (found > 1 + 1e-6).any()
    }
    # Before grokking, a test accuracy in percent can stay under 1 for a whole run.
    if in_percent and name not in in_percent and (values > 0).any():
        raise ValueError(
            f'One accuracy is in percent, but "{name}" never exceeds 1 and could be either. '
            "Pass percent=True if both are in percent, or the name of the one that is."
        )
    return 100 if name in in_percent and name not in done else 1
