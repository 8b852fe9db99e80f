"""Branches against the run itself, and against a plain loop."""

import copy
import os

import pytest
import torch
from helpers import same_weights, small_mlp
from torch import nn
from torch.optim import lr_scheduler

import grokmetrics as gm
from grokmetrics import changes

TASK = gm.modular_addition(11)
HALVED = {"halved": changes.rescale(0.5)}
HERE = {"workers": 1, "progress": False}
SCHEDULES = {
    "lambda": lambda optimizer: lr_scheduler.LambdaLR(optimizer, lambda step: 1 / (1 + step)),
    "cosine": lambda optimizer: lr_scheduler.CosineAnnealingLR(optimizer, 30, 1e-4),
    "one cycle": lambda optimizer: lr_scheduler.OneCycleLR(optimizer, 0.01, 30),
}


def parent(schedule=None, wrap=lambda optimizer: optimizer, steps=7):
    torch.manual_seed(0)
    layers = nn.Flatten(), nn.Dropout(0.2), nn.Linear(16, 11)
    model = nn.Sequential(nn.Embedding(11, 8), *layers)
    optimizer = wrap(torch.optim.AdamW(model.parameters(), 0.01))
    scheduler = schedule and SCHEDULES[schedule](optimizer)
    options = {"batch_size": 10, "scheduler": scheduler, "every": 1, "progress": False}
    history = gm.train(model, optimizer, TASK, steps=steps, **options)
    return model, optimizer, options, history


@pytest.mark.parametrize(
    ("schedule", "wrap", "workers", "done"),
    [
        (None, gm.Grokfast, 1, 7),
        pytest.param("lambda", gm.OrthogonalGradients, 2, 7, marks=pytest.mark.slow),
        ("cosine", lambda optimizer: optimizer, 1, 0),
        ("one cycle", lambda optimizer: optimizer, 1, 7),
    ],
)
def test_the_control_is_the_run_itself_which_is_left_untouched(schedule, wrap, workers, done):
    whole = parent(schedule, wrap, steps=20)[3]
    model, optimizer, options, _ = parent(schedule, wrap, steps=done)
    found = gm.branch(model, optimizer, TASK, HALVED, steps=20 - done, workers=workers, **options)
    itself = gm.train(model, optimizer, TASK, steps=20 - done, after=done, **options)
    assert [run.settings for run in found] == [{"change": "control"}, {"change": "halved"}]
    assert found[0].history == itself
    assert itself["train_loss"].tolist() == whole["train_loss"][done:].tolist()


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_changed_rate_scales_the_rest_of_the_schedule(schedule):
    def tripled(model, optimizer):
        optimizer.param_groups[0]["lr"] *= 3

    model, optimizer, options, _ = parent(schedule)
    found = gm.branch(model, optimizer, TASK, {"tripled": tripled}, steps=9, workers=1, **options)
    control, changed = (run.history["decay_per_step"] for run in found)
    assert changed == pytest.approx(3 * control)
    with pytest.warns(UserWarning, match="pass scheduler="):
        gm.branch(model, optimizer, TASK, {}, steps=1, **HERE)


@pytest.mark.slow
def test_what_torch_leaves_out_of_a_copy_is_carried_and_a_tracker_is_not():
    # Not an SGD, whose own step runs the hooks again in a process that has ever built one.
    class Counting(torch.optim.Optimizer):
        def __init__(self, parameters):
            super().__init__(parameters, {"lr": 1})
            self.calls = 0

        def step(self):
            self.calls += 1
            for weight in self.param_groups[0]["params"]:
                weight.data -= weight.grad / self.calls

    def halve_the_first(optimizer, *_):
        optimizer.param_groups[0]["params"][0].data /= 2

    optimizer = Counting((model := small_mlp()).parameters())
    optimizer.register_step_post_hook(halve_the_first)
    model.hidden.weight.register_hook(torch.sign)
    (tracker := gm.Tracker(model, every=1)).watch(optimizer)
    found = [gm.branch(model, optimizer, TASK, {}, steps=5, workers=n)[0].history for n in (1, 2)]
    assert tracker._updates.step == 0
    assert found[0] == found[1] == gm.train(model, optimizer, TASK, steps=5, progress=False)

    optimizer.register_step_post_hook(lambda *_: model.hidden.bias.data.zero_())
    with pytest.raises(ValueError, match="holds your own tensors"):
        gm.branch(model, optimizer, TASK, {}, steps=1, **HERE)


