"""Each wrapper's own rule, against torch's optimizers or a naive version."""

import pytest
import torch
from helpers import same_weights, small_mlp
from torch import nn
from torch.optim import SGD, Adam, AdamW
from torch.testing import assert_close

import grokmetrics as gm


def trained(make_optimizer, strengths=(0, 0), after_backward=lambda model: None):
    model, (inputs, labels) = small_mlp(), gm.modular_addition(11).train
    first, *rest = model.parameters()
    groups = [
        {"params": p, "weight_decay": s} for p, s in zip(([first], rest), strengths, strict=True)
    ]
    optimizer = make_optimizer(groups)
    for _ in range(20):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), labels).backward()
        after_backward(model)
        optimizer.step()
    return model


@pytest.mark.parametrize("maximize", [False, True])
@pytest.mark.parametrize(("wrapper", "theirs"), [(gm.DecoupledDecay, AdamW), (gm.L2Penalty, Adam)])
def test_decay_equals_torchs_own_bit_for_bit(wrapper, theirs, maximize):
    ours = trained(lambda groups: wrapper(Adam(groups, maximize=maximize), [0.3, 2]))
    assert same_weights(ours, trained(lambda groups: theirs(groups, maximize=maximize), (0.3, 2)))


def test_grokfast_equals_the_naive_filter():
    averages = {}

    def amplify(model):
        for p in model.parameters():
            averages[p] = 0.9 * averages.get(p, p.grad) + 0.1 * p.grad
            p.grad += 3 * averages[p]

    ours = trained(lambda groups: gm.Grokfast(SGD(groups, lr=0.1), alpha=0.9, gain=3))
    assert_close(
        ours.state_dict(), trained(lambda g: SGD(g, lr=0.1), after_backward=amplify).state_dict()
    )


@pytest.mark.parametrize("scale", [1, 1e-25])
def test_orthogonal_gradients_keep_their_norm_and_lose_their_radial_part(scale):
    w, single = nn.Parameter(torch.randn(5, 7)), nn.Parameter(torch.tensor([0.3]))
    w.grad, single.grad = (scale * (w.detach() + torch.randn(5, 7))), torch.tensor([0.7])
    before = w.grad.double().norm()
    gm.OrthogonalGradients(SGD([w, single], lr=0)).step()
    assert w.grad.double().norm() / before == pytest.approx(1)
    assert abs((w.grad.double() * w.detach()).sum() / before) < 1e-6
    assert single.grad == 0


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64, torch.complex64])
def test_orthogonal_gradients_follow_their_formula_in_any_precision(dtype):
    w, other = nn.Parameter(torch.randn(9, dtype=dtype)), nn.Parameter(torch.randn(3))
    w.grad, other.grad = torch.randn_like(w), torch.randn(3)
    exact_w, exact_g = w.detach().cdouble(), w.grad.cdouble()
    u = exact_g - exact_w * exact_w.vdot(exact_g).real / exact_w.norm() ** 2
    gm.OrthogonalGradients(SGD([other, w], lr=0)).step()
    error = w.grad.cdouble() - u * exact_g.norm() / u.norm()
    assert error.abs().max() < 8 * torch.finfo(dtype).eps


def test_projection_holds_the_global_norm():
    model = trained(lambda groups: gm.NormProjection(Adam(groups, lr=0.1), 7))
    assert nn.utils.parameters_to_vector(model.parameters()).norm().item() == pytest.approx(7)


def parameters(value=1.0, dtype=torch.float32):
    return [nn.Parameter(torch.full((2,), value, dtype=dtype))]


@pytest.mark.parametrize("wrapper", [gm.DecoupledDecay, gm.L2Penalty])
def test_decay_refusals(wrapper):
    for optimizer, strength, message in [
        (AdamW(parameters()), 1, "weight_decay=0.01"),
        (gm.Grokfast(wrapper(SGD(parameters()), 1)), 1, "only once"),
        (SGD(parameters()), -1, "strength is -1"),
        (SGD(parameters()), float("nan"), "strength is nan"),
        (SGD(parameters()), [1, 2], "1 parameter groups"),
        (SGD(parameters(dtype=torch.bfloat16)), 1, "rounds away"),
    ]:
        with pytest.raises(ValueError, match=message):
            wrapper(optimizer, strength)
    with pytest.raises(ValueError, match="new group has none"):
        wrapper(SGD(parameters()), [1]).add_param_group({"params": parameters()})


def test_weights_cast_to_bfloat16_later_are_refused_too():
    model = nn.Linear(2, 2)
    optimizer = gm.DecoupledDecay(SGD(model.parameters()), 1)
    model.bfloat16().weight.sum().backward()
    with pytest.raises(ValueError, match="bfloat16"):
        optimizer.step()


def test_sparse_gradients_decay_but_take_no_penalty():
    table = nn.Embedding.from_pretrained(torch.ones(2, 1), freeze=False, sparse=True)
    table(torch.tensor([0])).backward(torch.ones(1, 1))
    with pytest.raises(ValueError, match="sparse"):
        gm.L2Penalty(SGD(table.parameters()), 1).step()
    gm.DecoupledDecay(SGD(table.parameters(), lr=0.1), 1).step()
    assert table.weight.flatten().tolist() == pytest.approx([0.8, 0.9])


def test_projection_refusals():
    with pytest.raises(ValueError, match="all zero"):
        gm.NormProjection(SGD(parameters(0.0)), 1)
    with pytest.raises(ValueError, match="norm is 0"):
        gm.NormProjection(SGD(parameters()), 0)


def test_a_decay_that_would_wipe_the_weights_is_refused():
    w = torch.ones(2, requires_grad=True)
    with pytest.raises(ValueError, match="wipe"):
        gm.DecoupledDecay(torch.optim.Adadelta([w]), 1.0)
    optimizer = gm.DecoupledDecay(torch.optim.SGD([w], lr=0.1), 2.0)
    optimizer.param_groups[0]["lr"], w.grad = 0.6, torch.ones(2)  # as a warm-up would
    with pytest.raises(ValueError, match="wipe"):
        optimizer.step()
    assert w.tolist() == [1, 1]


def test_schedule_free_optimizers_keep_their_modes_and_their_weights():
    schedulefree = pytest.importorskip("schedulefree")
    w, bare = (torch.tensor([3.0, 4.0], requires_grad=True) for _ in range(2))
    optimizer = gm.L2Penalty(gm.Grokfast(schedulefree.SGDScheduleFree([w], 0.1), gain=0), 0.5)
    reference = schedulefree.SGDScheduleFree([bare], 0.1, weight_decay=0.5)
    for each, weight in ((optimizer, w), (reference, bare)):
        each.train()
        for _ in range(3):
            weight.grad = torch.ones(2)
            each.step()
        each.eval()
    torch.testing.assert_close(w, bare)
    assert not hasattr(gm.Grokfast(torch.optim.SGD([w])), "train")
    for wrapper in (gm.DecoupledDecay, gm.NormProjection):
        with pytest.raises(ValueError, match="schedule-free"):
            wrapper(optimizer, 0.5)
