import itertools
import random
import signal
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import plain_mlp, same_weights, small_mlp
from torch import nn

import grokmetrics as gm

TASK = gm.modular_addition(11)


def train(model, optimizer=None, data=TASK, **options):
    optimizer = optimizer or torch.optim.AdamW(model.parameters())
    return gm.train(model, optimizer, data, **{"progress": False, **options})


@pytest.mark.parametrize(
    ("loss", "by_hand"),
    [
        ("cross_entropy", F.cross_entropy),
        ("cross_entropy64", lambda z, y: F.cross_entropy(z.double(), y)),
        ("mse", lambda z, y: (z - F.one_hot(y, 11)).square().mean()),
        (F.multi_margin_loss, F.multi_margin_loss),
    ],
)
def test_matches_a_plain_loop(loss, by_hand):
    model = small_mlp()
    plain = plain_mlp(model)
    optimizers = [torch.optim.SGD(m.parameters(), lr=0.5, momentum=0.5) for m in (model, plain)]
    schedulers = [torch.optim.lr_scheduler.StepLR(o, 3, 0.5) for o in optimizers]
    history = train(model, optimizers[0], steps=10, every=4, loss=loss, scheduler=schedulers[0])
    for _ in range(10):
        optimizers[1].zero_grad()
        by_hand(plain(TASK.train.inputs), TASK.train.labels).backward()
        optimizers[1].step(), schedulers[1].step()
    torch.testing.assert_close(list(model.parameters()), list(plain.parameters()))
    assert history.steps.tolist() == [0, 4, 8, 10]
    assert history["test_loss"][-1] == pytest.approx(
        by_hand(plain(TASK.test.inputs), TASK.test.labels).item()
    )
    assert history.columns == [
        "train_loss",
        "train_accuracy",
        "test_loss",
        "test_accuracy",
        "test_margin_score",
        "test_logit_score",
        "weight_norm",
        "wave_share",
    ]


@pytest.mark.parametrize(
    ("logits", "is_dropped"),
    [([0, -5, -95], True), ([0, -90, -95], False), ([0, -5, -60], False)],
)
def test_a_gradient_near_underflow_is_dropped_only_beside_a_far_larger_one(logits, is_dropped):
    model, examples = nn.Linear(1, 4), (torch.zeros(2, 1), torch.tensor([0, 0]))
    model.bias.data = torch.tensor([*logits, -200.0])  # so that the logits always spread widely
    (exact,) = torch.autograd.grad(F.cross_entropy(model(examples[0]), examples[1]), model.bias)
    assert exact[2] != 0
    train(model, torch.optim.SGD(model.parameters(), 0), gm.Task(examples, examples), steps=1)
    assert model.bias.grad.tolist() == [
        *exact[:2].tolist(),
        0 if is_dropped else exact[2].item(),
        0,
    ]


def test_any_model_optimizer_and_data():
    inputs = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
    labels = (inputs[:, 0] > 0).astype(np.int32)
    model, data = nn.Linear(3, 2), gm.Task((inputs[:40], labels[:40]), (inputs[40:], labels[40:]))
    history = train(model, torch.optim.LBFGS(model.parameters(), max_iter=3), data, steps=3)
    assert history["train_accuracy"][-1] == 1
    assert "wave_share" not in history


def test_the_wave_share_follows_the_tasks_basis():
    model = small_mlp(13)
    history = train(model, data=gm.modular_task("multiply", 13), steps=0)
    assert history["wave_share"] == gm.wave_share(
        model.embed.weight[[pow(2, k, 13) for k in range(12)]]
    )


def test_each_epoch_covers_every_example_in_a_seeded_order():
    def batches(seed):
        model, seen = small_mlp(), []
        model.register_forward_pre_hook(
            lambda m, args: seen.append(args[0]) if m.training else None
        )
        train(model, steps=6, batch_size=20, seed=seed)
        return torch.cat(seen[:3]).tolist(), torch.cat(seen[3:]).tolist()

    first, second = batches(0)
    assert sorted(first) == sorted(second) == sorted(TASK.train.inputs.tolist())
    assert first != second
    assert batches(0)[0] == first != batches(1)[0]