def test_the_control_is_a_plain_loop_whose_hook_clips_the_gradient():
    def clip(optimizer, *_):
        nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 0.01)

    optimizer = torch.optim.SGD((model := small_mlp()).parameters(), 1)
    optimizer.register_step_pre_hook(clip)
    (control,) = gm.branch(model, optimizer, TASK, {}, steps=9, **HERE)
    for _ in range(9):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(TASK.train.inputs), TASK.train.labels).backward()
        optimizer.step()
    assert control.history["train_loss"][-1] == gm.evaluate(model, *TASK.train).loss


def test_a_set_rate_stays_and_a_finished_schedule_holds_its_last():
    model, optimizer, options, history = parent("one cycle", steps=27)
    tried = {"set": changes.set_rate(0.5)}
    control, held = gm.branch(model, optimizer, TASK, tried, steps=9, workers=1, **options)
    assert held.history["decay_per_step"] == pytest.approx(0.5 * 0.01)
    rates = control.history["decay_per_step"]
    assert rates[0] == history["decay_per_step"][-1] > rates[3] == rates[-1]


def test_a_scheduler_by_epochs_is_refused_and_eval_mode_is_named():
    model, optimizer, *_ = parent()
    with pytest.warns(UserWarning, match="eval mode"):
        gm.branch(model.eval(), optimizer, TASK, {}, steps=1, **HERE)
    scheduler = lr_scheduler.StepLR(optimizer, 5)
    optimizer.step(), scheduler.step()
    with pytest.raises(ValueError, match="1 steps in 8 updates"):
        gm.branch(model, optimizer, TASK, {}, steps=1, scheduler=scheduler, **HERE)


def test_each_supplied_change_does_what_a_plain_loop_would():
    def by_hand(edit):
        twin, adamw = copy.deepcopy((model, optimizer))
        with torch.no_grad():
            adamw = edit(twin, adamw, adamw.param_groups[0]) or adamw
        for _ in range(5):
            adamw.zero_grad()
            nn.functional.cross_entropy(twin(TASK.train.inputs), TASK.train.labels).backward()
            adamw.step()
        return gm.evaluate(twin, *TASK.train).loss

    def freeze(model, optimizer, group):
        model.embed.weight.requires_grad = False

    def rescale(model, optimizer, group):
        model.hidden.weight *= 3
        model.hidden.bias *= 3

    pairs = [
        (changes.set_rate(0.1), lambda m, o, group: group.update(lr=0.1)),
        (changes.set_decay(9), lambda m, o, group: group.update(weight_decay=9)),
        (changes.rescale(3, "hidden", "hidden.bias"), rescale),
        (changes.freeze("embed"), freeze),
        (changes.wrap(gm.NormProjection, 5), lambda m, o, group: gm.NormProjection(o, 5)),
    ]
    optimizer = torch.optim.AdamW((model := small_mlp()).parameters(), 0.02)
    gm.train(model, optimizer, TASK, steps=3, progress=False)
    tried = {str(index): change for index, (change, _) in enumerate(pairs)}
    found = gm.branch(model, optimizer, TASK, tried, steps=5, **HERE)
    losses = [run.history["train_loss"][-1] for run in found]
    assert losses[1:] == pytest.approx([by_hand(edit) for _, edit in pairs], rel=1e-5)
    assert len(set(losses)) == len(losses)


def test_the_decay_is_set_where_a_wrapper_keeps_it():
    optimizer = gm.L2Penalty(torch.optim.Adam((model := small_mlp()).parameters()), 1e-4)
    changes.together(changes.wrap(gm.Grokfast), changes.set_decay(0.5))(model, optimizer)
    assert [optimizer.param_groups[0][key] for key in ("l2_penalty", "weight_decay")] == [0.5, 0]


