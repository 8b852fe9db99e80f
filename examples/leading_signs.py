"""Which signs lead grokking in a transformer, and do they also move in runs that never grok?

Unlike `trace`, these rules use no hindsight, so that they apply to every run alike.
"""

import argparse
from pathlib import Path

import numpy as np
import torch

import grokmetrics as gm
from grokmetrics import measures

CONDITIONS = {  # the training fraction and the weight decay
    "enough data and decay": (0.5, 0.7),
    "no decay": (0.5, 0.0),
    "too little data": (0.2, 0.7),
}


def run(condition: str, seed: int, steps: int, out: str) -> gm.History:
    torch.manual_seed(seed)
    fraction, decay = CONDITIONS[condition]
    task = gm.modular_task("divide", 43, train_fraction=fraction, seed=seed)
    model = gm.Transformer(43, embed_dim=48, hidden_dim=128)
    optimizer = torch.optim.AdamW(model.parameters(), 2e-3, (0.9, 0.98), 1e-8, decay, fused=True)
    (folder := Path(out, "checkpoints", f"{condition}, seed {seed}")).mkdir(
        parents=True, exist_ok=True
    )

    def save(row: dict) -> None:
        torch.save(model.state_dict(), folder / f"step_{row['step']}.pt")

    tracker = gm.Tracker(model, every=max(steps // 40, 1), loggers=[save])
    gm.train(model, optimizer, task, steps=steps, batch_size=128, tracker=tracker)
    found = gm.trace(folder, model, task, progress=False)
    gm.plot.trace(found).savefig(folder / "trace.png", dpi=110)

    fitted = gm.grokking_times(found.history).memorized or 0
    model.load_state_dict(torch.load(folder / f"step_{fitted}.pt", weights_only=True))
    layer, table = gm.Activations("blocks.1.activation"), tracker.embedding
    at_the_fit, sample = layer.read(model, task.test.inputs), [each[:128] for each in task.train]

    def signs(model: torch.nn.Module) -> dict:
        strongest = gm.top_frequencies(table(model), 3)
        return {
            "restricted": measures.restricted_loss(model, task, strongest),
            "excluded": measures.excluded_loss(model, task, strongest),
            "sharpness": measures.sharpness(model, *sample),
            "cka": measures.feature_similarity(at_the_fit, layer.read(model, task.test.inputs)),
        }

    replayed = gm.replay(folder, model, measures={"now": signs})
    return gm.History(each | more for each, more in zip(found.history, replayed, strict=True))


def rules(history: gm.History) -> dict[str, np.ndarray]:
    """For each sign, the checkpoints at which it shows."""
    fitted = gm.grokking_times(history).memorized or 0
    shares, similarity = history["table_share"][:, 1:-1], history["similarity"]

    def since_the_fit(column: str) -> np.ndarray:
        ratios = history[column] / history.until(fitted)[column][-1]
        return np.where(history.steps > fitted, ratios, 1)

    def beyond_control(name: str) -> np.ndarray:
        own, control = history[f"now_{name}_loss"], history[f"now_{name}_control_loss"]
        noise = np.maximum(3 * history[f"now_{name}_loss_spread"], 0.1 * np.maximum(own, control))
        return (own - control) / noise.clip(0.01)

    return {
        "A frequency has twice the median power in the table": shares.max(1)
        > 2 * np.median(shares, 1),
        "A frequency's held-out logit similarity passes 0.1": similarity.max(1) > 0.1,
        "The restricted loss is below its control": beyond_control("restricted") < -1,
        "The excluded loss is above its control": beyond_control("excluded") > 1,
        "The norm has fallen by a tenth since the fit": since_the_fit("weight_norm") < 0.9,
        "The last neurons' CKA with themselves at the fit is under 0.5": since_the_fit("now_cka")
        < 0.5,
        "The sharpness has doubled since the fit": since_the_fit("now_sharpness") > 2,
        "The sharpness has halved since the fit": since_the_fit("now_sharpness") < 0.5,
        "The test accuracy passes 10%": history["test_accuracy"] > 0.1,
    }


def first_step(history: gm.History, sign: str) -> float:
    """At which the sign has shown for three checkpoints running."""
    runs_of_three = np.convolve(rules(history)[sign], np.ones(3))[: len(history)] == 3
    return history.steps[runs_of_three].astype(float).min(initial=np.inf)


def report(results: gm.SweepResults) -> None:
    ends = [gm.grokking_times(each).generalized for each in results.histories]
    grokked = [(run.history, end) for run, end in zip(results, ends, strict=True) if end]
    never = {name: [] for name in CONDITIONS}
    for each in (run for run, end in zip(results, ends, strict=True) if not end):
        never[each.settings["condition"]].append(each.history)
    never = {name: histories for name, histories in never.items() if histories}

    print(f"Generalized at steps {[end for _, end in grokked]}.\n")
    header = ["Sign", "Leads in", "By steps", *(f"Also with {name}" for name in never)]
    print(f"| {' | '.join(header)} |\n|{' --- |' * len(header)}")
    for sign in rules(results.histories[0]):
        leads = [lead for each, end in grokked if (lead := end - first_step(each, sign)) > 0]
        cells = [sign, f"{len(leads)} of {len(grokked)}"]
        span = f"{min(leads, default=0):,.0f} to {max(leads, default=0):,.0f}"
        cells.append(f"{np.median(leads):,.0f} ({span})" if leads else "")
        for histories in never.values():
            moved = sum(first_step(each, sign) < np.inf for each in histories)
            cells.append(f"{moved} of {len(histories)}")
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("results/leading_signs"))
    parser.add_argument("--steps", type=int, default=4_000)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    fixed = {"steps": [options.steps], "out": [str(options.out)]}
    settings = gm.grid(condition=CONDITIONS, seed=range(options.seeds), **fixed)
    report(gm.sweep(run, settings, directory=options.out))
