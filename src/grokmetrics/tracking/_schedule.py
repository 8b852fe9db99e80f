"""When to measure."""

import numpy as np

from grokmetrics._support import checks


def log_spaced(last: int, count: int = 100) -> list[int]:
    """Step 0 and up to `count` steps from 1 to `last`, evenly spaced on a log axis.

    Examples:
        >>> log_spaced(1000, 4)
        [0, 1, 10, 100, 1000]
    """
    last, count = checks.integer("last", last, 1), checks.integer("count", count, 2)
    return [0, *np.unique(np.geomspace(1, last, count).round().astype(int)).tolist()]