def test_a_branch_that_raises_or_diverges_costs_no_other():
    tried = {"misnamed": changes.freeze("embedd"), "wild": changes.set_rate(1e30), **HALVED}
    optimizer = torch.optim.SGD((model := small_mlp()).parameters(), 0.1)
    with pytest.warns(UserWarning, match="not finite|1 of 4 runs failed"):
        found = gm.branch(model, optimizer, TASK, tried, steps=5, **HERE)
    assert [run.history.ending.reason for run in found] == [
        "budget spent",
        "diverged",
        "budget spent",
    ]
    assert "nearest: 'embed'" in found.failures[0].error


def test_mistakes_in_the_call_are_errors():
    optimizer = torch.optim.AdamW((model := small_mlp()).parameters(), weight_decay=1)
    before, other = copy.deepcopy(model), torch.optim.AdamW(small_mlp().parameters())
    for arguments, options, message in [
        ((optimizer, TASK, {"idle": lambda model, optimizer: None}), {}, "'idle'. edits nothing"),
        ((optimizer, TASK, {"same": changes.set_decay(1.0)}), {}, "edits nothing"),
        ((other, TASK, HALVED), {}, "another model's"),
        ((optimizer, TASK, {"control": changes.rescale(2)}), {}, "Rename"),
        ((optimizer, TASK, [changes.rescale(2)]), {}, "Pass {name"),
        ((optimizer, TASK, HALVED), {"batch_size": 0}, "batch_size is 0"),
        ((optimizer, TASK, HALVED), {"tracker": gm.Tracker(model)}, "lambda model"),
        ((optimizer, TASK, HALVED), {"scheduler": lr_scheduler.StepLR(other, 5)}, "another opt"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            gm.branch(model, *arguments, steps=1, **HERE, **options)
    with pytest.warns(UserWarning, match="not the model's"):
        gm.branch(model, optimizer, TASK, {"theirs": lambda m, o: optimizer}, steps=1, **HERE)
    assert same_weights(model, before)


@pytest.mark.slow
def test_branches_run_in_other_processes_and_work_with_the_plots_and_the_report(tmp_path):
    def tracker(model):
        return gm.Tracker(model, measures={"process": lambda _: os.getpid()}, every=2)

    optimizer = torch.optim.AdamW((model := small_mlp()).parameters())
    found = gm.branch(model, optimizer, TASK, HALVED, steps=4, tracker=tracker, progress=False)
    assert os.getpid() not in {run.history["process"][0] for run in found}
    assert list(gm.Report(found).findings) == ["change=control", "change=halved"]
    assert len(gm.plot.compare(found, "weight_norm").get_legend().texts) == 2
    assert gm.plot.time_to_grok(found, "change").get_xlabel() == "change"


@pytest.mark.full_length
def test_a_sweep_trains_each_parent_once_and_stores_its_branches(tmp_path):
    log, flag = tmp_path / "parents", tmp_path / "mended"

    def fragile(model, optimizer):
        flag.read_text()
        optimizer.param_groups[0]["lr"] = 0.5

    def run(seed):
        with log.open("a") as file:
            file.write(str(seed))
        torch.manual_seed(seed)
        optimizer = torch.optim.SGD((model := gm.EmbeddingMLP(11)).parameters(), 0.1)
        return gm.branch(model, optimizer, gm.modular_addition(11), {"fragile": fragile}, steps=2)

    def swept():
        options = {"directory": tmp_path / "sweep", "version": "1", **HERE}
        return gm.sweep(run, gm.grid(seed=[0, 1]), **options)

    with pytest.warns(UserWarning, match="2 of 4 runs failed"):
        assert swept().failures[1].settings == {"seed": 1, "change": "fragile"}
    assert len(gm.SweepResults.load(tmp_path / "sweep")) == 2
    flag.touch()
    found, again = swept(), swept()
    assert log.read_text() == "0101"
    assert [run.settings for run in found] == gm.grid(seed=[0, 1], change=["control", "fragile"])
    assert list(found) == list(again) == list(gm.SweepResults.load(tmp_path / "sweep"))
