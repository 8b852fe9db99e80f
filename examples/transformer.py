"""Nanda's transformer at p=113: its three phases, and the paper's decay and ablation tests."""

import argparse
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import torch

import grokmetrics as gm
from grokmetrics.measures import AblationCurve, excluded_loss, pair_logits, restricted_loss

MODULUS, EVERY = 113, 200
TABLE = gm.EmbeddingTable("embed.weight", MODULUS, offset=0)


def run(weight_decay: float, steps: int, device: str, seed: int = 0) -> gm.History:
    torch.manual_seed(seed)
    task = gm.modular_addition(MODULUS, train_fraction=0.3, seed=seed)
    model, on_gpu = gm.OneLayerTransformer(MODULUS).to(device), device == "cuda"
    optimizer = torch.optim.AdamW(
        model.parameters(),
        lr=torch.tensor(1e-3, device=device) if on_gpu else 1e-3,
        betas=(0.9, 0.98),
        weight_decay=weight_decay,
        fused=True,
        capturable=on_gpu,
    )
    warm_up = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(step / 10, 1))

    with tempfile.TemporaryDirectory() as folder:

        def save(row: dict) -> None:
            torch.save(model.state_dict(), f"{folder}/step_{row['step']}.pt")

        tracker = gm.Tracker(model, embedding=TABLE, every=EVERY, loggers=[save])
        options = {"scheduler": warm_up, "tracker": tracker, "cuda_graph": on_gpu}
        gm.train(model, optimizer, task, steps=steps, loss="cross_entropy64", **options)

        # With hindsight: the final model's frequencies that hold over twice an even share.
        power = gm.fourier_power(TABLE(model))[1:]
        key = gm.top_frequencies(TABLE(model), max(1, int((power > 2 * power.mean()).sum())))
        progress = {
            "restricted": lambda m: restricted_loss(pair_logits(m, MODULUS), key, *task.test),
            "excluded": lambda m: excluded_loss(pair_logits(m, MODULUS), key, *task.train),
        }
        replayed = gm.replay(folder, model, measures=progress)

        curve = gm.ablation_curve(model, TABLE, *task.train)
        tracker.measure(steps, key_frequencies=len(key), train_ablation=curve)
    pairs = zip(replayed, tracker.history, strict=True)
    return gm.History(later | row for later, row in pairs)


def show(results: gm.SweepResults, out: Path) -> None:
    figure, axes = plt.subplots(2, 3, figsize=(12.3, 6.4), layout="constrained")
    runs = {f"decay {run.settings['weight_decay']}": run.history for run in results}
    curves = {}
    for name, history in runs.items():
        last, times = history.row(-1), gm.grokking_times(history)
        curve = AblationCurve(
            *(history[f"train_ablation_{f}"][-1] for f in AblationCurve._fields[:4])
        )
        curves[name] = curve
        print(
            f"{name}: memorized {times.memorized}, generalized {times.generalized}; at the end "
            f"test accuracy {last['test_accuracy']:.3f}, norm {last['weight_norm']:.1f}, share "
            f"{last['wave_share']:.2f}; training accuracy with the top 8 kept {curve.keep[8]:.3f} "
            f"(random 8: {curve.keep_control[8]:.3f}), dropped {curve.drop[8]:.3f}"
        )
    main, events = runs["decay 1"], gm.find_events(runs["decay 1"])
    print(f"decay 1, with {main['key_frequencies'][-1]:.0f} key frequencies:\n{events}")

    gm.plot.history(
        main, ["train_loss", "test_loss", "restricted_loss", "excluded_loss"], ax=axes[0, 0]
    )
    controls = [
        "restricted_loss",
        "restricted_control_loss",
        "excluded_loss",
        "excluded_control_loss",
    ]
    gm.plot.history(main, controls, ax=axes[0, 1]).set_title("decay 1: against random frequencies")
    for phase in (
        *events.of("memorization"),
        *events.of("circuit formation"),
        *events.of("cleanup"),
    ):
        axes[0, 0].axvline(phase.end or main.steps[-1], color="grey", lw=0.7)
    axes[0, 0].set_title("decay 1: lines end the three phases")
    for ax in axes[0, :2]:
        ax.set_xlim(0, 2 * (gm.grokking_times(main).generalized or main.steps[-1]))
    gm.plot.compare(runs, "test_accuracy", ax=axes[0, 2])
    gm.plot.compare(runs, "weight_norm", ax=axes[1, 0])
    for ax, name in zip(axes[1, 1:], ("decay 1", "decay 0"), strict=True):
        gm.plot.ablation(curves[name], ax=ax).set_title(f"{name}: training set")
    figure.savefig(out / "transformer.png", dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results"))
    parser.add_argument("--steps", type=int, default=12_000)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()
    settings = gm.grid(weight_decay=[1, 0, 3], steps=[options.steps], device=[options.device])
    show(gm.sweep(run, settings, directory=options.out / "transformer"), options.out)
