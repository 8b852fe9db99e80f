"""The search, on a small network that is stuck, and on some that cannot be helped."""

import copy
import functools
import gc
import random

import pytest
import torch
from helpers import history_of, made_up_run, said, same_weights, small_mlp
from torch import nn

import grokmetrics as gm
from grokmetrics.branching._prescription import Prescription

TASK = gm.modular_addition(23, train_fraction=0.8)
QUIET = {"progress": False}


def stuck(task=TASK):
    torch.manual_seed(0)
    model = gm.EmbeddingMLP(23, embed_dim=32, hidden_dim=96)
    optimizer = torch.optim.Adam(model.parameters(), 2e-3, (0.9, 0.98), fused=True)
    gm.train(model, optimizer, task, steps=300, **QUIET)
    return model, optimizer


@functools.cache
def remedy():
    return gm.find_remedy(*stuck(), TASK, **QUIET)


def plain_loop(model, optimizer, steps, task=TASK):
    for _ in range(steps):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(task.train.inputs), task.train.labels).backward()
        optimizer.step()
    return gm.evaluate(model, *task.test).accuracy


def test_the_printed_lines_repeat_the_trial_in_a_plain_loop_where_carrying_on_does_nothing():
    found, (model, optimizer) = remedy(), stuck()
    assert found.code in str(found)
    exec(found.code, {"optimizer": optimizer})
    assert plain_loop(model, optimizer, found.step) >= 0.95
    assert same_weights(model, found.model)
    assert plain_loop(*stuck(), found.spent) < 0.1
    assert found.spent == sum(trial.history.last_step for trial in found.trials) <= 5000
    assert f"{found.spent:,} steps in all" in str(found)


@pytest.mark.slow
def test_its_change_is_one_that_branch_takes():
    found = remedy()
    model, optimizer = stuck()
    options = {"scheduler": torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9), "workers": 1}
    tried = gm.branch(model, optimizer, TASK, {"remedy": found.change}, steps=found.step, **options)
    assert [run.history["test_accuracy"][-1] >= 0.95 for run in tried] == [False, True]


