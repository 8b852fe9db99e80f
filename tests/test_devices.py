"""Other devices, precisions and systems give the CPU's results. Stand-ins play those not here."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import zoo
from helpers import plain_mlp, small_mlp
from stand_ins import Cuda, OnCuda, OnMps, moved
from torch import nn

import grokmetrics as gm
from grokmetrics import measures

TASK = gm.modular_addition(11)


def everything(model, task, table):
    def logits(model):
        return measures.pair_logits(model, task)

    def diagnosis(model):
        found = gm.diagnose(model, task)
        return [*found.power, *found.neurons.explained, *(found.kept or ())]

    basis = {"basis": task.basis}
    of_waves = {"algorithm": lambda m: measures.clock_or_pizza(m, table, task)[2:]}
    return (of_waves if task.basis.has_waves else {}) | {
        "embedding": gm.snapshot(table),
        "norms": gm.parameter_norms,
        "distance": measures.distance_from(model),
        "gini": lambda m: measures.gini(table(m), **basis),
        "rank": lambda m: measures.effective_rank(table(m)),
        "ablated": lambda m: gm.evaluate(gm.ablate(m, table, drop=[1]), *task.test),
        "silenced": lambda m: gm.evaluate(gm.ablate(m, gm.Activations("3"), drop=[1]), *task.test),
        "curve": lambda m: gm.ablation_curve(m, table, *task.test, draws=1),
        "restricted": lambda m: measures.restricted_loss(logits(m), [1], *task.test, **basis),
        "excluded": lambda m: measures.excluded_loss(logits(m), [1], *task.test, **basis),
        "of the task": lambda m: measures.excluded_loss(m, task, [1]),
        "sharpness": lambda m: measures.sharpness(m, *task.train),
        "alike": lambda m: measures.feature_similarity(table(m), table(m).abs()),
        "collapse": lambda m: measures.softmax_collapse(logits(m), dtype=torch.float64),
        "units": lambda m: measures.activation_sparsity(m, task.test.inputs),
        "logit": lambda m: measures.logit_similarity(m, task),
        "neurons": lambda m: measures.neuron_components(m, task, "3"),
        "answer": lambda m: measures.answer_shares(m, task),
        "probe": lambda m: measures.probe(m, task, "3"),
        "diagnosis": diagnosis,
        "complexity": lambda m: measures.local_complexity(m, task.test.inputs, table=table),
    }


TASKS = {
    "add": lambda: gm.modular_addition(11),
    "multiply": lambda: gm.modular_task("multiply", 11),
    "D5": lambda: gm.group_task("D5"),
}


def trained_and_measured(model, make_task, loss=None):
    task = make_task()
    table = gm.EmbeddingTable("0.weight", task.modulus, offset=0, basis=task.basis)
    optimizer = gm.NormProjection(torch.optim.SGD(model.parameters(), 0.1), 5)
    tracker = gm.Tracker(model, embedding=table, measures=everything(model, task, table), every=[2])
    tracker.watch(optimizer)
    options = {"steps": 2, "loss": loss, "tracker": tracker, "progress": False, "batch_size": 30}
    return gm.train(model, gm.OrthogonalGradients(optimizer), task, **options)


def assert_alike(ours, expected):
    assert ours.columns == expected.columns
    for name in expected.columns:
        np.testing.assert_allclose(ours[name], expected[name], atol=1e-4, err_msg=name)


def test_the_stand_ins_refuse_what_the_devices_do():
    with pytest.raises(TypeError, match="no float64"):
        moved(plain_mlp(small_mlp()), OnMps)(TASK.test.inputs).sum(dtype=torch.float64)
    generator = torch.Generator()
    with Cuda(is_default=True):
        for refused, message in (
            (lambda: torch.ones(2) == torch.ones(2, device="cpu"), "same device"),
            (lambda: torch.ones(2).numpy(), "numpy"),
            (lambda: torch.randperm(2, generator=generator), "generator"),
        ):
            with pytest.raises((RuntimeError, TypeError), match=message):
                refused()


@pytest.mark.parametrize("loss", ["cross_entropy", "cross_entropy64"])
def test_mps_gives_the_cpus_results(loss):
    ours = trained_and_measured(moved(plain_mlp(small_mlp()), OnMps), TASKS["add"], loss)
    assert_alike(ours, trained_and_measured(plain_mlp(small_mlp()), TASKS["add"], loss))


@pytest.mark.parametrize("is_default", [False, True])
@pytest.mark.parametrize("make_task", TASKS.values(), ids=TASKS)
def test_cuda_gives_the_cpus_results(make_task, is_default):
    model = moved(plain_mlp(small_mlp()), OnCuda)
    with Cuda(is_default):
        assert make_task().train.inputs.is_cuda == is_default
        ours = trained_and_measured(model, make_task)
    assert_alike(ours, trained_and_measured(plain_mlp(small_mlp()), make_task))


@pytest.mark.cuda
@pytest.mark.parametrize("make_task", TASKS.values(), ids=TASKS)
def test_a_real_gpu_gives_the_cpus_results(make_task):
    ours = trained_and_measured(plain_mlp(small_mlp()).cuda(), make_task)
    assert_alike(ours, trained_and_measured(plain_mlp(small_mlp()), make_task))


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["cuda", "autocast"])
@pytest.mark.parametrize("kind", ["waves", "bits"])
def test_a_network_that_generalizes_gets_the_same_diagnosis(kind, setting):
    def make_task():
        return (
            gm.sparse_parity(12, 2)
            if kind == "bits"
            else gm.modular_addition(23, train_fraction=0.8)
        )

    model = nn.Sequential(nn.Linear(12, 30), nn.ReLU(), nn.Linear(30, 1))
    model = model if kind == "bits" else plain_mlp(gm.EmbeddingMLP(23, embed_dim=32, hidden_dim=64))
    optimizer = gm.L2Penalty(torch.optim.Adam(model.parameters(), 0.01), 3e-4)
    gm.train(model, optimizer, make_task(), steps=600, progress=False)
    expected = gm.diagnose(model, make_task())
    model = moved(model, OnCuda) if setting == "cuda" else model
    with Cuda(is_default=True) if setting == "cuda" else torch.autocast("cpu"):
        found = gm.diagnose(model, make_task())
    assert sorted(found.key_components) == sorted(expected.key_components) != []
    assert found.kept + found.dropped == pytest.approx(expected.kept + expected.dropped, abs=0.03)


@pytest.mark.full_length
@pytest.mark.parametrize("kind", [OnCuda, OnMps])
def test_a_transformer_gets_the_same_diagnosis_on_a_device(kind):
    model, task = zoo.trained("fused and tied, divide", "grokked")
    expected = gm.diagnose(model, task)
    model = moved(model, kind)
    model.head.weight = model.embed.weight
    with Cuda(is_default=True) if kind is OnCuda else contextlib.nullcontext():
        found = gm.diagnose(model, task)
    assert found.sentences == expected.sentences


class InFloat32(nn.Sequential):
    def forward(self, inputs):
        with torch.autocast("cpu", enabled=False):
            return super().forward(inputs)


@pytest.mark.slow
@pytest.mark.parametrize("make_task", TASKS.values(), ids=TASKS)
def test_autocast_stays_out_of_our_own_arithmetic(make_task):
    with torch.autocast("cpu"):
        ours = trained_and_measured(InFloat32(*plain_mlp(small_mlp())), make_task)
    assert_alike(ours, trained_and_measured(plain_mlp(small_mlp()), make_task))


def test_training_inside_autocast_is_the_plain_loop_that_casts_each_pass():
    ours, plain = plain_mlp(small_mlp()), plain_mlp(small_mlp())
    with torch.autocast("cpu"):
        gm.train(ours, torch.optim.Adam(ours.parameters(), 0.01), TASK, steps=20, every=7)
    optimizer = torch.optim.Adam(plain.parameters(), 0.01)
    for _ in range(20):
        with torch.autocast("cpu"):
            loss = nn.functional.cross_entropy(plain(TASK.train.inputs), TASK.train.labels)
        optimizer.zero_grad(), loss.backward(), optimizer.step()
    torch.testing.assert_close(ours.state_dict(), plain.state_dict(), rtol=0, atol=0)


def test_a_table_that_autocast_has_cast_is_patched_all_the_same():
    inputs = nn.functional.one_hot(TASK.train.inputs, 11).flatten(1).float()
    model = nn.Sequential(nn.Linear(22, 64), nn.ReLU(), nn.Linear(64, 11))
    task = gm.Task((inputs, TASK.train.labels), (inputs, TASK.train.labels))
    gm.train(model, torch.optim.Adam(model.parameters(), 0.03), task, steps=100, progress=False)
    table = gm.EmbeddingTable("0.weight", 11, axis=1, offset=[0, 11])
    expected = measures.local_complexity(model, inputs, table=table, radius=0.5)
    with torch.autocast("cpu"):
        intact = model(inputs)
        with table.patched(model, torch.zeros_like):
            assert not model(inputs).std(0).any()
        assert torch.equal(model(inputs), intact)
        curve = gm.ablation_curve(model, table, *task.train)
        found = measures.local_complexity(model, inputs, table=table, radius=0.5)
    assert curve.drop[0] == 1 > 0.2 > curve.drop[-1]
    assert found == pytest.approx(expected, rel=0.05)


def graphed(make_optimizer, prepare=lambda model, optimizer: None):
    model = moved(plain_mlp(small_mlp()), OnCuda)
    with Cuda():
        prepare(model, optimizer := make_optimizer(list(model.parameters())))
        gm.train(model, optimizer, TASK, steps=5, cuda_graph=True, progress=False)


@pytest.mark.parametrize(
    ("make_optimizer", "message"),
    [
        (lambda p: pytest.importorskip("schedulefree").AdamWScheduleFree(p), "not capturable"),
        (torch.optim.LBFGS, "not capturable"),
        (torch.optim.Adagrad, "not capturable"),
        (lambda p: torch.optim.SGD(p, torch.tensor(0.1, device="cuda")), "fused=True"),
    ],
)
def test_a_graph_refuses_an_optimizer_that_decides_in_python(make_optimizer, message):
    with pytest.raises(ValueError, match=message):
        graphed(make_optimizer)


@pytest.mark.parametrize(
    "hook",
    [
        lambda model, _: model[2].register_forward_hook(print),
        lambda model, _: model[2].weight.register_hook(print),
        lambda _, optimizer: optimizer.register_step_post_hook(print),
    ],
)
def test_a_graph_refuses_hooks(hook):
    with pytest.raises(ValueError, match="has hooks"):
        graphed(torch.optim.SGD, hook)


def test_a_resumed_rate_stays_the_live_tensor_on_its_device(tmp_path):
    for steps in (2, 4):
        model = moved(plain_mlp(small_mlp()), OnCuda)
        with Cuda(), torch.serialization.safe_globals([OnCuda]):
            rate = torch.tensor(1.0, device="cuda")
            optimizer = torch.optim.SGD(model.parameters(), rate)
            options = {"checkpoint": tmp_path / "run.pt", "progress": False}
            scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
            gm.train(model, optimizer, TASK, steps=steps, scheduler=scheduler, **options)
        assert optimizer.param_groups[0]["lr"] is rate
        assert rate.item() == 0.5**steps


def test_the_generator_of_mps_is_saved_and_put_back(monkeypatch, tmp_path):
    device = torch.Generator()
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "get_rng_state", device.get_state)
    monkeypatch.setattr(torch.mps, "set_rng_state", device.set_state)
    draw = {"noise": lambda _: torch.rand((), generator=device)}

    def run(steps, **options):
        model, _ = small_mlp(), device.manual_seed(0)
        model.register_forward_hook(lambda *call: call[2] + torch.rand(11, generator=device))
        options |= {"tracker": gm.Tracker(model, every=2, measures=draw), "progress": False}
        return gm.train(model, torch.optim.SGD(model.parameters(), 1), TASK, steps=steps, **options)

    run(2, checkpoint=tmp_path / "run.pt")
    assert run(4, checkpoint=tmp_path / "run.pt") == run(4)


@pytest.mark.parametrize("refusals", [1, 4])
def test_a_refused_replace_does_not_end_training(monkeypatch, tmp_path, caplog, refusals):
    calls, replace = [], Path.replace

    def held_open(partial, target):
        calls.append(target)
        if 1 < len(calls) <= 1 + refusals:
            raise PermissionError(13, "in use by another process")
        return replace(partial, target)

    monkeypatch.setattr(Path, "replace", held_open)
    model, path = small_mlp(), tmp_path / "run.pt"
    optimizer = torch.optim.SGD(model.parameters())
    gm.train(model, optimizer, TASK, steps=4, checkpoint=path, checkpoint_every=2, progress=False)
    assert torch.load(path, weights_only=True)["step"] == 4
    assert ("Could not replace" in caplog.text) == (refusals == 4)
    assert os.listdir(tmp_path) == ["run.pt"]  # noqa: PTH208


@pytest.mark.slow
def test_the_next_save_removes_what_a_kill_left_and_nothing_else(tmp_path):
    code = "import os, sys, grokmetrics as gm; os.fsync = lambda _: os.kill(os.getpid(), 9); "
    code += "gm.History().save(sys.argv[1])"
    killed = subprocess.run([sys.executable, "-c", code, tmp_path / "a.csv"])
    assert killed.returncode == -signal.SIGKILL
    gm.History().save(tmp_path / "b.csv")
    assert len(list(tmp_path.glob(".*.partial"))) == 1
    gm.History().save(tmp_path / "a.csv")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "b.csv"]


@pytest.mark.parametrize(
    "view",
    [lambda w: w[1:45].view(11, 4), lambda w: w[:44].view(4, 11).T, lambda w: w.view(11, 5)[:, 1:]],
)
def test_a_view_has_the_power_of_its_copy(view):
    matrix = view(torch.randn(55))
    torch.testing.assert_close(gm.fourier_power(matrix), gm.fourier_power(matrix.numpy().copy()))
