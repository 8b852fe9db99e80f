"""Table or rule."""

import numpy as np
import pytest
from helpers import made_up_run, said

import grokmetrics as gm
from grokmetrics.measures import AblationCurve


def test_a_generalizing_run_is_never_a_table():
    k = np.arange(11) / 10
    curve = gm.measures.AblationCurve(k, 1 - k, k, 1 - k)
    for groks_at, verdict in ((None, "table"), (4000, "undetermined")):
        history = made_up_run(groks_at)
        history.append(
            10_000,
            **{f"train_ablation_{n}": v for n, v in zip(curve._fields, curve[:4], strict=False)},
        )
        assert f"at step 10,000: {verdict}." in said(history)


@pytest.mark.parametrize(
    ("needed", "random", "full", "verdict"),
    [
        (4, 15, 1, "rule"),
        (8, 15, 1, "mixed"),
        (4, 4, 1, "mixed"),
        (15, 16, 1, "table"),
        (4, 15, 0.5, "undetermined"),
    ],
)
def test_table_or_rule(needed, random, full, verdict):
    k = np.arange(21)
    curve = AblationCurve(*(full * c for c in (k >= needed, k < needed, k >= random, k < random)))
    result = gm.table_or_rule(curve)
    assert (result.verdict, result.waves_needed) == (verdict, needed)
