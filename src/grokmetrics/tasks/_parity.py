"""The parity of a few bits among many."""

import numpy as np
import torch

from grokmetrics._support import checks
from grokmetrics.bases import Basis
from grokmetrics.tasks._task import Task, built_on_cpu


@built_on_cpu
def sparse_parity(
    bits: int = 40, k: int = 3, *, train_size: int = 1000, test_size: int = 1000, seed: int = 0
) -> Task:
    """Random strings of ±1, labeled 1 where the product of the first `k` bits is +1, and else 0.

    No string appears twice. A model may return two logits, or one. Source: Barak et al. (2022),
    and Merrill, Tsilivis and Shukla (2023).

    Returns:
        A task with float inputs (n, bits), in whose `basis` component i is bit i.

    Examples:
        >>> inputs, labels = sparse_parity(8, 2, train_size=100, test_size=100).train
        >>> inputs.shape, bool((inputs[:, 0] * inputs[:, 1] > 0).eq(labels).all())
        (torch.Size([100, 8]), True)
    """
    bits, k = checks.integer("bits", bits, 2, 10_000), checks.integer("k", k, 1, bits)
    total = checks.integer("train_size", train_size, 1) + checks.integer("test_size", test_size, 1)
    if total > min(2**bits, 2**30 // bits):
        raise ValueError(
            f"train_size and test_size add up to {total:,}, and {bits} bits allow "
            f"{min(2**bits, 2**30 // bits):,} distinct strings. Pass smaller sizes."
        )
    draw, coded = np.random.default_rng(checks.integer("seed", seed, 0)), min(bits, 62)
    codes = draw.choice(2**coded, total, replace=False)
    ones = np.hstack(
        [codes[:, None] >> np.arange(coded) & 1, draw.integers(2, size=(total, bits - coded))]
    )
    inputs = torch.from_numpy(2 * ones - 1).to(torch.get_default_dtype())
    labels = (inputs[:, :k].prod(1) > 0).long()
    train, test = zip(
        *(each.split([train_size, test_size]) for each in (inputs, labels)), strict=True
    )
    return Task((train[0], train[1]), (test[0], test[1]), basis=Basis.coordinates(bits))
