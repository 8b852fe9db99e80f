"""A study whose code is described in a checkpoint and a sweep folder, in the current folder.

Run it on a release to write those files. The tests run it again, to go on from them.
"""

import argparse
import dataclasses
import os
import random

import numpy as np
import torch
from torch import nn

import grokmetrics as gm

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--steps", type=int, default=10)
parser.add_argument("--seeds", type=int, default=2)
args = parser.parse_args()

task = gm.modular_task("multiply", 7, train_fraction=0.6)
table = gm.EmbeddingTable("embed.weight", 7, basis=task.basis)


@dataclasses.dataclass
class Config:
    width: int = 4
    betas: list = dataclasses.field(default_factory=lambda: [0.9, 0.98])


config = Config()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.drop = nn.Embedding(7, config.width), nn.Dropout(0.1)
        self.out, self.kind = nn.Linear(2 * config.width, 7), "gelu"

    @torch.no_grad()
    def largest(self):
        return self.out.weight.max()

    def forward(self, pairs):
        return self.out(self.drop(getattr(nn.functional, self.kind)(self.embed(pairs).flatten(1))))


def warm_up(length, floor):
    def factor(step):
        share = min(1, (step + 1) / length)
        return max([floor * each for each in (1, 0.5)] + [share])

    return factor


def run(seed, **options):
    random.seed(seed), np.random.seed(seed), torch.manual_seed(seed)  # noqa: NPY002
    model = Net()
    adam = torch.optim.AdamW(model.parameters(), args.lr, tuple(config.betas))
    scheduler = torch.optim.lr_scheduler.LambdaLR(adam, warm_up(4, 0.1))
    measures = {
        "unmirrored": lambda model: gm.evaluate(model, *task.unmirrored_test).accuracy,
        "top": lambda model: gm.top_frequencies(table(model), 1)[0] + model.largest(),
    }
    tracker = gm.Tracker(model, embedding=table, measures=measures, every=5)
    options = {"steps": 5, "batch_size": 10, "progress": False} | options
    return gm.train(model, adam, task, scheduler=scheduler, tracker=tracker, **options)


if __name__ == "__main__":
    settings = gm.grid(seed=range(args.seeds))
    gm.sweep(run, settings, directory="study", workers=1, progress=False)
    os.environ["PYTHONHASHSEED"], torch.backends.cudnn.deterministic = "0", True
    run(0, steps=args.steps, checkpoint="study.pt").save("resumed.csv")
    run(0, steps=args.steps).save("whole.csv")