@pytest.mark.slow
def test_the_half_that_reports_has_no_say_and_can_refuse_a_remedy():
    inputs, labels = TASK.test
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    reporting = order[len(labels) // 2 :]
    assert (
        remedy().score == gm.evaluate(remedy().model, inputs[reporting], labels[reporting]).accuracy
    )

    spoiled = labels.index_put((reporting,), (labels[reporting] + 1) % 23)
    found = gm.find_remedy(*stuck(), gm.Task(TASK.train, (inputs, spoiled)), **QUIET)
    assert found.trials == remedy().trials
    assert (found.step, found.change, found.model) == (None, None, None)
    assert str(found).startswith("No remedy is confirmed")


@pytest.mark.slow
@pytest.mark.parametrize("flaw", ["shuffled labels", "too little data"])
def test_it_claims_nothing_where_nothing_can_be_learned(flaw):
    task = gm.modular_addition(23, train_fraction=0.12)
    if flaw == "shuffled labels":
        task = gm.Task(*((x, y[torch.randperm(len(y))]) for x, y in (TASK.train, TASK.test)))
    found = gm.find_remedy(*stuck(task), task, budget=2000, **QUIET)
    assert (found.step, found.change, found.model, found.code) == (None, None, None, "")
    assert "more training data" in str(found)
    assert all(trial.name.split(";")[0] in str(found) for trial in found.trials)
    assert found.spent <= 2000


@pytest.mark.slow
def test_a_run_that_needs_no_change_is_told_so():
    model, optimizer = stuck()
    remedy().change(model, optimizer)
    while plain_loop(model, optimizer, 5) < 0.7:
        pass
    soon = gm.find_remedy(model, optimizer, TASK, **QUIET)
    assert (soon.change, soon.code, str(soon)[:19]) == (None, "", "No change is needed")
    plain_loop(model, optimizer, soon.step + 50)
    done = gm.find_remedy(model, optimizer, TASK, **QUIET)
    assert (done.step, done.spent, done.change) == (0, 0, None)


def test_no_change_is_advised_where_the_run_creeps_past_the_goal_by_itself():
    torch.manual_seed(0)
    task = gm.Task(*((x, x.sum(1, keepdim=True)) for x in torch.randn(800, 4).split(400)))
    model = nn.Linear(4, 1)
    nn.init.zeros_(model.weight), nn.init.zeros_(model.bias)
    criterion = gm.Criterion(0.75 * gm.evaluate(model, *task.test).loss, test="test_loss")
    optimizer = torch.optim.Adam(model.parameters(), 1.5e-3)
    found = gm.find_remedy(model, optimizer, task, criterion=criterion, **QUIET)
    assert [trial.name for trial in found.trials] == ["no change"]
    assert str(found).startswith("No change is needed")


def test_the_users_run_goes_on_as_if_nothing_had_happened():
    def run(is_searched):
        torch.manual_seed(0), random.seed(0)
        model = nn.Sequential(small_mlp(23), nn.BatchNorm1d(23), nn.Dropout(0.1))
        optimizer = torch.optim.AdamW(model.parameters())
        scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
        options = {"steps": 5, "scheduler": scheduler, **QUIET}
        gm.train(model, optimizer, TASK, **options)
        if is_searched:
            gm.find_remedy(model, optimizer, TASK, budget=50, scheduler=scheduler, **QUIET)
        return gm.train(model, optimizer, TASK, **options), random.random()

    assert run(True) == run(False)


class Watched(torch.optim.AdamW):
    """Calls `on_step`, which its copies share."""

    def step(self):
        type(self).on_step(self)
        super().step()


def watched(monkeypatch, on_step, budget=100, model=None):
    monkeypatch.setattr(Watched, "on_step", on_step, raising=False)
    model = model or small_mlp(23)
    return gm.find_remedy(model, Watched(model.parameters()), TASK, budget=budget, **QUIET)


def test_a_trial_that_raises_or_diverges_costs_no_other(monkeypatch):
    def on_step(optimizer):
        group = optimizer.param_groups[0]
        if (group["lr"], group["weight_decay"]) == (0.005, 1):
            raise RuntimeError("out of memory")
        if (group["lr"], group["weight_decay"]) == (0.01, 1.2):
            group["params"][0].data.fill_(torch.nan)

    found = watched(monkeypatch, on_step)
    errors = [trial.error for trial in found.trials]
    assert errors == ["", "raised RuntimeError: out of memory", "diverged", "", "", ""]
    assert "diverged" in str(found)

    def always(optimizer):
        raise RuntimeError("a fault of its own")

    with pytest.raises(RuntimeError, match="a fault of its own"):
        watched(monkeypatch, always)


def test_ctrl_c_returns_what_there_is(monkeypatch):
    calls = iter(range(100))

    def on_step(optimizer):
        if next(calls) == 9:
            raise KeyboardInterrupt

    with pytest.warns(UserWarning, match="Interrupted"):
        found = watched(monkeypatch, on_step)
    assert (len(found.trials), found.spent, found.step) == (3, 10, None)
    assert "interrupted" in str(found)
    assert "more training data" not in str(found)


@pytest.mark.slow
def test_memory_holds_only_the_trials_that_are_alive(monkeypatch):
    def on_step(optimizer):
        counts.append(sum(type(each) is Watched for each in gc.get_objects()))

    counts = []
    gc.collect()
    found = watched(monkeypatch, on_step, budget=12, model=stuck()[0])
    assert max(counts) - 2 == 4 < len(found.trials)  # besides the user's and the parent


@pytest.mark.parametrize(
    "make",
    [
        lambda weights: torch.optim.AdamW([{"params": weights[:1]}, {"params": weights[1:]}]),
        lambda weights: torch.optim.Adam(weights, weight_decay=1e-4),
        lambda weights: torch.optim.SGD(weights, 0.1, momentum=0.5),
        lambda weights: torch.optim.RMSprop(weights, 1e-3),
        lambda weights: gm.DecoupledDecay(torch.optim.Adam(weights), 0.1),
        lambda weights: gm.Grokfast(gm.L2Penalty(torch.optim.Adam(weights), 0)),
    ],
)
def test_every_optimizer_shrinks_its_weights_as_prescribed_and_is_adjusted_on_time(make):
    def steps(optimizer, count):
        weights = [each for group in optimizer.param_groups for each in group["params"]]
        for _ in range(count):
            for weight in weights:
                weight.grad = torch.zeros(1)
            optimizer.step()
        return weights[1].item()

    optimizer = make([torch.ones(1, requires_grad=True) for _ in range(2)])
    pasted, prescription = copy.deepcopy(optimizer), Prescription.of(optimizer, 5, 0.01)
    prescription(None, optimizer)
    assert steps(optimizer, 100) == pytest.approx(0.99**100, rel=0.03)
    prescription = prescription.adjusted(optimizer, 100, 0.5, 0.75)
    exec(prescription.code, {"optimizer": pasted})
    assert (reached := steps(pasted, 130)) == steps(optimizer, 30)

    second = Prescription.of(pasted, 5, 0.002)
    second.adjusted(copy.deepcopy(pasted), 999, 1, 1)(None, pasted)
    assert steps(pasted, 200) / reached == pytest.approx(0.998**200, rel=0.03)


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ((2e-3, 1e-3), (5e-3, 5e-3)),
        ((1e-4, 1e-3), (5e-4, 5e-3)),
        ((0, 1e-3), (0, 5e-3)),
        ((1e-4, 0), (5e-3, 0)),
    ],
)
def test_the_rate_is_that_of_the_group_with_most_weights_and_slower_ones_stay_so(own, expected):
    few, most = ({"params": [torch.ones(n, requires_grad=True)]} for n in (1, 9))
    optimizer = torch.optim.AdamW([few | {"lr": own[0]}, most | {"lr": own[1]}])
    Prescription.of(optimizer, 5, 0.005)(None, optimizer)
    assert tuple(group["lr"] for group in optimizer.param_groups) == expected


