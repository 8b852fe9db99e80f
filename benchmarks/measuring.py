"""Each measure against the usual idiom. One thread."""

import math
from functools import partial

import torch
import torch.nn.functional as F
from baselines import plain_mlp
from timing import peak_memory, row, seconds, speedup

import grokmetrics as gm
from grokmetrics import measures


def compare(work: str, idiom, ours, rounds: int = 15) -> None:
    with torch.no_grad():
        speedup(work, *seconds(idiom, ours, rounds=rounds))


def norm_idiom(weights) -> float:
    return sum((p**2).sum() for p in weights).sqrt().item()


def share_idiom(matrix: torch.Tensor) -> float:
    power = torch.fft.rfft(matrix, dim=0).abs().square().sum(1)[1:]
    return (power.topk(5).values.sum() / power.sum()).item()


def evaluate_idiom(model, inputs, labels) -> tuple[float, ...]:
    logits = model(inputs)
    correct = logits.gather(1, labels[:, None])[:, 0]
    margin = correct - logits.scatter(1, labels[:, None], -math.inf).max(1).values
    accuracy = (logits.argmax(1) == labels).float().mean()
    return F.cross_entropy(logits, labels).item(), accuracy.item(), margin.mean().item()


def progress_idiom(logits, task, sets_of_frequencies) -> list[float]:
    p, losses = len(logits), []
    flat, sums = logits.flatten(0, 1), (torch.arange(p)[:, None] + torch.arange(p)).flatten()
    for frequencies in sets_of_frequencies:
        projection = torch.zeros_like(flat)
        for k in frequencies:
            for wave in (torch.cos, torch.sin):
                direction = F.normalize(wave(2 * math.pi * k * sums / p), dim=0)
                projection += torch.outer(direction, direction @ flat)
        for scores, (pairs, labels) in (
            (projection + flat.mean(0), task.test),
            (flat - projection, task.train),
        ):
            losses.append(
                F.cross_entropy(scores[pairs[:, 0] * p + pairs[:, 1]].double(), labels).item()
            )
    return losses


def progress(logits, task, frequencies) -> None:
    measures.restricted_loss(logits, frequencies, *task.test, draws=1)
    measures.excluded_loss(logits, frequencies, *task.train, draws=1)


def irrelevance_idiom(logits) -> float:
    p, a = len(logits), torch.arange(len(logits))
    rows = [logits[a, (a - d) % p, (2 * a - d) % p] for d in range(p)]
    return (sum(r.std(correction=0) for r in rows) / p / torch.cat(rows).std(correction=0)).item()


def main() -> None:
    shapes = [(50257, 768), *[(768, 2304), (768, 768), (768, 3072), (3072, 768), (768,)] * 12]
    large, small = [torch.randn(shape) for shape in shapes], list(plain_mlp(59).parameters())
    compare(
        "`weight_norm`, 124M weights", partial(norm_idiom, large), partial(gm.weight_norm, large), 5
    )
    compare(
        "`weight_norm`, 89k weights", partial(norm_idiom, small), partial(gm.weight_norm, small), 99
    )
    exact = math.sqrt(sum(p.double().square().sum().item() for p in large))
    before, after = peak_memory(
        f"w = [torch.randn(s) for s in {shapes}]; gm.weight_norm(w[-1])", "gm.weight_norm(w)"
    )
    errors = [
        f"{abs(value / exact - 1):.0e}" for value in (norm_idiom(large), gm.weight_norm(large))
    ]
    row("… 124M: relative error, and our extra memory", *errors, f"{(after - before) / 1e6:.1f} MB")
    del large

    for shape in ((59, 128), (997, 1024)):
        matrix = torch.randn(shape)
        compare(
            f"`wave_share`, {shape}",
            partial(share_idiom, matrix),
            partial(gm.wave_share, matrix),
            49,
        )

    for p in (59, 97):
        task, plain = gm.modular_addition(p), plain_mlp(p)
        compare(
            f"`evaluate`, p={p}, plain MLP on both sides",
            partial(evaluate_idiom, plain, *task.test),
            partial(gm.evaluate, plain, *task.test),
        )

    for p in (59, 113, 251):
        logits, task, key = (
            torch.randn(p, p, p),
            gm.modular_addition(p, train_fraction=0.3),
            [1, 5, 8, 13, 21],
        )
        compare(
            f"Restricted and excluded loss with controls, p={p}",
            partial(progress_idiom, logits, task, [key, [2, 3, 4, 6, 7]]),
            partial(progress, logits, task, key),
            7 if p < 200 else 2,
        )
        compare(
            f"`distance_irrelevance`, p={p}",
            partial(irrelevance_idiom, logits),
            partial(gm.distance_irrelevance, logits),
        )
    _, after = peak_memory(
        "task = gm.modular_addition(499)",
        "z = m.pair_logits(gm.EmbeddingMLP(499), 499); m.restricted_loss(z, [1, 2], *task.test)\n"
        "m.excluded_loss(z, [1, 2], *task.train); gm.distance_irrelevance(z)",
    )
    row("All logit measures, p=499: the process's peak memory", "", f"{after / 1e9:.2f} GB", "")
