"""Sharpness against exact Hessians, and CKA against its Gram-matrix form."""

import copy
import math

import pytest
import torch
import torch.nn.functional as F
from helpers import same_weights, small_mlp
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

import grokmetrics as gm
from grokmetrics.measures import feature_similarity, sharpness

TASK = gm.modular_addition(5, train_fraction=0.8)


def exact_eigenvalues(model, inputs, labels, loss=F.cross_entropy):
    twin = copy.deepcopy(model).double().eval()
    weights = [each for each in twin.parameters() if each.requires_grad]

    def gradient(value, **options):
        found = torch.autograd.grad(value, weights, materialize_grads=True, **options)
        return torch.cat([each.flatten() for each in found])

    with sdpa_kernel(SDPBackend.MATH):
        first = gradient(loss(twin(inputs), labels), create_graph=True)
    return torch.linalg.eigvalsh(torch.stack([gradient(each, retain_graph=True) for each in first]))


class Encoder(nn.Sequential):
    def __init__(self):
        layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
        super().__init__(nn.Embedding(5, 4), layer, nn.Flatten(), nn.Linear(8, 5))


@pytest.mark.slow
@pytest.mark.parametrize("steps", [0, 300])
@pytest.mark.parametrize(
    "make",
    [Encoder, lambda: small_mlp(5), lambda: gm.Transformer(5, embed_dim=4, heads=2, hidden_dim=6)],
)
def test_it_is_the_exact_hessians_largest_eigenvalue_in_any_batches(make, steps):
    model = make()
    gm.train(model, torch.optim.Adam(model.parameters(), 0.05), TASK, steps=steps, progress=False)
    exact = exact_eigenvalues(model, *TASK.train)[-1].item()
    for size in (4096, 7):
        assert sharpness(model, *TASK.train, batch_size=size) == pytest.approx(exact, rel=0.01)


@pytest.mark.parametrize(
    "curvatures", [[-50, 1, 0.5], [-9, -2, -3], [3e-12, 1e-12], [-4], [0, 0], [0, -1, -2]]
)
def test_a_larger_negative_eigenvalue_does_not_count(curvatures):
    def loss(outputs, _):
        return (torch.tensor(curvatures) * outputs.flatten() ** 2).sum() / 2

    model, inputs = nn.Linear(len(curvatures), 1, bias=False), torch.eye(len(curvatures))
    found = sharpness(model, inputs, torch.full((len(curvatures),), 0.5), loss=loss)
    assert found == pytest.approx(max(curvatures), rel=0.01, abs=0 if max(curvatures) else 1e-5)


def test_so_too_at_a_real_networks_saddle():
    def loss(outputs, labels):
        return -F.cross_entropy(outputs, labels)

    model = small_mlp(5)
    model.embed.weight.requires_grad = False
    low, *_, high = exact_eigenvalues(model, *TASK.train, loss).tolist()
    assert -low > high > 0
    assert sharpness(model, *TASK.train, loss=loss) == pytest.approx(high, rel=0.01)


def test_in_a_tracker_it_changes_nothing():
    def run(measures):
        torch.manual_seed(0)
        optimizer = torch.optim.SGD((model := Encoder()).parameters(), 0.1)
        tracker = gm.Tracker(model, measures=measures, every=1)
        for step in range(1, 4):  # the gradients are never cleared, and dropout is on
            F.cross_entropy(model(TASK.train.inputs), TASK.train.labels).backward()
            tracker.record(step)
            optimizer.step()
        return model, tracker.history

    model, history = run({"sharpness": lambda model: sharpness(model, *TASK.train)})
    assert same_weights(model, run({})[0])
    assert (history["sharpness"] > 0).all()
    with torch.inference_mode():
        inside = sharpness(model, TASK.train.inputs.clone(), TASK.train.labels)
    assert inside == sharpness(model, *TASK.train)


def test_a_diverged_model_has_none_and_a_frozen_one_is_refused():
    (model := small_mlp(5)).hidden.weight.data.fill_(torch.nan)
    assert math.isnan(sharpness(model, *TASK.train))
    with pytest.raises(ValueError, match="no trainable"):
        sharpness(model.requires_grad_(False), *TASK.train)


def features(seed, examples, *widths):
    draw = torch.Generator().manual_seed(seed)
    return [torch.randn(examples, each, generator=draw, dtype=torch.float64) for each in widths]


SHAPES = st.integers(0, 99), st.integers(3, 30), st.integers(1, 20), st.integers(1, 20)


@given(*SHAPES)
def test_cka_equals_its_gram_matrix_form(seed, examples, first, second):
    a, b = features(seed, examples, first, second)
    centering = torch.eye(examples, dtype=torch.float64) - 1 / examples

    def hsic(x, y):
        return (x @ x.T @ centering @ y @ y.T @ centering).trace().item()

    assert feature_similarity(a, b) == pytest.approx(hsic(a, b) / (hsic(a, a) * hsic(b, b)) ** 0.5)


@given(*SHAPES)
def test_cka_ignores_rotation_scale_shift_and_the_order_of_examples(seed, examples, first, second):
    a, b = features(seed, examples, first, second)
    rotation, order = torch.linalg.qr(features(seed, first, first)[0]).Q, b[:, 0].argsort()
    moved = 1e-3 * a @ rotation + 100
    assert feature_similarity(a, moved) == pytest.approx(1)
    assert feature_similarity(b[order], moved[order].numpy()) == pytest.approx(
        feature_similarity(a, b)
    )


def test_cka_of_a_million_examples_of_constants_and_of_mismatched_rows():
    a, b = features(0, 1_000_000, 2, 3)  # a Gram matrix would take 8 TB
    assert feature_similarity(a, b) < 1e-4
    assert math.isnan(feature_similarity(a[:9], torch.full((9, 2), 0.1)))
    with pytest.raises(ValueError, match="same two or more examples"):
        feature_similarity(a[:9], b[:8])
