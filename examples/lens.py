"""The tracker and the ablation on a TransformerLens model, with its logits for each position."""

import argparse

import torch
import torch.nn.functional as F
from transformer_lens import TransformerBridge, TransformerBridgeConfig

import grokmetrics as gm


def lens_model(modulus: int) -> torch.nn.Module:
    """Nanda's configuration, on the tokens [a, b, =]."""
    config = TransformerBridgeConfig(
        n_layers=1, d_model=128, n_heads=4, d_head=32, d_mlp=512, act_fn="relu", n_ctx=3,
        d_vocab=modulus + 1, d_vocab_out=modulus, normalization_type=None,
    )  # fmt: skip
    return TransformerBridge.boot_native(config, device="cpu")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3_000)
    options = parser.parse_args()

    torch.manual_seed(0)
    task = gm.modular_addition(31, train_fraction=0.7)
    train, test = (
        (F.pad(pairs, (0, 1), value=31), sums) for pairs, sums in (task.train, task.test)
    )
    model = lens_model(31)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, (0.9, 0.98), weight_decay=1)

    table = gm.EmbeddingTable("tok_embed.weight", 31, axis=0, offset=0)
    scores = {"test": lambda model: gm.evaluate(model, *test, position=-1)}
    tracker = gm.Tracker(model, embedding=table, measures=scores)
    for step in range(1, options.steps + 1):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(train[0])[:, -1], train[1])
        loss.backward()
        optimizer.step()
        tracker.record(step, train_loss=loss)
    print(tracker.history)

    top = gm.top_frequencies(table(model), 4)
    for verb in ("keep", "drop"):
        score = gm.evaluate(gm.ablate(model, table, **{verb: top}), *test, position=-1)
        print(f"{verb} {top}: test accuracy {score.accuracy:.3f}")