@pytest.mark.slow
def test_a_regression_is_judged_by_its_loss():
    inputs = torch.randn(120, 4)
    task = gm.Task(*((x, x.sum(1, keepdim=True) / 9) for x in inputs.split(60)))
    model = nn.Linear(4, 1)
    found = gm.find_remedy(model, torch.optim.Adam(model.parameters(), 1e-5), task, **QUIET)
    assert gm.evaluate(found.model, *task.test).loss < 0.05 * task.test.labels.var()
    assert "test loss is" in str(found)


def test_a_criterion_of_ones_own_is_kept_for_the_report():
    optimizer = torch.optim.AdamW((model := small_mlp(23)).parameters())
    criterion = gm.Criterion(0.5, test="test_loss", train="train_loss")
    found = gm.find_remedy(model, optimizer, TASK, budget=25, criterion=criterion, **QUIET)
    assert gm.Report(found)._data()["remedies"][0]["trials"][0]["column"] == "test_loss"


def test_mistakes_in_the_call_are_errors():
    optimizer = torch.optim.AdamW((model := small_mlp(23)).parameters())
    few = gm.Task(TASK.train, tuple(each[:39] for each in TASK.test))
    for arguments, options, message in [
        ((small_mlp(23), optimizer, TASK), {}, "another model's"),
        ((model, optimizer, few), {}, "39 unseen test examples"),
        ((model, optimizer, gm.Task(TASK.train, TASK.train)), {}, "Hold some out"),
        ((model, optimizer, TASK), {"criterion": gm.Criterion(sustain=3)}, "sustain=3"),
        ((model, optimizer, TASK), {"budget": 0}, "budget is 0"),
        ((model, optimizer, TASK), {"batch_size": 0}, "batch_size is 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            gm.find_remedy(*arguments, **QUIET, **options)
    with torch.inference_mode(), pytest.raises(RuntimeError, match="outside it"):
        gm.find_remedy(model, optimizer, TASK)


def test_the_advice_and_the_report_point_to_it_for_a_hopeless_or_slow_run_alone():
    dead, slow = made_up_run(), made_up_run(30_000, steps=12_000)
    for run in (dead, slow):
        assert "find_remedy" in gm.stopping_advice(run).reason
        assert "find_remedy" in said(run)
    assert not gm.stopping_advice(slow).stop
    for run in (made_up_run(3000), made_up_run(3000).until(2800), history_of([0], test_loss=1)):
        assert "find_remedy" not in said(run)
