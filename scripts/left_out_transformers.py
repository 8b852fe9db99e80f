"""Two builds of transformer that the forecast is never fitted to, on larger tasks, with a warm-up.

One is torch's own encoder, with GELU and no causal mask. The other is a decoder in Llama's style,
with RMSNorm, rotary positions, a gated MLP and no biases.
"""

import random

import torch
import torch.nn.functional as F
from corpus import train_until
from torch import nn

import grokmetrics as gm

BUDGET, RUNS = 8_000, {"left-out": 44}
OPERATIONS = ["add", "subtract", "multiply", "divide"]
ENCODERS = 12
ENCODER_CHOICES = {
    "modulus": [67, 79],
    "width": [64, 96],
    "norm_first": [False, True],
    "operation": OPERATIONS,
    "train_fraction": [0.3, 0.35, 0.4],
    "lr": [1e-3, 2e-3],
}
DECODER_CHOICES = {
    "modulus": [61, 71],
    "width": [48, 64],
    "operation": OPERATIONS,
    "train_fraction": [0.3, 0.35, 0.4, 0.45],
    "lr": [1e-3, 2e-3, 3e-3],
    "weight_decay": [0.05, 0.7, 1, 1, 1, 1.5],
}


def settings(part: str, count: int) -> list[dict]:
    draw = random.Random(part)

    def drawn(choices: dict) -> dict:
        return {name: draw.choice(values) for name, values in choices.items()}

    encoder = {"family": "torch's encoder", "weight_decay": 1, "batch_size": 256}
    decoder = {"family": "Llama-style decoder", "batch_size": 160}
    return [
        (drawn(ENCODER_CHOICES) | encoder if seed < ENCODERS else drawn(DECODER_CHOICES) | decoder)
        | {"seed": seed}
        for seed in range(count)
    ]


class Encoder(nn.Module):
    """Reads "a b =" at its last position."""

    def __init__(self, modulus: int, width: int, norm_first: bool) -> None:
        super().__init__()
        self.embed, self.position = nn.Embedding(modulus + 1, width), nn.Embedding(3, width)
        options = {"batch_first": True, "norm_first": norm_first}
        self.layers = nn.Sequential(
            *(nn.TransformerEncoderLayer(width, 4, 2 * width, 0, "gelu", **options) for _ in "12")
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, modulus))

    def forward(self, pairs: torch.Tensor) -> torch.Tensor:
        tokens = F.pad(pairs, (0, 1), value=self.embed.num_embeddings - 1)
        return self.head(self.layers(self.embed(tokens) + self.position.weight)[:, -1])


class DecoderLayer(nn.Module):
    def __init__(self, width: int, heads: int = 4) -> None:
        super().__init__()
        self.heads = heads
        self.attend = nn.Sequential(nn.RMSNorm(width), nn.Linear(width, 3 * width, bias=False))
        self.expand = nn.Sequential(nn.RMSNorm(width), nn.Linear(width, 4 * width, bias=False))
        self.merge = nn.Linear(width, width, bias=False)
        self.contract = nn.Linear(2 * width, width, bias=False)
        angles = torch.outer(torch.arange(3), torch.logspace(0, -2, width // heads // 2))
        self.register_buffer("turns", torch.polar(torch.ones_like(angles), angles)[:, None])

    def rotated(self, x: torch.Tensor) -> torch.Tensor:
        pairs = torch.view_as_complex(x.unflatten(-1, (-1, 2)))
        return torch.view_as_real(pairs * self.turns).flatten(-2)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        queries, keys, values = self.attend(x).unflatten(-1, (3, self.heads, -1)).unbind(2)
        by_head = (t.transpose(1, 2) for t in (self.rotated(queries), self.rotated(keys), values))
        mixed = F.scaled_dot_product_attention(*by_head, is_causal=True)
        x = x + self.merge(mixed.transpose(1, 2).flatten(2))
        gate, hidden = self.expand(x).chunk(2, -1)
        return x + self.contract(F.silu(gate) * hidden)


class Decoder(nn.Module):
    """Reads "a b =" at its last position."""

    def __init__(self, modulus: int, width: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(modulus + 1, width)
        self.layers = nn.Sequential(DecoderLayer(width), DecoderLayer(width))
        self.head = nn.Sequential(nn.RMSNorm(width), nn.Linear(width, modulus, bias=False))

    def forward(self, pairs: torch.Tensor) -> torch.Tensor:
        tokens = F.pad(pairs, (0, 1), value=self.embed.num_embeddings - 1)
        return self.head(self.layers(self.embed(tokens))[:, -1])


def run(
    *, family, operation, train_fraction, lr, weight_decay, batch_size, seed, steps, **shape
) -> gm.History:
    torch.manual_seed(seed)
    task = gm.modular_task(operation, shape["modulus"], train_fraction=train_fraction, seed=seed)
    model = Encoder(**shape) if family == "torch's encoder" else Decoder(**shape)
    optimizer = torch.optim.AdamW(
        model.parameters(), lr, (0.9, 0.98), 1e-8, weight_decay, fused=True
    )
    warm_up = torch.optim.lr_scheduler.LinearLR(optimizer, 0.1, total_iters=100)
    options = {"steps": steps, "batch_size": batch_size, "seed": seed, "scheduler": warm_up}
    return train_until(0.95, model, optimizer, task, **options)
