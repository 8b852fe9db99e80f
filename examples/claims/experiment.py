"""One run of the paper's network, with every variation that the claims need."""

import torch
import torch.nn.functional as F

import grokmetrics as gm

TABLE = gm.EmbeddingTable("embed.weight", 59)


def paper_run(seed: int, start: dict | None = None, **settings) -> gm.History:
    """Trains a new network. `start` holds the settings of an earlier, unrecorded stage."""
    torch.manual_seed(seed)
    model = gm.EmbeddingMLP(59)
    if start is not None:
        stage(model, seed, **start)
    return stage(model, seed, **settings)


def stage(
    model: gm.EmbeddingMLP,
    seed: int,
    *,
    steps: int,
    decay: float = 0,
    l2: float = 0,
    norm: float | None = None,
    orthogonal: bool = False,
    fraction: float = 0.4,
    label_noise: float = 0,
    float64: bool = False,
    every: int = 100,
    detailed: bool = False,
) -> gm.History:
    data = gm.modular_addition(59, train_fraction=fraction, seed=seed, label_noise=label_noise)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3, betas=(0.9, 0.98), fused=True)
    if decay:
        optimizer = gm.DecoupledDecay(optimizer, decay)
    if l2:
        optimizer = gm.L2Penalty(optimizer, l2)
    if norm:
        optimizer = gm.NormProjection(optimizer, norm)
    if orthogonal:
        optimizer = gm.OrthogonalGradients(optimizer)

    step_losses = []

    def loss(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        if not logits.requires_grad:  # an evaluation, which is not to be mostly rounding
            return F.cross_entropy(logits.double(), labels)
        value = F.cross_entropy(logits.double() if float64 else logits, labels)
        step_losses.append(value.item())
        return value

    measures = {"train_margin": lambda model: gm.evaluate(model, *data.train).margin}
    if detailed:
        measures["embedding"] = gm.snapshot(TABLE)
    tracker = gm.Tracker(model, embedding=TABLE, measures=measures, every=every)
    gm.train(model, optimizer, data, steps=steps, loss=loss, tracker=tracker)
    tracker.measure(
        steps,
        top8_share=gm.wave_share(TABLE(model), k=8),
        train_ablation=gm.ablation_curve(model, TABLE, *data.train, seed=seed),
        test_ablation=gm.ablation_curve(model, TABLE, *data.test, seed=seed),
    )
    if not detailed:
        return tracker.history
    # The loss that the optimizer saw, at every step: a spike is over long before the next row.
    rows = {row["step"]: row for row in tracker.history}
    for step, value in enumerate(step_losses):
        rows.setdefault(step, {"step": step})["train_loss"] = value
    return gm.History(rows.values())