def resumable(
    folder, steps=40, die_at=None, lr=0.01, strength=0.5, gamma=0.9, data=TASK, **options
):
    torch.manual_seed(0)
    model = nn.Sequential(small_mlp(), nn.Dropout(0.2), nn.BatchNorm1d(11))
    optimizer = gm.Grokfast(
        gm.DecoupledDecay(torch.optim.Adam(model.parameters(), np.float64(lr)), strength)
    )
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 4, gamma)
    calls = itertools.count(1)
    optimizer.register_step_pre_hook(
        lambda *_: signal.raise_signal(signal.SIGKILL) if next(calls) == die_at else None
    )
    tracker = gm.Tracker(model, every=5, path=Path(folder, "log.csv"))
    tracker.watch(optimizer)
    options = {
        "batch_size": 20,
        "checkpoint": Path(folder, "run.pt"),
        "checkpoint_every": 10,
        **options,
    }
    return model, train(
        model, optimizer, data, steps=steps, scheduler=scheduler, tracker=tracker, **options
    )


@pytest.mark.full_length
@pytest.mark.parametrize("die_at", [7, 27])
def test_a_killed_run_resumes_bit_for_bit(tmp_path, die_at):
    here = Path(__file__).parent
    code = f"import sys; sys.path += {[str(here), str(here.parent)]}; import test_train; "
    code += f"test_train.resumable(sys.argv[1], die_at={die_at})"
    assert (
        subprocess.run([sys.executable, "-c", code, tmp_path / "killed"]).returncode
        == -signal.SIGKILL
    )
    assert gm.History.load(tmp_path / "killed/log.csv").steps[-1] == die_at - 2
    model, history = resumable(tmp_path / "killed")
    whole, expected = resumable(tmp_path / "whole")
    assert same_weights(model, whole)
    assert history == expected == gm.History.load(tmp_path / "killed/log.csv")


def test_a_finished_run_reloads_or_goes_on(tmp_path):
    first, history = resumable(tmp_path, steps=20)
    again, same = resumable(tmp_path, steps=20)
    assert same_weights(first, again)
    assert history == same
    assert same_weights(resumable(tmp_path)[0], resumable(tmp_path / "whole")[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lr": 0.02}, "lr of group 0 was 0.01 and is 0.02"),
        ({"strength": 1}, "strength was 0.5"),
        ({"gamma": 0.5}, "gamma was 0.9"),
        ({"batch_size": 10}, "batch_size was 20"),
        ({"loss": "mse"}, "loss was"),
        ({"data": gm.modular_addition(11, seed=1)}, "data was"),
        ({"data": gm.Task(TASK.train, TASK.train)}, "data was"),
        ({"steps": 5}, "past steps=5"),
    ],
)
def test_resuming_with_other_settings_is_refused(tmp_path, change, message):
    resumable(tmp_path, steps=10)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(ValueError, match=message):
        resumable(tmp_path, **change)
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_a_loss_object_resumes_but_another_loss_or_a_finished_seed_is_refused(tmp_path):
    def run(steps, seed=0, smoothing=0.1):
        loss = nn.CrossEntropyLoss(label_smoothing=smoothing)
        return train(small_mlp(seed=seed), steps=steps, loss=loss, checkpoint=tmp_path / "run.pt")

    run(2)
    assert run(4).steps.tolist() == [0, 2, 4]
    with pytest.raises(ValueError, match="loss was"):
        run(6, smoothing=0.5)
    with pytest.raises(ValueError, match="other weights"):
        run(4, seed=1)


def test_a_callers_tracker_only_adds_to_the_standard_columns():
    model = small_mlp()
    tracker = gm.Tracker(model, measures={"test": lambda m: gm.evaluate(m, *TASK.unmirrored_test)})
    history = train(model, steps=1, tracker=tracker)
    assert set(history.columns) == {*train(small_mlp(), steps=1).columns, "test_margin"}
    assert history["test_loss"][-1] == gm.evaluate(model, *TASK.unmirrored_test).loss


def test_someone_elses_file_is_not_taken_for_a_checkpoint(tmp_path):
    torch.save(small_mlp().state_dict(), tmp_path / "run.pt")
    with pytest.raises(ValueError, match="did not write it"):
        resumable(tmp_path)


