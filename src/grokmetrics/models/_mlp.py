"""The network of "The fading slate"."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grokmetrics._support import checks
from grokmetrics.models._kernels import gather_sum, linear, relu_layer
from grokmetrics.models._pairs import PairModel, are_stock, pair_rows


class EmbeddingMLP(PairModel):
    """`readout(relu(hidden([embed(a), embed(b)])))`, with torch's default initialization.

    Its sites are `embed` (n, 2, embed_dim), `hidden` and `activation` (n, hidden_dim), and
    `readout`. Each is a stock torch module, which you may call, hook, prune or replace.

    While none is hooked or changed, the first layer is applied to the table's `modulus` rows and
    the results are gathered: the same function, for a fraction of the arithmetic.

    Source: Mahapatra (2026), "The fading slate".

    Examples:
        >>> model = EmbeddingMLP(59)
        >>> model(torch.tensor([[3, 57]])).shape
        torch.Size([1, 59])
        >>> sum(parameter.numel() for parameter in model.parameters())
        88507
    """

    def __init__(self, modulus: int = 59, *, embed_dim: int = 128, hidden_dim: int = 256) -> None:
        super().__init__()
        self.modulus = checks.integer("modulus", modulus, 2)
        self.embed = nn.Embedding(modulus, checks.integer("embed_dim", embed_dim, 1))
        self.hidden = nn.Linear(2 * embed_dim, checks.integer("hidden_dim", hidden_dim, 1))
        self.activation = nn.ReLU()
        self.readout = nn.Linear(hidden_dim, modulus)

    def forward(self, inputs: Tensor) -> Tensor:
        """Maps residues (n, 2) to logits (n, modulus)."""
        rows = pair_rows(inputs, self.modulus)
        has_tables = are_stock(nn.Embedding, self.embed) and are_stock(nn.Linear, self.hidden)
        has_stock_readout = are_stock(nn.Linear, self.readout)
        if not has_tables or self.hidden.bias is None:
            hidden = self.hidden(self.embed(inputs.long()).flatten(1))
        elif has_stock_readout and are_stock(nn.ReLU, self.activation):
            return relu_layer(self._by_token(), rows, None, self.readout.weight, self.readout.bias)
        else:
            hidden = gather_sum(self._by_token(), rows)
        neurons = self.activation(hidden)
        if has_stock_readout:
            return linear(neurons, self.readout.weight, self.readout.bias)
        logits: Tensor = self.readout(neurons)
        return logits

    def _by_token(self) -> Tensor:
        """What each token adds to the hidden layer from each side: (2 * modulus, hidden_dim)."""
        halves, width = torch.cat(self.hidden.weight.chunk(2, dim=1)), self.hidden.out_features
        bias_on_the_left = F.pad(self.hidden.bias, (0, width))
        return linear(self.embed.weight, halves, bias_on_the_left).view(-1, width)
