"""What a researcher would write without this library."""

import torch
import torch.nn.functional as F
from torch import nn

RECIPE = {"lr": 1e-3, "betas": (0.9, 0.98), "weight_decay": 1.0}


def plain_mlp(modulus: int, neurons: int = 256) -> nn.Module:
    return nn.Sequential(
        nn.Embedding(modulus, 128),
        nn.Flatten(),
        nn.Linear(256, neurons),
        nn.ReLU(),
        nn.Linear(neurons, modulus),
    )


class PlainTransformer(nn.Module):
    """Power et al.'s model from torch's own layers, on "a op b =" """

    def __init__(self, modulus: int) -> None:
        super().__init__()
        self.embed, self.position = nn.Embedding(modulus + 2, 128), nn.Embedding(4, 128)
        layer = nn.TransformerEncoderLayer(128, 4, 512, dropout=0.0, batch_first=True)
        self.encoder, self.readout = nn.TransformerEncoder(layer, 2), nn.Linear(128, modulus, False)
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(4))

    @torch.no_grad()
    def like(self, ours: nn.Module) -> PlainTransformer:
        """With the weights of a `Transformer`."""
        self.embed, self.position, self.readout = ours.embed, ours.position, ours.readout
        for layer, block in zip(self.encoder.layers, ours.blocks, strict=True):
            attention, projections = layer.self_attn, (block.query, block.key, block.value)
            attention.in_proj_weight.copy_(torch.cat([each.weight for each in projections]))
            attention.in_proj_bias.copy_(torch.cat([each.bias for each in projections]))
            attention.out_proj, layer.norm1 = block.output, block.attention_norm
            layer.linear1, layer.linear2, layer.norm2 = block.mlp_in, block.mlp_out, block.mlp_norm
        return self

    def forward(self, pairs):
        (a, b), sign = pairs.T, self.readout.out_features
        tokens = torch.stack([a, a * 0 + sign, b, a * 0 + sign + 1], 1)
        stream = self.encoder(self.embed(tokens) + self.position.weight, self.mask, is_causal=True)
        return self.readout(stream[:, -1])


def plain_loop(model: nn.Module, inputs, labels, steps: int, read=lambda logits: logits) -> None:
    """Default AdamW, and no logging at all."""
    optimizer = torch.optim.AdamW(model.parameters(), **RECIPE)
    for _ in range(steps):
        optimizer.zero_grad()
        F.cross_entropy(read(model(inputs)), labels).backward()
        optimizer.step()


@torch.no_grad()
def plain_scores(model: nn.Module, inputs, labels) -> tuple[float, float]:
    """The loss and the accuracy."""
    model.eval()
    logits = model(inputs)
    model.train()
    accuracy = (logits.argmax(1) == labels).float().mean()
    return F.cross_entropy(logits, labels).item(), accuracy.item()
