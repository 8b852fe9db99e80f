import math
import subprocess
import sys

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
@pytest.mark.slow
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


@pytest.mark.parametrize(
    ("name", "buffer"),
    [
        ("attn.IGNORE", torch.tensor(-1e5)),
        ("h.0.attn.bias", torch.ones(1, 1, 4, 4).tril()),
        ("blocks.0.attn.mask", torch.ones(4, 4).tril()),
        ("norm.running_var", torch.ones(4)),
        ("rotary.inv_freq", torch.ones(4)),
    ],
)
def test_well_known_buffers_of_a_state_dict_are_left_out(name, buffer):
    assert gm.weight_norm({"w": torch.ones(3, 3), name: buffer}) == 3


def test_a_learned_mask_or_bias_counts():
    weights = {"mask": torch.tensor([[0.0, 1, 2]]), "attn.bias": torch.ones(4)}
    assert gm.weight_norm(weights) == 3


@pytest.mark.filterwarnings("ignore")
def test_quantized_weights_are_refused():
    model = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(4, 4)))
    for weights in (model, model.state_dict()):
        with pytest.raises(ValueError, match="quantized"):
            gm.weight_norm(weights)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory as Linux gives it")
def test_a_large_bf16_tensor_needs_little_memory():
    code = """
import re, torch, grokmetrics as gm
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
weights = torch.ones(10**4, 10**4, dtype=torch.bfloat16)
before = peak()
print(gm.weight_norm(weights), peak() - before)
"""
    norm, megabytes = map(float, subprocess.check_output([sys.executable, "-c", code]).split())
    assert norm == pytest.approx(10**4)
    assert megabytes < 30
