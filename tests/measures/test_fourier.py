import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import grokmetrics as gm


@st.composite
def matrices(draw):
    """A random matrix of odd or even modulus, and some of its frequencies."""
    modulus, width = draw(st.integers(2, 40)), draw(st.integers(1, 6))
    generator = torch.Generator().manual_seed(draw(st.integers(0, 999)))
    matrix = torch.randn(modulus, width, generator=generator, dtype=torch.float64)
    return matrix, draw(st.lists(st.integers(1, modulus // 2), unique=True, min_size=1))


@given(matrices())
def test_parseval(drawn):
    assert_close(gm.fourier_power(drawn[0]).sum(), drawn[0].square().sum())


@given(matrices())
def test_agrees_with_a_naive_dft(drawn):
    matrix, p = drawn[0].numpy(), len(drawn[0])
    expected = np.zeros(p // 2 + 1)
    for f in range(p):
        coefficients = np.exp(-2j * np.pi * f * np.arange(p) / p) @ matrix
        expected[min(f, p - f)] += (abs(coefficients) ** 2).sum() / p
    np.testing.assert_allclose(gm.fourier_power(matrix), expected, atol=1e-10)


@given(matrices())
def test_planted_waves_are_recovered_with_their_share(drawn):
    p, planted = len(drawn[0]), drawn[1]
    angles = torch.arange(p, dtype=torch.float64) * 2 * math.pi / p
    sizes = range(len(planted), 0, -1)
    # A cosine and a sine together have power p at every frequency, the unpaired one included.
    waves = [
        size * wave(f * angles)
        for f, size in zip(planted, sizes, strict=True)
        for wave in (torch.cos, torch.sin)
    ]
    matrix = torch.stack(waves, 1) + 5
    assert gm.top_frequencies(matrix, len(planted)) == planted
    assert gm.wave_share(matrix, 1) == pytest.approx(sizes[0] ** 2 / sum(s**2 for s in sizes))


@given(matrices(), st.floats(1e-6, 1e6), st.integers(0, 40))
def test_share_ignores_scale_shift_constant_and_rotation(drawn, scale, shift):
    matrix, k = drawn[0], len(drawn[1])
    rotation = torch.linalg.qr(torch.randn(2 * matrix.shape[1:], dtype=torch.float64)).Q
    for changed in (-scale * matrix, matrix.roll(shift, 0), matrix + scale, matrix @ rotation):
        assert gm.wave_share(changed, k) == pytest.approx(gm.wave_share(matrix, k))


@given(matrices(), st.data())
def test_multiplying_the_index_by_a_unit_permutes_the_spectrum(drawn, data):
    matrix, p = drawn[0], len(drawn[0])
    unit = data.draw(st.sampled_from([u for u in range(1, p) if math.gcd(u, p) == 1]))
    moved = [min(f * unit % p, -f * unit % p) for f in range(p // 2 + 1)]
    assert_close(
        gm.fourier_power(matrix[torch.arange(p) * unit % p])[moved], gm.fourier_power(matrix)
    )


@given(matrices())
def test_keep_plus_drop_less_the_mean_is_the_original(drawn):
    assert_close(
        gm.keep_frequencies(*drawn) + gm.drop_frequencies(*drawn) - drawn[0].mean(0), drawn[0]
    )


@given(matrices())
def test_keep_and_drop_are_idempotent_and_act_on_their_frequencies(drawn):
    matrix, chosen = drawn
    for operation, factor in ((gm.keep_frequencies, 1), (gm.drop_frequencies, 0)):
        once = operation(matrix, chosen)
        assert_close(operation(once, chosen), once)
        assert_close(gm.fourier_power(once)[chosen], factor * gm.fourier_power(matrix)[chosen])


@given(matrices())
def test_share_grows_with_k_to_one(drawn):
    shares = [gm.wave_share(drawn[0], k) for k in range(1, len(drawn[0]) // 2 + 1)]
    assert (np.diff(shares) > 0).all()
    assert shares[-1] == pytest.approx(1)


@given(matrices())
@pytest.mark.slow
def test_random_tables_match_the_chance_level(drawn):
    shape, k = drawn[0].shape, len(drawn[1])
    tables = torch.randn(
        300, *shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64
    )
    shares = np.array([gm.wave_share(table, k) for table in tables])
    error = 4 * shares.std() / math.sqrt(len(shares)) + 1e-6
    assert gm.chance_wave_share(*shape, k) == pytest.approx(shares.mean(), abs=error)


def test_chance_level_has_its_closed_form_at_width_one():
    # Each power is then exponential, and the largest of m has the mean share H_m / m.
    harmonic = sum(1 / n for n in range(1, 30))
    assert gm.chance_wave_share(59, 1, 1) == pytest.approx(harmonic / 29)


@given(matrices())
def test_gini_is_the_mean_absolute_difference(drawn):
    norms = gm.fourier_power(drawn[0])[1:].sqrt()
    expected = (norms[:, None] - norms).abs().mean() / (2 * norms.mean())
    assert gm.measures.gini(drawn[0]) == pytest.approx(expected.item())


def test_a_planted_circle_is_seen_in_its_plane():
    angles = torch.arange(13, dtype=torch.float64) * 2 * math.pi * 3 / 13
    ring = 2 * torch.stack([angles.cos(), angles.sin()], 1)
    plane = torch.linalg.qr(torch.randn(6, 2, dtype=torch.float64)).Q
    assert_close(gm.measures.circle(ring @ plane.T + 7, 3), ring)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision(dtype):
    matrix = (100 * torch.randn(59, 16)).to(dtype)
    assert gm.wave_share(matrix) == pytest.approx(gm.wave_share(matrix.double()))
    assert gm.fourier_power(matrix).isfinite().all()
    assert gm.keep_frequencies(matrix, [1]).dtype == dtype


def test_numpy_views_and_integers():
    matrix = np.arange(24).reshape(12, 2) ** 2
    assert gm.wave_share(matrix[::-1]) == pytest.approx(gm.wave_share(torch.tensor(matrix * 1.0)))


@pytest.mark.parametrize("value", [0, 0.1, math.nan, math.inf])
def test_share_of_a_constant_or_broken_table_is_nan(value):
    assert math.isnan(gm.wave_share(torch.full((59, 4), value)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: gm.wave_share(m, 30), "k is 30"),
        (lambda m: gm.top_frequencies(m, 30), "from 0 to 29"),
        (lambda m: gm.top_frequencies(m * math.nan, 1), "NaN"),
        (lambda m: gm.keep_frequencies(m, [30]), "frequency is 30"),
        (lambda m: gm.drop_frequencies(m, [0]), "frequency is 0"),
        (lambda m: gm.keep_frequencies(m, 8), "top_frequencies"),
        (lambda m: gm.fourier_power(m[0]), r"shape \(4,\)"),
        (lambda m: gm.fourier_power(m[:1, :1].expand(10**5, 10**5)), "limit"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(torch.randn(59, 4))
