"""What every wrapper must do. The case: w = [3, 4], gradient [1, 1], SGD with lr 0.1."""

import copy
import io
import math
import pickle

import pytest
import torch
from helpers import same_weights, small_mlp
from torch import nn
from torch.testing import assert_close

import grokmetrics as gm

ROOT = math.sqrt(2)
# Each wrapper, and the weights after one step, worked by hand.
WRAPPERS = {
    "decoupled": (lambda o: gm.DecoupledDecay(o, 0.5), [2.75, 3.70]),
    "l2": (lambda o: gm.L2Penalty(o, 0.5), [2.75, 3.70]),
    "projection": (
        lambda o: gm.NormProjection(o, 5),
        [w * 5 / math.hypot(2.9, 3.9) for w in (2.9, 3.9)],
    ),
    "orthogonal": (gm.OrthogonalGradients, [3 - 0.08 * ROOT, 4 + 0.06 * ROOT]),
    "grokfast": (gm.Grokfast, [2.7, 3.7]),
    "nested": (
        lambda o: gm.NormProjection(gm.DecoupledDecay(gm.Grokfast(o), 0.5), 5),
        [w * 5 / math.hypot(2.55, 3.5) for w in (2.55, 3.5)],
    ),
}


class Case:
    def __init__(self, name, **options):
        self.wrap, answer = WRAPPERS[name]
        self.w, self.answer = nn.Parameter(torch.tensor([3.0, 4.0])), torch.tensor(answer)
        self.optimizer = self.wrap(torch.optim.SGD([self.w], lr=0.1, **options))

    def step(self):
        self.optimizer.zero_grad()
        self.w.sum().backward()
        self.optimizer.step()

    def check(self):
        assert_close(self.w.detach(), self.answer)


@pytest.fixture(params=WRAPPERS)
def name(request):
    return request.param


@pytest.fixture
def case(name):
    return Case(name)


def test_one_step(case):
    case.step()
    case.check()


@pytest.mark.parametrize("by_keyword", [True, False])
def test_closure_is_called_once_with_gradients_on(case, by_keyword):
    losses = []

    def closure():
        losses.append(case.w.sum())
        losses[-1].backward()
        return losses[-1]

    with torch.no_grad():
        loss = case.optimizer.step(closure=closure) if by_keyword else case.optimizer.step(closure)
    assert len(losses) == 1
    assert loss is losses[0]
    case.check()


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("overflows", [False, True])
def test_grad_scaler(name, fused, overflows):
    case, scaler = Case(name, fused=fused), torch.amp.GradScaler("cpu", init_scale=1024)
    scaler.scale(case.w.sum() * (math.inf if overflows else 1)).backward()
    if overflows:
        case.w.data *= 2  # off the sphere, so that a projection would show
        case.answer = torch.tensor([6.0, 8.0])
    scaler.step(case.optimizer)
    case.check()


def test_accumulated_micro_batches_count_as_one_step(case):
    for _ in range(4):
        (case.w.sum() / 4).backward()
    case.optimizer.step()
    case.check()


def test_scheduler_sets_the_live_rate_without_a_warning(name):
    scheduled, by_hand = Case(name), Case(name)
    scheduler = torch.optim.lr_scheduler.StepLR(scheduled.optimizer, 1, 0.5)
    for lr in (0.1, 0.05, 0.025):
        by_hand.optimizer.inner.param_groups[0]["lr"] = lr
        by_hand.step()
        scheduled.step()
        scheduler.step()
    assert torch.equal(scheduled.w, by_hand.w)


@pytest.mark.parametrize("name", ["decoupled", "l2"])
def test_scheduler_still_reaches_the_groups_after_a_reload(case):
    scheduler = torch.optim.lr_scheduler.StepLR(case.optimizer, 1, 0.5)
    case.optimizer.load_state_dict(case.optimizer.state_dict())
    for _ in range(2):
        case.w.grad = torch.zeros(2)
        case.optimizer.step()
        scheduler.step()
    assert_close(case.w.detach(), torch.tensor([2.77875, 3.705]))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda o: pickle.loads(pickle.dumps(o))])
