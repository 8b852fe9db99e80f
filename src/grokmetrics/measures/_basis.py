"""The order of residues in which a task is periodic."""

import functools
from typing import Literal

from grokmetrics._support import checks

Basis = Literal["plain", "log"]


@functools.lru_cache
def residue_order(modulus: int, basis: Basis) -> tuple[int, ...]:
    """0, 1, 2, ... or, for "log", the p - 1 powers of the smallest primitive root."""
    checks.one_of("basis", basis, ("plain", "log"))
    if basis == "plain":
        return tuple(range(modulus))
    if modulus < 3 or not checks.is_prime(modulus):
        raise ValueError(f'modulus is {modulus}, but basis "log" needs an odd prime.')
    cycles = (
        tuple(pow(root, power, modulus) for power in range(modulus - 1))
        for root in range(2, modulus)
    )
    return next(cycle for cycle in cycles if cycle.count(1) == 1)
