import math

import numpy as np
import pytest
import torch
from torch import nn

import grokmetrics as gm


def largest_allocation(function):
    with torch.profiler.profile(profile_memory=True) as profile:
        function()
    return max(event.self_cpu_memory_usage for event in profile.events())


@pytest.mark.parametrize("fill", [torch.Tensor.normal_, lambda t: t.fill_(0.1)])
def test_a_hundred_million_weights_match_float64(fill):
    weights = fill(torch.empty(100_000_003))
    exact = math.sqrt(sum(piece.double().square().sum().item() for piece in weights.split(10**6)))
    assert gm.weight_norm(weights) == pytest.approx(exact, rel=1e-6)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "layout", [lambda t: t, lambda t: t.T, lambda t: t[:, ::2], torch.Tensor.half]
)
def test_no_full_size_temporary_in_any_layout(layout):
    weights = layout(torch.randn(3000, 3001))
    assert largest_allocation(lambda: gm.weight_norm(weights)) < 2e6
    assert gm.weight_norm(weights) == pytest.approx(weights.double().norm().item(), rel=1e-6)


def test_half_precision_does_not_overflow():
    assert gm.weight_norm(torch.full((10**6,), 100, dtype=torch.float16)) == pytest.approx(1e5)


def test_tied_weights_count_once_and_buffers_not_at_all():
    model = nn.Sequential(nn.Embedding(2, 2), nn.Linear(2, 2, bias=False))
    model[1].weight = nn.init.ones_(model[0].weight)
    assert gm.weight_norm(model.state_dict()) == 2
    model.register_buffer("mask", torch.ones(9))
    assert gm.weight_norm(model) == 2
    assert gm.parameter_norms(model) == {"0.weight": 2}


@pytest.mark.parametrize(
    "weights",
    [
        torch.tensor([3 + 4j]),
        [np.array([3.0]), torch.tensor(4.0, dtype=torch.float64), torch.empty(0)],
        torch.tensor([3.0, 0, 4]).to_sparse(),
        {"w": torch.tensor([3.0, 4.0]), "num_batches_tracked": torch.tensor(100)},
    ],
)
def test_other_kinds_of_weights(weights):
    assert gm.weight_norm(weights) == 5


def test_a_whole_checkpoint_is_not_taken_for_weights():
    with pytest.raises(TypeError, match="'model'"):
        gm.weight_norm({"model": {"w": torch.ones(1)}})