def test_ctrl_c_loses_no_row():
    model, calls = small_mlp(), itertools.count(1)
    optimizer = torch.optim.Adam(model.parameters())
    optimizer.register_step_pre_hook(
        lambda *_: signal.raise_signal(signal.SIGINT) if next(calls) == 12 else None
    )
    with pytest.warns(UserWarning, match="Interrupted"):
        assert train(model, optimizer, steps=99, every=5).steps.tolist() == [0, 5, 10]


def test_a_non_finite_loss_ends_the_run_with_its_rows(tmp_path):
    model = small_mlp()
    with pytest.warns(UserWarning, match="not finite at step"):
        history = train(model, torch.optim.SGD(model.parameters(), 1e12), steps=99, every=1)
    assert np.isfinite(history["train_loss"]).tolist() == [True] * (len(history) - 1) + [False]


def test_stopping_is_off_by_default_and_says_why(caplog):
    model = small_mlp()
    frozen = torch.optim.SGD(model.parameters(), lr=0)
    assert train(model, frozen, steps=100, every=2).steps[-1] == 100
    assert train(model, frozen, steps=100, every=2, stop_early=True).steps[-1] <= 10
    assert "hopeless" in caplog.text


def test_the_bar_shows_accuracies(capsys):
    history = train(small_mlp(), steps=3, progress=True)
    assert f"test {history['test_accuracy'][-1]:.3f}" in capsys.readouterr().err


def test_the_bar_shows_the_forecast_once_there_is_one(capsys):
    model, task = gm.EmbeddingMLP(31), gm.modular_addition(31, train_fraction=0.6)
    optimizer = gm.L2Penalty(torch.optim.Adam(model.parameters(), 3e-3), 1e-4)
    history = train(model, optimizer, task, steps=300, every=10, progress=True)
    assert f"if it groks: near {gm.forecast(history).step:,} (" in capsys.readouterr().err


def test_bad_input():
    model, used = small_mlp(), gm.Tracker(small_mlp())
    train(used.model, steps=1, tracker=used)
    for arguments, options, message in [
        ((model,), {"steps": -1}, "steps is -1"),
        ((model,), {"loss": "hinge"}, "'mse'"),
        ((model,), {"batch_size": 0}, "batch_size is 0"),
        ((model,), {"cuda_graph": True}, "Move it to a GPU"),
        ((model,), {"tracker": used}, "another model"),
        ((model,), {"tracker": gm.Tracker(model), "every": 5}, "its own schedule"),
        ((used.model,), {"tracker": used}, "another run's rows"),
        ((model, torch.optim.SGD(small_mlp().parameters())), {}, "none of the model's"),
        ((model, None, gm.modular_addition(13)), {}, "modulus is 11"),
    ]:
        with pytest.raises(ValueError, match=message):
            train(*arguments, **{"steps": 1, **options})


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("network", [gm.EmbeddingMLP, gm.OneLayerTransformer])
def test_stacked_seeds_match_separate_runs(network):
    def models():
        torch.manual_seed(0)
        return [network(13, embed_dim=8, hidden_dim=16).double() for _ in range(3)]

    def optimizer(parameters):
        return gm.DecoupledDecay(torch.optim.Adam(parameters, lr=0.01), 1)

    tasks, stacked = [gm.modular_task("multiply", 13, seed=seed) for seed in range(3)], models()
    histories = gm.train_stacked(stacked, optimizer, tasks, steps=10, every=5, progress=False)
    for model, task, ours, history in zip(models(), tasks, stacked, histories, strict=True):
        alone = train(model, optimizer(model.parameters()), task, steps=10, every=5)
        torch.testing.assert_close(ours.state_dict(), model.state_dict())
        assert list(history) == [pytest.approx(row) for row in alone]
    with pytest.raises(ValueError, match="would mix the models"):
        gm.train_stacked(stacked, lambda p: gm.NormProjection(optimizer(p), 1), tasks, steps=1)


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["stop_early", "Ctrl-C", "fewer steps"])
def test_an_unfinished_seed_is_not_handed_to_another(tmp_path, ending):
    def run(seed, steps=100, **options):
        model, calls = small_mlp(seed=seed), itertools.count(1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0)
        if options.pop("interrupt", False):
            optimizer.register_step_pre_hook(
                lambda *_: signal.raise_signal(signal.SIGINT) if next(calls) == 12 else None
            )
        path = {"checkpoint": tmp_path / "run.pt", "checkpoint_every": 10}
        return train(model, optimizer, steps=steps, every=2, **path, **options)

    if ending == "Ctrl-C":
        with pytest.warns(UserWarning, match="Interrupted"):
            run(0, interrupt=True)
    elif ending == "stop_early":
        assert run(0, stop_early=True) == run(0, stop_early=True)
    else:
        run(0, steps=10)
    with pytest.raises(ValueError, match=r"other weights.*ignore=\['initial weights'\]"):
        run(1)
    unseeded = run(1, ignore=["initial weights", "random state"])
    assert unseeded["weight_norm"] == pytest.approx(gm.weight_norm(small_mlp(seed=0)))
    with pytest.raises(ValueError, match="stop_early ends it"):
        run(0, stop_early=True)


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_the_same_objects_go_on_as_in_a_notebook(tmp_path, is_interrupted):
    def parts():
        model = nn.Sequential(small_mlp(), nn.Dropout())
        optimizer = torch.optim.Adam(model.parameters())
        return model, optimizer, torch.optim.lr_scheduler.StepLR(optimizer, 3)

    def interrupt(row):
        if row["step"] == 15 and is_interrupted:
            raise KeyboardInterrupt

    model, optimizer, scheduler = parts()
    options = {"scheduler": scheduler, "checkpoint": tmp_path / "run.pt", "checkpoint_every": 10}
    with pytest.warns(UserWarning, match="Interrupted") if is_interrupted else nullcontext():
        train(
            model,
            optimizer,
            steps=20,
            tracker=gm.Tracker(model, every=5, loggers=[interrupt]),
            **options,
        )
    torch.rand(3)
    history = train(model, optimizer, steps=30, every=5, **options)
    whole, optimizer, scheduler = parts()
    assert history == train(whole, optimizer, steps=30, every=5, scheduler=scheduler)
    assert same_weights(model, whole)


