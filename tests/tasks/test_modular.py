import pytest
import torch

import grokmetrics as gm


def test_addition_follows_the_recipe():
    pairs = torch.tensor([(a, b) for a in range(59) for b in range(59)])
    pairs = pairs[torch.randperm(59 * 59, generator=torch.Generator().manual_seed(3))]
    state = torch.get_rng_state()
    task = gm.modular_addition(59, seed=3)
    assert torch.equal(task.train.inputs, pairs[:1392])
    assert torch.equal(task.test.inputs, pairs[1392:])
    assert torch.equal(task.test.labels, pairs[1392:].sum(1) % 59)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("operation", "is_right", "pairs", "basis"),
    [
        ("subtract", lambda a, b, c: (c + b - a) % 13 == 0, 169, "plain"),
        ("multiply", lambda a, b, c: (a * b - c) % 13 == 0, 169, "log"),
        ("divide", lambda a, b, c: b != 0 and (c * b - a) % 13 == 0, 156, "log"),
        (lambda a, b: a**3 + a * b, lambda a, b, c: (a**3 + a * b) % 13 == c, 169, None),
        (lambda a, b: a * b, lambda a, b, c: (a * b - c) % 13 == 0, 169, "log"),
    ],
)
def test_every_pair_appears_once_with_its_answer(operation, is_right, pairs, basis):
    task = gm.modular_task(operation, 13)
    rows = [
        (*x.tolist(), int(y))
        for part in (task.train, task.test)
        for x, y in zip(*part, strict=True)
    ]
    assert len(set(rows)) == len(rows) == pairs
    assert all(is_right(*row) and 0 <= row[2] < 13 for row in rows)
    assert task.basis == basis


def test_multiplication_has_no_basis_at_a_composite_modulus():
    assert gm.modular_task("multiply", 12).basis is None


@pytest.mark.parametrize("noise", [0.25, 1])
def test_label_noise_shuffles_that_share_of_training_labels(noise):
    clean, noisy = gm.modular_addition(), gm.modular_addition(label_noise=noise)
    wrong = (clean.train.labels != noisy.train.labels).double().mean()
    assert wrong == pytest.approx(noise * 58 / 59, abs=0.02)
    assert torch.equal(clean.train.labels.bincount(), noisy.train.labels.bincount())
    assert torch.equal(clean.test.labels, noisy.test.labels)


def test_unmirrored_pairs_match_a_naive_filter():
    task = gm.modular_addition(13)
    trained = set(map(tuple, task.train.inputs.tolist()))
    expected = [[a, b] for a, b in task.test.inputs.tolist() if (b, a) not in trained]
    assert task.unmirrored_test.inputs.tolist() == expected
    assert task.unmirrored_test.labels.tolist() == [(a + b) % 13 for a, b in expected]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"modulus": 1}, "modulus is 1"),
        ({"modulus": 10**6}, "to 4,096"),
        ({"modulus": 59.0}, "modulus is 59.0"),
        ({"train_fraction": 1}, "3481 of 3481"),
        ({"train_fraction": 1e-5}, "0 of 3481"),
        ({"train_fraction": 40}, "train_fraction is 40"),
        ({"operation": "divide", "modulus": 12}, "prime"),
        ({"operation": "plus"}, "'add'"),
        ({"operation": lambda a, b: a / 2}, "Return integers"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gm.modular_task(**{"operation": "add", **arguments})