def test_only_the_copy_moves(case, duplicate):
    torch.optim.lr_scheduler.StepLR(case.optimizer, 1)
    twin = duplicate(case.optimizer)
    w = twin.param_groups[0]["params"][0]
    w.grad = case.w.grad = torch.ones(2)
    twin.step()
    assert case.w.tolist() == [3, 4]
    assert_close(w.detach(), case.answer)


def test_hooks_fire_once_before_and_after_a_reload(case):
    calls, optimizer = [], case.optimizer
    optimizer.register_step_pre_hook(lambda *_: calls.append("pre"))
    optimizer.register_state_dict_pre_hook(lambda *_: calls.append("saving"))
    optimizer.register_state_dict_post_hook(lambda *_: calls.append("saved"))
    optimizer.register_load_state_dict_pre_hook(lambda *_: calls.append("loading"))
    optimizer.register_load_state_dict_post_hook(lambda *_: calls.append("loaded"))
    optimizer.load_state_dict(optimizer.state_dict())
    optimizer.register_step_post_hook(lambda *_: calls.append("post"))
    case.step()
    assert calls == ["saving", "saved", "loading", "loaded", "pre", "post"]


def test_a_fresh_adams_state_is_left_alone(case):
    optimizer = case.wrap(torch.optim.Adam([case.w]))
    assert not optimizer.state
    case.w.sum().backward()
    optimizer.step()
    assert set(optimizer.state[case.w]) == {"step", "exp_avg", "exp_avg_sq"}


def fit(model, optimizer, steps):
    inputs, labels = gm.modular_addition(11).train
    for _ in range(steps):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()


@pytest.mark.parametrize("weights_first", [True, False])
def test_resumes_bit_for_bit_from_a_standard_state_dict(case, weights_first):
    model, resumed, file = small_mlp(), small_mlp(seed=1), io.BytesIO()
    optimizer = case.wrap(torch.optim.Adam(model.parameters()))
    fit(model, optimizer, 5)
    torch.save([model.state_dict(), optimizer.state_dict()], file)
    fit(model, optimizer, 5)

    weights, state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    assert set(state) == {"state", "param_groups"}
    if weights_first:
        resumed.load_state_dict(weights)
    optimizer = case.wrap(torch.optim.Adam(resumed.parameters()))
    if not weights_first:
        resumed.load_state_dict(weights)
    optimizer.load_state_dict(state)
    fit(resumed, optimizer, 5)
    assert same_weights(model, resumed)


def test_loads_an_unwrapped_optimizers_state(case):
    case.optimizer.load_state_dict(torch.optim.SGD([case.w], lr=0.1).state_dict())
    case.step()
    case.check()


def test_an_added_group_acts_as_if_it_had_been_there(case):
    late, (w, early) = (
        nn.Parameter(torch.zeros(2)),
        (nn.Parameter(t) for t in (case.w.data.clone(), torch.zeros(2))),
    )
    case.optimizer.add_param_group({"params": [late]})
    reference = case.wrap(torch.optim.SGD([{"params": [w]}, {"params": [early]}], lr=0.1))
    for optimizer, weights in ((case.optimizer, (case.w, late)), (reference, (w, early))):
        for _ in range(2):
            optimizer.zero_grad()
            (sum(weights) * torch.tensor([1.0, 2.0])).sum().backward()
            optimizer.step()
    assert late.all()
    assert torch.equal(late, early)


def test_frozen_parameters_stay(case):
    frozen = nn.Parameter(torch.ones(3), requires_grad=False)
    case.optimizer = case.wrap(torch.optim.SGD([case.w, frozen], lr=0.1))
    case.step()
    case.check()
    assert frozen.tolist() == [1, 1, 1]


def test_a_missing_gradient_sits_the_step_out(case):
    case.optimizer.step()
    assert case.w.tolist() == [3, 4]


def test_parameters_are_not_cached(case):
    case.w = case.optimizer.param_groups[0]["params"][0] = nn.Parameter(case.w.detach().clone())
    case.step()
    case.check()


def test_lbfgs_and_other_things_are_refused(case):
    with pytest.raises(ValueError, match="LBFGS"):
        case.wrap(torch.optim.LBFGS([case.w]))
    with pytest.raises(TypeError, match="Pass a torch optimizer"):
        case.wrap([case.w])