def test_a_measure_named_like_a_score_takes_only_the_columns_that_it_fills():
    model = small_mlp()
    tracker = gm.Tracker(model, measures={"test": lambda _: {"accuracy": 0.5}})
    history = train(model, steps=1, tracker=tracker)
    assert history["test_accuracy"].tolist() == [0.5, 0.5]
    assert np.isfinite(history["test_loss"]).all()


class Noisy(nn.Module):
    def __init__(self):
        super().__init__()
        self.net, self.calls, self.generator = small_mlp(), 0, torch.Generator().manual_seed(1)

    def forward(self, inputs):
        if not self.training:
            return self.net(inputs)
        self.calls += 1
        return self.net(inputs) + torch.rand(11, generator=self.generator) * self.calls


def test_a_models_own_counter_and_generator_resume_and_autocast_counts(tmp_path):
    train(Noisy(), steps=2, every=2, checkpoint=tmp_path / "run.pt")
    with torch.autocast("cpu"), pytest.raises(ValueError, match="autocast"):
        train(Noisy(), steps=4, every=2, checkpoint=tmp_path / "run.pt")
    resumed = train(Noisy(), steps=4, every=2, checkpoint=tmp_path / "run.pt")
    assert resumed == train(Noisy(), steps=4, every=2)


@pytest.mark.parametrize("operation", ["multiply", "divide"])
def test_a_trackers_table_in_another_basis_than_the_tasks_is_refused(operation):
    model, task = small_mlp(13), gm.modular_task(operation, 13)
    plain, own = (gm.EmbeddingTable("embed.weight", 13, basis=each) for each in ("plain", "log"))
    with pytest.raises(ValueError, match="basis=task.basis"):
        train(model, data=task, steps=0, tracker=gm.Tracker(model, embedding=plain))
    history = train(model, data=task, steps=0, tracker=gm.Tracker(model, embedding=own))
    assert history == train(model, data=task, steps=0)
    # The waves of 2a + 3b are those of addition, under other numbers.
    task = gm.modular_task(lambda a, b: 2 * a + 3 * b, 13)
    history = train(model, data=task, steps=0, tracker=gm.Tracker(model, embedding=plain))
    assert history["wave_share"] == gm.wave_share(model.embed.weight)


