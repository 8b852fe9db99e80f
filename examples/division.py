"""Power et al.'s transformer groks division modulo 97, and is then explained."""

import argparse
from pathlib import Path

import torch

import grokmetrics as gm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, default=Path("results"))
parser.add_argument("--steps", type=int, default=4_000)
options = parser.parse_args()
options.out.mkdir(parents=True, exist_ok=True)

torch.manual_seed(0)
task, model = gm.modular_task("divide", 97, train_fraction=0.5), gm.Transformer(97)
optimizer = torch.optim.AdamW(model.parameters(), 1e-3, (0.9, 0.98), weight_decay=1, fused=True)
# The rate falls at the end, so that the last step does not land on a spike of the loss.
scheduler = torch.optim.lr_scheduler.LambdaLR(
    optimizer, lambda step: min(step / 10, 1, 10 * (1 - step / options.steps))
)
history = gm.train(model, optimizer, task, steps=options.steps, batch_size=512, scheduler=scheduler)

print(gm.grokking_times(history))
print(gm.diagnose(model, task))
gm.plot.history(history).figure.savefig(options.out / "division.png", dpi=110)
patterns = gm.measures.attention(model, task.test.inputs)
figure = gm.plot.attention(patterns, tokens=["a", "/", "b", "="])
figure.savefig(options.out / "division_attention.png", dpi=110)
