"""Properties that every basis must have, over random groups and relabelings."""

import numpy as np
import pytest
import torch
from helpers import answers_of
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import grokmetrics as gm
from grokmetrics import measures

NAMES = ["C2", "C5", "C12", "D2", "D4", "D7", "S3", "S4", "A4", "Q8", "Q12"]
TABLES = {name: answers_of(gm.group_task(name)) for name in NAMES}


@st.composite
def tables(draw):
    """A named group or a direct product, with rows, columns and answers each in their own order."""
    table = TABLES[draw(st.sampled_from(NAMES))]
    if draw(st.booleans()):
        other = TABLES[draw(st.sampled_from(["C2", "C5", "S3"]))]
        table = (table[:, None, :, None] * len(other) + other[:, None]).flatten(2).flatten(0, 1)
    generator = torch.Generator().manual_seed(draw(st.integers(0, 99)))
    rows, columns, answers = (torch.randperm(len(table), generator=generator) for _ in range(3))
    return answers[table[rows][:, columns]]


def projectors(basis):
    identity = torch.eye(basis.size, dtype=torch.float64)
    return torch.stack([basis.project(identity, [k]) for k in range(len(basis.dimensions))])


@given(tables())
def test_parseval_and_the_answers_come_back(table):
    basis, matrix = gm.Basis.from_table(table), torch.randn(len(table), 3, dtype=torch.float64)
    assert_close(basis.power(matrix), (projectors(basis) @ matrix).square().sum((1, 2)))
    assert_close(basis.power(matrix).sum(), matrix.square().sum())
    assert torch.equal(basis.answers(), table)


@given(tables())
def test_projectors_are_orthogonal_idempotent_and_start_with_the_constant(table):
    basis = gm.Basis.from_table(table)
    p = projectors(basis)
    assert_close(p, p.mT)
    assert_close(p[:, None] @ p, torch.eye(len(p))[..., None, None] * p)
    assert_close(p[0], torch.full_like(p[0], 1 / len(table)))
    assert p.diagonal(dim1=1, dim2=2).sum(1).round().tolist() == basis.dimensions


@given(tables())
def test_projectors_commute_with_the_group(table):
    basis = gm.Basis.from_table(table)
    first, second, answer = (projectors(basis.of(role)) for role in ("first", "second", "answer"))
    for other in (0, len(table) // 2, -1):
        # Multiplying by a fixed element carries an operand's component onto the answer's.
        for own, moved in ((first, table[:, other]), (second, table[other])):
            assert_close(own, answer[:, moved][:, :, moved])


@pytest.mark.parametrize(
    ("group", "dimensions"),
    [
        ("S4", [1, 1, 4, 9, 9]),
        ("A4", [1, 2, 9]),
        ("A5", [1, 9, 9, 16, 25]),
        ("S5", [1, 1, 16, 16, 25, 25, 36]),
        ("S6", [1, 1, 25, 25, 25, 25, 81, 81, 100, 100, 256]),
        ("D7", [1, 1, 4, 4, 4]),
        ("Q8", [1, 1, 1, 1, 4]),
    ],
)
def test_dimensions_match_the_character_tables(group, dimensions):
    assert gm.group_task(group).basis.dimensions == dimensions


@pytest.mark.parametrize("n", [2, 11, 12])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_cyclic_table_agrees_with_numpys_fft(n, sign):
    matrix, tokens = torch.randn(n, 4, dtype=torch.float64), torch.arange(n)
    power = (np.abs(np.fft.fft(matrix.numpy(), axis=0)) ** 2).sum(1) / n
    expected = np.bincount(torch.minimum(tokens, n - tokens).numpy(), power)
    basis = gm.Basis.from_table((tokens[:, None] + sign * tokens) % n)
    np.testing.assert_allclose(basis.power(matrix), expected)
    assert basis == "plain"


def test_multiplication_sets_zero_aside():
    basis, matrix = gm.modular_task(lambda a, b: a * b, 13).basis, torch.randn(13, 4)
    logs = matrix[[pow(2, k, 13) for k in range(12)]]
    assert_close(basis.power(matrix)[:-1], gm.fourier_power(logs))
    assert (
        gm.wave_share(matrix, basis=basis)
        == gm.wave_share(logs, basis=basis)
        == gm.wave_share(logs)
    )
    assert_close(gm.keep_frequencies(matrix, [], basis=basis)[0], matrix[0])


@given(tables(), st.integers(0, 99))
def test_a_planted_component_is_recovered(table, choice):
    basis = gm.Basis.from_table(table)
    planted = basis.components[choice % len(basis.components)]
    signal = basis.project(torch.randn(len(table), 32), [planted])
    matrix = signal / signal.norm() + 0.1 * torch.randn(len(table), 32) / (32 * len(table)) ** 0.5
    assert gm.top_frequencies(matrix, 1, basis=basis) == [planted]
    assert gm.wave_share(matrix, 1, basis=basis) > 0.98
    assert basis.power(gm.drop_frequencies(matrix, [planted], basis=basis))[planted] < 1e-10
    own_share = basis.dimensions[planted] / (len(table) - 1)
    assert gm.concentration(signal, basis=basis).value == pytest.approx(1 - own_share, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "basis",
    [
        gm.Basis.cyclic(13),
        gm.group_task("S4").basis,
        gm.Basis.coordinates(9),
        gm.Basis.coordinates(3, block=4),
    ],
    ids=repr,
)
def test_random_matrices_sit_at_chance(basis):
    matrices, chance = (
        torch.randn(1500, basis.size, 6),
        gm.chance_wave_share(basis.size, 6, 2, basis=basis),
    )
    for excess in (
        [gm.wave_share(m, 2, basis=basis) - chance for m in matrices],
        [np.subtract(*gm.concentration(m, basis=basis)) for m in matrices[:300]],
    ):
        assert abs(np.mean(excess)) < 4 * np.std(excess) / len(excess) ** 0.5 + 1e-6
    assert measures.gini(torch.randn(basis.size, 5000), basis=basis) < 0.02


@given(tables(), st.integers(0, 99))
def test_a_control_matches_in_dimension_and_avoids_the_chosen(table, seed):
    basis, identity = gm.Basis.from_table(table), torch.eye(len(table), dtype=torch.float64)
    dimension = basis.dimensions[1]
    control = basis.control(identity, dimension, seed, avoid=[1])
    assert_close(control @ control, control)
    assert control.trace() == pytest.approx(dimension)
    assert basis.power(control)[: 1 + (2 * dimension < len(table))].sum() < 1e-12


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "message"),
    [
        ((torch.arange(7)[:, None] ** 2 + torch.arange(7) ** 2) % 7, "no basis"),
        (
            [[0, 1, 2, 3, 4], [1, 0, 3, 4, 2], [2, 4, 0, 1, 3], [3, 2, 4, 0, 1], [4, 3, 1, 2, 0]],
            "associative",
        ),
        (torch.zeros(3, 4).long(), r"\(n, n\)"),
        (torch.arange(2048)[:, None] ^ torch.arange(2048), "limit of 1,024"),
    ],
)
def test_a_table_that_has_no_basis_says_so(table, message):
    with pytest.raises(ValueError, match=message):
        gm.Basis.from_table(table)