class Stateful(nn.Module):
    """Keeps something outside its state dict, which each training step draws on and changes."""

    def __init__(self, kind):
        super().__init__()
        self.net, self.token = small_mlp(), "hf_secret"
        make, self.advance = STATES[kind]
        self.state = make()

    def forward(self, inputs):
        if not self.training:
            return self.net(inputs)
        self.state, scale = self.advance(self.state)
        return self.net(inputs) * scale


STATES = {
    "a Generator": (lambda: np.random.default_rng(0), lambda g: (g, g.random())),
    "a RandomState": (lambda: np.random.RandomState(0), lambda g: (g, g.rand())),
    "a Random": (lambda: random.Random(0), lambda g: (g, g.random())),
    "a tensor": (lambda: torch.ones(11), lambda t: (t * 0.9, t)),
    "a tensor that starts as None": (
        lambda: None,
        lambda t: [torch.ones(1) if t is None else t / 2] * 2,
    ),
    "an array": (lambda: np.ones(2, np.float32), lambda a: (a * 0.9, float(a[0]))),
    "a flag": (lambda: False, lambda flag: (not flag, 1 + flag)),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", STATES)
def test_what_a_model_keeps_outside_its_state_dict_resumes_bit_for_bit(tmp_path, kind):
    train(Stateful(kind), steps=3, every=3, checkpoint=tmp_path / "run.pt")
    assert b"hf_secret" not in (tmp_path / "run.pt").read_bytes()
    assert torch.load(tmp_path / "run.pt", weights_only=True)["step"] == 3
    resumed = train(Stateful(kind), steps=6, every=3, checkpoint=tmp_path / "run.pt")
    assert resumed == train(Stateful(kind), steps=6, every=3)


@pytest.mark.parametrize("text", ["hf_secret", ["hf_secret"], {"token": "hf_secret"}])
def test_text_on_a_model_counts_and_is_never_shown(tmp_path, text):
    model, other = small_mlp(), small_mlp()
    model.token, other.token = text, "hf_another"
    train(model, steps=1, checkpoint=tmp_path / "run.pt")
    with pytest.raises(ValueError, match="the model's token was") as caught:
        train(other, steps=2, checkpoint=tmp_path / "run.pt")
    assert b"hf_" not in (tmp_path / "run.pt").read_bytes() + str(caught.value).encode()


def test_ignore_takes_whole_names_and_says_which_value_holds(tmp_path, caplog):
    def run(steps, lr=0.1, log=1, log_scale=1, **options):
        model = small_mlp()
        model.LOG, model.LOG_SCALE = log, log_scale
        optimizer = torch.optim.SGD(model.parameters(), lr)
        train(model, optimizer, steps=steps, checkpoint=tmp_path / "run.pt", **options)
        return optimizer.param_groups[0]["lr"]

    run(1)
    with pytest.raises(ValueError, match="LOG_SCALE was 1 and is 2"):
        run(2, log=2, log_scale=2, ignore=["the model's LOG"])
    assert run(2, lr=0.5, batch_size=9, ignore=["lr of group 0", "batch_size"]) == 0.1
    assert "lr of group 0 was 0.1 and is 0.5. The checkpoint's holds" in caplog.text
    assert "batch_size was None and is 9. The new one holds" in caplog.text


def test_the_decay_of_a_step_is_logged_where_it_is_a_share_of_the_weights():
    def logged(make):
        model = gm.EmbeddingMLP(7, embed_dim=4, hidden_dim=4)
        table, *others = model.parameters()
        groups = [{"params": [table], "weight_decay": 0}, {"params": others}]
        optimizer = make(groups, lr=0.1, weight_decay=0.5)
        halving = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
        return train(model, optimizer, gm.modular_addition(7), steps=2, every=1, scheduler=halving)

    assert logged(torch.optim.AdamW)["decay_per_step"] == pytest.approx([0.05, 0.025, 0.0125])
    assert "decay_per_step" not in logged(torch.optim.Adam)  # whose decay is a penalty
