"""Experiments on a run: `trace`, sharpness, CKA, `find_remedy` and `branch`. One thread each."""

import copy
import tempfile
from functools import partial

import torch
import torch.nn.functional as F
from answers import forward_pass
from timing import duration, row, seconds, speedup

import grokmetrics as gm


def tracing() -> None:
    torch.manual_seed(0)
    task, model = gm.modular_addition(97, train_fraction=0.5), gm.Transformer(97)
    adam = torch.optim.AdamW(model.parameters(), 1e-3, (0.9, 0.98), weight_decay=3, fused=True)
    pairs = torch.cat([task.train.inputs, task.test.inputs])
    with tempfile.TemporaryDirectory() as folder:

        def save(logged: dict) -> None:
            torch.save(model.state_dict(), f"{folder}/step_{logged['step']}.pt")

        tracker, found = gm.Tracker(model, every=20, loggers=[save]), []
        gm.train(model, adam, task, steps=1_180, batch_size=512, tracker=tracker, progress=False)
        (whole,) = seconds(
            lambda: found.append(gm.trace(folder, model, task)), rounds=1, warm=False
        )
    assert len(found[0].history) == 60
    assert found[0].onsets  # or there would be less to follow
    (one,) = seconds(partial(forward_pass, model, pairs))
    work = "`trace`, 60 checkpoints of `Transformer(97)`, against one pass"
    row(work, duration(one), duration(whole), f"{whole / one:.0f} passes")

    sample = [each[:512] for each in task.train]
    ours = partial(gm.measures.sharpness, model, *sample)
    idiom = partial(power_iteration, model, *sample)
    speedup("`sharpness` of that model, 512 examples", *seconds(idiom, ours, rounds=1))


def power_iteration(model, inputs, labels, steps: int = 20) -> float:
    weights = list(model.parameters())
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        loss = F.cross_entropy(model(inputs), labels)
    gradient = torch.autograd.grad(loss, weights, create_graph=True)
    vector = [torch.randn_like(each) for each in weights]
    for _ in range(steps):
        vector = torch.autograd.grad(gradient, weights, vector, retain_graph=True)
        size = sum(each.square().sum() for each in vector).sqrt()
        vector = [each / size for each in vector]
    return size.item()


def gram_cka(a: torch.Tensor, b: torch.Tensor) -> float:
    first, second = (each @ each.T for each in (a - a.mean(0), b - b.mean(0)))
    return float((first * second).sum() / (first.norm() * second.norm()))


def plain_steps(model, optimizer, task: gm.Task, steps: int, copies: int = 1) -> None:
    inputs, labels = (each.to(model.embed.weight.device) for each in task.train)
    for twin, own in (copy.deepcopy((model, optimizer)) for _ in range(copies)):
        for rows in torch.randint(len(labels), (steps, 128), device=labels.device):
            own.zero_grad()
            F.cross_entropy(twin(inputs[rows]), labels[rows]).backward()
            own.step()


def small_run(device: str = "cpu") -> tuple:
    torch.manual_seed(0)
    model = gm.Transformer(47, embed_dim=48, hidden_dim=128).to(device)
    return model, torch.optim.AdamW(model.parameters(), fused=True), gm.modular_task("divide", 47)


def searching(device: str) -> None:
    run = small_run(device)
    search = partial(gm.find_remedy, *run, budget=1_000, batch_size=128, progress=False)
    times = seconds(partial(plain_steps, *run, search().spent), search, rounds=1, warm=False)
    speedup("`find_remedy`, against as many plain steps", *times)


def branching() -> None:
    run, tried = small_run(), {str(factor): gm.changes.rescale(factor) for factor in (0.3, 0.5, 2)}
    branches = partial(gm.branch, *run, tried, steps=1_500, batch_size=128, progress=False)
    times = seconds(partial(plain_steps, *run, 1_500, 4), branches, rounds=1, warm=False)
    speedup("`branch`, four of 1,500 steps on two cores, against plain loops in turn", *times)


def main() -> None:
    tracing()
    for examples in (500, 8_000):
        a, b = torch.randn(2, examples, 256)
        times = seconds(
            partial(gram_cka, a, b), partial(gm.measures.feature_similarity, a, b), rounds=3
        )
        speedup(f"`feature_similarity`, {examples:,} examples of 256 features", *times)
    searching("cpu")
    branching()
