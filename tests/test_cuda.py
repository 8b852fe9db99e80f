import copy

import pytest
import torch
import zoo
from helpers import same_weights
from torch.testing import assert_close

import grokmetrics as gm
from grokmetrics import measures

pytestmark = [pytest.mark.cuda, pytest.mark.filterwarnings("ignore::UserWarning")]

TASK, TABLE = gm.modular_addition(23), gm.EmbeddingTable("embed.weight", 23, offset=0)
WRAPPERS = {
    "decoupled": lambda o: gm.DecoupledDecay(o, 1),
    "l2": lambda o: gm.L2Penalty(o, 0.01),
    "projection": lambda o: gm.NormProjection(o, 20),
    "orthogonal": gm.OrthogonalGradients,
    "grokfast": gm.Grokfast,
}
MEASURES = {
    "norm": gm.weight_norm,
    "norms": gm.parameter_norms,
    "distance": lambda m: measures.distance_from(network(type(m), "cpu", seed=1))(m),
    "power": lambda m: gm.fourier_power(TABLE(m)),
    "share": lambda m: gm.wave_share(TABLE(m).half()),
    "top": lambda m: gm.top_frequencies(TABLE(m), 3),
    "gini": lambda m: measures.gini(TABLE(m)),
    "snapshot": gm.snapshot(TABLE),
    "evaluate": lambda m: gm.evaluate(m, *TASK.test),
    "ablate": lambda m: gm.evaluate(gm.ablate(m, TABLE, drop=[1]), *TASK.test),
    "curve": lambda m: gm.ablation_curve(m, TABLE, *TASK.test),
    "restricted": lambda m: measures.restricted_loss(measures.pair_logits(m, 23), [2], *TASK.test),
    "excluded": lambda m: measures.excluded_loss(measures.pair_logits(m, 23), [2], *TASK.train),
    "algorithm": lambda m: measures.clock_or_pizza(m, TABLE)[2:],
    "rank": lambda m: measures.effective_rank(TABLE(m)),
    "sparsity": lambda m: measures.activation_sparsity(m, TASK.test.inputs),
    "complexity": lambda m: measures.local_complexity(m, TASK.test.inputs, table=TABLE),
    "collapse": lambda m: measures.softmax_collapse(1000 * measures.pair_logits(m, 23)),
}


def network(kind, device="cuda", seed=0):
    torch.manual_seed(seed)
    return kind(23, embed_dim=16, hidden_dim=32).to(device)


def adam(model, lr=1e-3):
    return torch.optim.Adam(model.parameters(), lr, fused=True, capturable=True)


@pytest.fixture(params=[gm.EmbeddingMLP, gm.OneLayerTransformer])
def kind(request):
    return request.param


def test_every_measure_matches_the_cpu(kind):
    rows = []
    for device in ("cpu", "cuda"):
        tracker = gm.Tracker(network(kind, device), embedding=TABLE, measures=MEASURES)
        tracker.record(0)
        rows.append(tracker.history.row(0))
    assert_close(*rows, rtol=5e-3, atol=5e-3)


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_training_matches_the_cpu(kind, wrap):
    models = [network(kind, device) for device in ("cpu", "cuda")]
    for model in models:
        optimizer = wrap(torch.optim.SGD(model.parameters(), lr=0.05))
        gm.train(model, optimizer, TASK, steps=10, batch_size=64, progress=False)
    assert_close(*(model.cpu().state_dict() for model in models), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_a_graph_replays_the_same_run(kind, wrap):
    models, histories = [network(kind), network(kind)], []
    for model, cuda_graph in zip(models, (False, True), strict=True):
        optimizer = wrap(adam(model, torch.tensor(1e-3, device="cuda")))
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 5, 0.5)
        options = {"scheduler": scheduler, "cuda_graph": cuda_graph, "progress": False}
        histories.append(gm.train(model, optimizer, TASK, steps=20, every=7, **options))
    assert same_weights(*models)
    assert histories[0] == histories[1]


@pytest.mark.parametrize("cuda_graph", [False, True])
@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_nothing_synchronizes_between_measurements(kind, wrap, cuda_graph):
    model = network(kind)
    optimizer = wrap(adam(model))

    class Guard(torch.optim.lr_scheduler.LRScheduler):
        """Stepped after each update, it forbids synchronizing from step 6 to step 19."""

        def step(self):
            self.last_epoch += 1
            torch.cuda.set_sync_debug_mode("error" if 5 <= self.last_epoch < 19 else "default")

    if cuda_graph:
        optimizer.param_groups[0]["lr"] = torch.tensor(1e-3, device="cuda")
    try:
        history = gm.train(
            model,
            optimizer,
            TASK,
            steps=20,
            scheduler=Guard(optimizer),
            cuda_graph=cuda_graph,
            progress=False,
        )
        tracker, loss = gm.Tracker(model), torch.ones((), device="cuda")
        torch.cuda.set_sync_debug_mode("error")
        tracker.record(1, train_loss=loss)
        with pytest.raises(RuntimeError, match="synchroniz"):  # the guard does bite
            tracker.record(100, train_loss=loss)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert history.steps.tolist() == [0, 20]


