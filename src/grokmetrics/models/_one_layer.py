"""The transformer of Nanda et al. (2023)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grokmetrics._support import checks
from grokmetrics.models._kernels import gather_sum, linear, relu_layer
from grokmetrics.models._pairs import PairModel, are_stock, is_intercepted, pair_rows


class OneLayerTransformer(PairModel):
    """One causal layer on the tokens [a, b, =], read at the last position.

    Positions are learned, there is no LayerNorm, only the ReLU MLP has biases (zero at first),
    and the readout is untied. Weights start normal with deviation `1 / sqrt(embed_dim)`.
    `embed.weight` has `modulus + 1` rows, of which the last is "=".

    Only the last position is computed. Besides its layers, the sites are `attention`
    (n, heads, 3), `head_outputs` (n, heads, width), `residual_mid`, `activation` and
    `residual_out`. Each is a stock torch module, which you may call, hook, prune or replace.

    While none but `activation` is hooked or changed, a shortcut gives the same function. The query
    is the same for every input, so scores and values are tables over (token, position), and
    everything linear is applied to those tables before they are gathered.

    Source: Nanda et al. (2023), "Progress measures for grokking via mechanistic
    interpretability", arXiv:2301.05217.

    Examples:
        >>> OneLayerTransformer(113)(torch.tensor([[3, 57]])).shape
        torch.Size([1, 113])
    """

    def __init__(
        self, modulus: int = 113, *, embed_dim: int = 128, heads: int = 4, hidden_dim: int = 512
    ) -> None:
        super().__init__()
        self.modulus = checks.integer("modulus", modulus, 2)
        self.heads = checks.integer("heads", heads, 1)
        if checks.integer("embed_dim", embed_dim, 1) % heads:
            raise ValueError(f"heads is {heads}. Pass a divisor of embed_dim, {embed_dim}.")
        self.embed = nn.Embedding(modulus + 1, embed_dim)
        self.position = nn.Embedding(3, embed_dim)
        self.query = nn.Linear(embed_dim, embed_dim, bias=False)
        self.key = nn.Linear(embed_dim, embed_dim, bias=False)
        self.value = nn.Linear(embed_dim, embed_dim, bias=False)
        self.output = nn.Linear(embed_dim, embed_dim, bias=False)
        self.mlp_in = nn.Linear(embed_dim, checks.integer("hidden_dim", hidden_dim, 1))
        self.activation = nn.ReLU()
        self.mlp_out = nn.Linear(hidden_dim, embed_dim)
        self.readout = nn.Linear(embed_dim, modulus, bias=False)
        self.attention, self.head_outputs = nn.Softmax(-1), nn.Identity()
        self.residual_mid, self.residual_out = nn.Identity(), nn.Identity()
        for name, parameter in self.named_parameters():
            nn.init.normal_(parameter, std=0 if name.endswith("bias") else embed_dim**-0.5)

    def forward(self, inputs: Tensor) -> Tensor:
        """Maps residues (n, 2) to logits (n, modulus)."""
        rows = pair_rows(inputs, self.modulus)
        if self._is_as_built() and not is_intercepted(inputs):
            return self._from_tables(rows)
        tokens = F.pad(inputs.long(), (0, 1), value=self.modulus)
        stream = self.embed(tokens) + self.position(torch.arange(3, device=tokens.device))
        query = self.query(stream[:, -1]).unflatten(1, (self.heads, -1))
        key, value = (f(stream).unflatten(2, (self.heads, -1)) for f in (self.key, self.value))
        scores = torch.einsum("nhd,nthd->nht", query, key) / query.shape[2] ** 0.5
        if are_stock(nn.Softmax, self.attention) and self.attention.dim == -1:
            attention = scores[:, :, None].softmax(-1)[:, :, 0]  # in the form that `Heads` knows
        else:
            attention = self.attention(scores)
        heads = self.head_outputs(torch.einsum("nht,nthd->nhd", attention, value))
        stream = self.residual_mid(stream[:, -1] + self.output(heads.flatten(1)))
        stream = self.residual_out(stream + self.mlp_out(self.activation(self.mlp_in(stream))))
        logits: Tensor = self.readout(stream)
        return logits

    def _is_as_built(self) -> bool:
        """Whether the shortcut may pass by every module but `activation`."""
        unbiased = (self.query, self.key, self.value, self.output, self.readout)
        return (
            are_stock(nn.Embedding, self.embed, self.position)
            and are_stock(nn.Linear, *unbiased, self.mlp_in, self.mlp_out)
            and are_stock(nn.Softmax, self.attention)
            and are_stock(nn.Identity, self.head_outputs, self.residual_mid, self.residual_out)
            and self.attention.dim == -1
            and all(layer.bias is None for layer in unbiased)
            and all(layer.bias is not None for layer in (self.mlp_in, self.mlp_out))
        )

    def _from_tables(self, operand_rows: Tensor) -> Tensor:
        embed, position, heads = self.embed.weight, self.position.weight, self.heads
        equals = embed[-1] + position[2]
        # "=" comes first, so that a token past the modulus falls off the table's end.
        tokens = torch.cat([equals[None], (embed[:-1, None] + position[:2]).flatten(0, 1)])
        rows = F.pad(operand_rows + 1, (1, 0))  # (n, 3)

        query = (self.query.weight @ equals).view(heads, 1, -1) / (len(equals) // heads) ** 0.5
        scores = tokens @ (query @ self.key.weight.view(heads, -1, len(equals)))[:, 0].T
        attention = F.embedding(rows.T, scores).softmax(0).transpose(0, 1).flatten(1)
        slots = (rows[..., None] * heads + torch.arange(heads, device=rows.device)).flatten(1)
        values = F.linear(tokens, self.value.weight).unflatten(1, (heads, -1))

        def through(weight: Tensor, bias: Tensor) -> Tensor:
            """What each token and head adds to a linear map of the stream after attention."""
            per_head = (weight @ self.output.weight).unflatten(1, (heads, -1))
            table = torch.einsum("thv,ohv->tho", values, per_head)
            # Each head's attention sums to one, so constants can ride in the table.
            return (table + (weight @ equals + bias) / heads).flatten(0, 1)

        readout = self.readout.weight
        skip = gather_sum(through(readout, readout @ self.mlp_out.bias), slots, attention)
        to_neurons = through(self.mlp_in.weight, self.mlp_in.bias)
        from_neurons = readout @ self.mlp_out.weight
        if are_stock(nn.ReLU, self.activation):
            return relu_layer(to_neurons, slots, attention, from_neurons, None) + skip
        neurons = self.activation(gather_sum(to_neurons, slots, attention))
        return linear(neurons, from_neurons) + skip
