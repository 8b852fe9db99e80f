"""The network of "The fading slate"."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grokmetrics._support import checks
from grokmetrics.models._kernels import gather_sum, linear
from grokmetrics.models._pairs import PairModel, pair_rows


class EmbeddingMLP(PairModel):
    """`readout(relu(hidden([embed(a), embed(b)])))`, with torch's default initialisation.

    The first layer is linear, so it is applied to the table's `modulus` rows and the results
    are gathered: the same function as concatenating, for a fraction of the arithmetic. Forward
    hooks on `hidden` and `activation` see the true (n, hidden_dim) pre-activations and
    activations. `embed` is read, not called, so hooks on it do not fire.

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
        self.hidden = _PairLinear(2 * embed_dim, checks.integer("hidden_dim", hidden_dim, 1))
        self.activation = nn.ReLU()
        self.readout = _Linear(hidden_dim, modulus)

    def forward(self, inputs: Tensor) -> Tensor:
        """Maps residues (n, 2) to logits (n, modulus)."""
        rows = pair_rows(inputs, self.modulus)
        logits: Tensor = self.readout(self.activation(self.hidden(self.embed.weight, rows)))
        return logits


class _PairLinear(nn.Linear):
    """A linear layer on two concatenated rows of a table, which it never concatenates."""

    def forward(self, table: Tensor, rows: Tensor) -> Tensor:  # type: ignore[override]
        halves = torch.cat(self.weight.chunk(2, dim=1))
        per_token = linear(table, halves, F.pad(self.bias, (0, self.out_features)))
        return gather_sum(per_token.view(-1, self.out_features), rows)


class _Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)
