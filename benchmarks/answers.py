"""What has a network learned? The ablation curve, `diagnose` and the neurons. One thread."""

import copy
import math
from functools import partial

import numpy as np
import torch
from baselines import PlainTransformer, plain_mlp
from timing import duration, peak_memory, row, seconds, speedup

import grokmetrics as gm

BATCH, CONTROLS = 4096, 5


def trained(p: int, task: gm.Task) -> tuple[gm.EmbeddingMLP, torch.nn.Module]:
    """A network that has grokked, and its plain form, which stands for anyone's model."""
    torch.manual_seed(0)
    ours, plain = gm.EmbeddingMLP(p), plain_mlp(p)
    adam = torch.optim.Adam(ours.parameters(), 3e-3, (0.9, 0.98), weight_decay=2e-5, fused=True)
    gm.train(ours, adam, task, steps=3_600, every=3_600, batch_size=2_048, progress=False)
    plain.load_state_dict(dict(zip(plain.state_dict(), ours.state_dict().values(), strict=True)))
    return ours, plain


def transformers(p: int) -> tuple[gm.Task, torch.nn.Module, torch.nn.Module]:
    """Ours and torch's, with the same grokked weights."""
    torch.manual_seed(0)
    task, ours = gm.modular_addition(p, train_fraction=0.5), gm.Transformer(p)
    adam = torch.optim.AdamW(ours.parameters(), 1e-3, (0.9, 0.98), weight_decay=3, fused=True)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(adam, 2_000)
    gm.train(
        ours, adam, task, steps=2_000, every=2_000, batch_size=512, scheduler=cosine, progress=False
    )
    assert gm.evaluate(ours, *task.test).accuracy > 0.95  # or there would be less to examine
    return task, ours, PlainTransformer(p).like(ours).eval()


@torch.no_grad()
def forward_pass(model, inputs) -> None:
    for batch in inputs.split(BATCH):
        model(batch)


@torch.no_grad()
def curve_idiom(model, inputs, labels, ks) -> list[float]:
    """Each k on every example, kept and dropped, for the strongest waves and for each control."""
    twin, table, accuracies = copy.deepcopy(model), next(model.parameters()), []
    spectrum = torch.fft.rfft(table, dim=0)
    strongest = spectrum[1:].abs().square().sum(1).argsort(descending=True)
    for order in (strongest, *(torch.randperm(len(strongest)) for _ in range(CONTROLS))):
        for k in ks:
            for keep in (True, False):
                mask = torch.full((len(spectrum), 1), not keep)
                mask[order[:k] + 1], mask[0] = keep, True
                next(twin.parameters()).copy_(torch.fft.irfft(spectrum * mask, len(table), dim=0))
                guesses = torch.cat([twin(batch).argmax(1) for batch in inputs.split(BATCH)])
                accuracies.append((guesses == labels).float().mean().item())
    return accuracies


def ablation(p: int, task: gm.Task, ours, plain) -> None:
    # Every k costs the baseline the same, so it is timed on two and scaled.
    idiom, verdict = seconds(
        partial(curve_idiom, plain, *task.train, [1, p // 4]),
        lambda: gm.table_or_rule(
            gm.ablation_curve(plain, gm.EmbeddingTable("0.weight", p), *task.train)
        ),
        rounds=1,
        warm=False,
    )
    speedup(f"`ablation_curve` and `table_or_rule`, p={p}", idiom / 2 * (p // 2 + 1), verdict)
    table = gm.EmbeddingTable("embed.weight", p)
    draws = CONTROLS if p < 200 else 1  # the exact curve of a large table takes long
    exact, fast = (
        np.array(gm.ablation_curve(ours, table, *task.train, draws=draws, exact=is_exact)[:4])
        for is_exact in (True, None)
    )
    row("… its largest error, controls included", "", f"{np.abs(exact - fast).max():.3f}", "")


def diagnosis(p: int, task: gm.Task, label: str, model) -> None:
    pairs = torch.cat([task.train.inputs, task.test.inputs]).to(next(model.parameters()).device)
    one, whole = seconds(
        partial(forward_pass, model, pairs), partial(gm.diagnose, model, task), rounds=3
    )
    row(f"`diagnose`, p={p}, {label}", duration(one), duration(whole), f"{whole / one:.0f} passes")


@torch.no_grad()
def neurons_idiom(model, p: int) -> tuple[torch.Tensor, torch.Tensor]:
    pairs = torch.cartesian_prod(torch.arange(p), torch.arange(p))
    activations = model[:4](pairs).view(p, p, -1)
    power = torch.fft.fft2(activations - activations.mean((0, 1)), dim=(0, 1)).abs().square()
    waves = ([0, k, p - k] for k in range(1, math.ceil(p / 2)))
    explained = torch.stack([power[bins][:, bins].sum((0, 1)) for bins in waves])
    return (explained / power.sum((0, 1))).max(0)


def neurons(p: int) -> None:
    model, task = plain_mlp(p, neurons=512), gm.modular_addition(p)
    ours = partial(gm.measures.neuron_components, model, task, "3")
    np.testing.assert_allclose(ours().explained, neurons_idiom(model, p)[0], atol=1e-4)
    speedup(
        f"`neuron_components`, 512 neurons, p={p}", *seconds(partial(neurons_idiom, model, p), ours)
    )


def main() -> None:
    for p in (113, 307, 499):
        task = gm.modular_addition(p)
        ours, plain = trained(p, task)
        if p < 400:  # past that, the exact curve that checks it takes too long
            ablation(p, task, ours, plain)
        diagnosis(p, task, "the plain MLP", plain)
        diagnosis(p, task, "our MLP", ours)
    task, ours, plain = transformers(97)
    diagnosis(97, task, "torch's encoder", plain)
    diagnosis(97, task, "our `Transformer`", ours)
    for p in (59, 113, 251):
        neurons(p)
    setup = "model, task = gm.EmbeddingMLP(499, hidden_dim=512), gm.modular_addition(499)"
    for name, more in (("measures.neuron_components", ", 'activation'"), ("diagnose", "")):
        before, after = peak_memory(setup, f"gm.{name}(model, task{more})")
        work = f"`{name}`, 512 neurons, p=499: the process's peak memory"
        row(work, f"{before / 1e9:.2f} GB", f"{after / 1e9:.2f} GB", "")
    setup = "model, task = gm.Transformer(499), gm.modular_addition(499)"
    before, after = peak_memory(setup, "gm.diagnose(model, task)")
    work = "`diagnose`, our `Transformer`, p=499: the process's peak memory"
    row(work, f"{before / 1e9:.2f} GB", f"{after / 1e9:.2f} GB", "")
