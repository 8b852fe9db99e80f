"""What a matrix of independent normal entries gives, whose components' powers are chi-squared."""

import functools
import math
from collections import Counter

import numpy as np
lazy from scipy import integrate, stats


@functools.lru_cache
def chance_top_share(dimensions: tuple[int, ...], width: int, k: int) -> float:
    # The substitution x = root² smooths a one-dimensional component's density at zero.
    reach = stats.chi2.isf(1e-12 / len(dimensions), max(dimensions) * width)
    root, counts = np.linspace(0, math.sqrt(reach), 8001), np.arange(k)
    # The chance that exactly j components lie above x, for each j under k: (k, x).
    exactly = None
    for dimension, members in Counter(dimensions).most_common():
        above = stats.chi2.sf(root**2, dimension * width).clip(1e-200)
        own = np.asarray(stats.binom.pmf(counts[: members + 1, None], members, above))
        if exactly is None:
            exactly = np.pad(own, ((0, k - len(own)), (0, 0)))
        else:
            shifted = (np.pad(exactly[: k - j], ((j, 0), (0, 0))) for j in range(len(own)))
            exactly = np.sum([p * each for p, each in zip(own, shifted, strict=True)], axis=0)
    counted = k - (k - counts) @ np.asarray(exactly)
    return float(integrate.simpson(counted * 2 * root, x=root) / (sum(dimensions) * width))