@pytest.mark.parametrize("cuda_graph", [False, True])
def test_resumes_bit_for_bit_with_dropout_and_a_noisy_measure(kind, cuda_graph, tmp_path):
    def run(steps, measures, checkpoint=None):
        model = torch.nn.Sequential(network(kind), torch.nn.Dropout(0.1))
        options = {
            "tracker": gm.Tracker(model, measures=measures, every=5),
            "checkpoint": checkpoint,
        }
        gm.train(
            model,
            gm.Grokfast(adam(model)),
            TASK,
            steps=steps,
            cuda_graph=cuda_graph,
            progress=False,
            **options,
        )
        return model

    noisy = {"noise": lambda _: torch.rand((), device="cuda")}
    run(10, noisy, tmp_path / "run.pt")
    assert same_weights(run(20, noisy, tmp_path / "run.pt"), run(20, {}))


def test_stacked_seeds_match_separate_runs(kind):
    def sgd(parameters):
        return gm.DecoupledDecay(torch.optim.SGD(parameters, lr=0.05), 0.1)

    stacked = [network(kind, seed=seed) for seed in range(3)]
    histories = gm.train_stacked(
        stacked, sgd, [TASK] * 3, steps=10, cuda_graph=True, progress=False
    )
    for seed, history in enumerate(histories):
        model = network(kind, seed=seed)
        alone = gm.train(model, sgd(model.parameters()), TASK, steps=10, progress=False)
        assert_close(list(history), list(alone), rtol=1e-4, atol=1e-5)


def test_fused_float16_scaling_is_undone_before_the_penalty_and_the_log():
    w = torch.nn.ParameterList([torch.tensor([3.0, 4.0])]).cuda()
    optimizer, scaler = (
        gm.L2Penalty(torch.optim.SGD(w.parameters(), 0.1, fused=True), 0.5),
        torch.amp.GradScaler(init_scale=1024),
    )
    tracker = gm.Tracker(w, every=1)
    tracker.watch(optimizer)
    scaler.scale(w[0].half().sum()).backward()
    scaler.step(optimizer)
    tracker.record(1)
    assert w[0].tolist() == pytest.approx([2.75, 3.7])
    assert tracker.history["gradient_norm"] == pytest.approx(2**0.5)


def test_the_norm_of_a_hundred_million_weights():
    weights = torch.randn(10**8, device="cuda")
    assert gm.weight_norm(weights) == pytest.approx(weights.double().norm().item(), rel=1e-6)


def test_a_graph_refuses_what_it_would_freeze():
    model = network(gm.EmbeddingMLP)
    with pytest.raises(ValueError, match="capturable"):
        gm.train(model, torch.optim.Adam(model.parameters()), TASK, steps=9, cuda_graph=True)
    scheduler = torch.optim.lr_scheduler.StepLR(adam(model), 1)
    with pytest.raises(ValueError, match="freeze lr"):
        gm.train(model, scheduler.optimizer, TASK, steps=9, scheduler=scheduler, cuda_graph=True)


@pytest.mark.parametrize("schedule", ["StepLR", "CosineAnnealingLR"])
def test_a_resumed_graph_keeps_its_schedule(kind, schedule, tmp_path):
    def run(steps, cuda_graph, checkpoint=None):
        optimizer = adam(model := network(kind), torch.tensor(1e-2, device="cuda"))
        length = 4 if schedule == "StepLR" else 30
        scheduler = getattr(torch.optim.lr_scheduler, schedule)(optimizer, length)
        options = {"scheduler": scheduler, "cuda_graph": cuda_graph, "checkpoint": checkpoint}
        gm.train(model, optimizer, TASK, steps=steps, every=5, progress=False, **options)
        return model

    run(10, True, tmp_path / "run.pt")
    assert same_weights(run(25, True, tmp_path / "run.pt"), run(25, False))


def test_the_control_of_a_branch_is_the_run_itself():
    model = torch.nn.Sequential(network(gm.Transformer), torch.nn.Dropout(0.1))
    optimizer = adam(model, torch.tensor(1e-3, device="cuda"))
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
    options = {"steps": 9, "batch_size": 64, "scheduler": scheduler, "progress": False}
    gm.train(model, optimizer, TASK, **options)
    control, halved = gm.branch(model, optimizer, TASK, {"x": gm.changes.rescale(0.5)}, **options)
    assert control.history == gm.train(model, optimizer, TASK, after=9, **options) != halved.history


def test_a_remedy_is_found_and_its_lines_work():
    task = gm.modular_addition(23, train_fraction=0.8)
    model = gm.EmbeddingMLP(23, embed_dim=32, hidden_dim=96).cuda()
    optimizer = adam(model, 2e-3)
    gm.train(model, optimizer, task, steps=300, cuda_graph=True, progress=False)
    before, random_state = copy.deepcopy(model), torch.cuda.get_rng_state()
    found = gm.find_remedy(model, optimizer, task, progress=False)
    assert same_weights(model, before)
    assert torch.cuda.get_rng_state().equal(random_state)
    exec(found.code, {"optimizer": optimizer})
    history = gm.train(model, optimizer, task, steps=found.step, progress=False)
    assert history["test_accuracy"][0] < 0.5 < 0.95 <= history["test_accuracy"][-1]


@pytest.mark.parametrize("name", zoo.ZOO)
def test_other_peoples_transformers_get_the_cpus_answers(name, tmp_path):
    for step, stage in enumerate(["memorizing", "grokked"]):
        model, task = zoo.trained(name, stage)
        torch.save(model.state_dict(), tmp_path / f"step_{step}.pt")

    def answers():
        found = gm.diagnose(model, task)
        story = gm.trace(tmp_path, model, task, progress=False)
        scores = measures.sharpness(model, *task.train), gm.evaluate(model, *task.test).loss
        return (found.key_components, len(found.sentences), story.onsets), scores

    expected, scores = answers()
    model.cuda()
    assert answers() == (expected, pytest.approx(scores, rel=0.02))
