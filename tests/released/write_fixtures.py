"""Writes one file of each stored format. Run it on a release, in a new folder named for its commit.

The tests import `experiment` and `swept` from here, to go on from those files.
"""

from concurrent.futures import ThreadPoolExecutor

import torch

import grokmetrics as gm

ROWS = [
    {"step": 0, "train_accuracy": 0.125, "val_acc": 0.0625, "=odd, name": 1 / 3},
    {"step": 7, "spectrum": [[1.0, 2.0], [3.0, 4.5]], "loss": float("inf")},
    {"step": 9},
    {"step": 100, "train_accuracy": 1.0, "val_acc": 0.96875, "loss": 1e-300},
]


def experiment(steps, seed=0, lr=0.01, path=None, data_seed=0, **options):
    torch.manual_seed(seed)
    model = gm.EmbeddingMLP(13, embed_dim=4, hidden_dim=8)
    optimizer = gm.Grokfast(gm.DecoupledDecay(torch.optim.Adam(model.parameters(), lr), 0.5))
    tracker = gm.Tracker(model, every=5, path=path)
    options |= {"scheduler": torch.optim.lr_scheduler.StepLR(optimizer, 4, 0.9), "progress": False}
    task = gm.modular_addition(13, seed=data_seed)
    gm.train(model, optimizer, task, steps=steps, batch_size=20, tracker=tracker, **options)
    return tracker


def swept(decay, seed):
    return gm.History([{"step": 1, "y": decay + seed}])


if __name__ == "__main__":
    gm.History(ROWS).save("history.csv")
    gm.History(ROWS).save("history.jsonl")
    tracker = experiment(10, path="log.csv", checkpoint="unfinished.pt")
    torch.save(tracker.state_dict(), "tracker.pt")
    with ThreadPoolExecutor(1) as thread:
        gm.sweep(swept, gm.grid(decay=[0.5, 1.0], seed=[0]), directory="sweep", executor=thread)
