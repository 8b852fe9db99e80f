"""The transformer of Power et al. (2022), which most of the field trains."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grokmetrics._support import checks
from grokmetrics.models._kernels import linear
from grokmetrics.models._pairs import PairModel, are_stock, is_intercepted


class Transformer(PairModel):
    """Causal layers with LayerNorm on the tokens "a op b =", read at the last position.

    Each block computes what `nn.TransformerEncoderLayer` does with ReLU and no dropout, and starts
    as it does. Positions are learned. `embed.weight` has `modulus + 2` rows, of which the last two
    are "op" and "=". Every layer is a module that you may hook, prune or replace.

    While none is hooked or changed, a shortcut gives the same function for about 40% of the
    arithmetic. The first two positions depend on a alone, so they are computed once for each token,
    and only the last position leaves the last block.

    Source: Power et al. (2022), "Grokking: generalization beyond overfitting on small algorithmic
    datasets", arXiv:2201.02177.

    Args:
        modulus: The number of residues or group elements.
        layers: The number of blocks.
        embed_dim: The width of the residual stream.
        heads: The attention heads in each block.
        hidden_dim: The neurons in each block.
        norm_first: Normalize before each half of a block and before the readout. By default it is
            done after each half, as in the paper.
        tied: Read the logits out with the embedding's own rows. Both embeddings then start with
            deviation `1 / sqrt(embed_dim)`, so that the first logits are of the usual size.

    Examples:
        >>> Transformer(97)(torch.tensor([[3, 57]])).shape
        torch.Size([1, 97])
    """

    def __init__(
        self,
        modulus: int,
        *,
        layers: int = 2,
        embed_dim: int = 128,
        heads: int = 4,
        hidden_dim: int = 512,
        norm_first: bool = False,
        tied: bool = False,
    ) -> None:
        super().__init__()
        self.modulus = checks.integer("modulus", modulus, 2)
        if checks.integer("embed_dim", embed_dim, 1) % checks.integer("heads", heads, 1):
            raise ValueError(f"heads is {heads}. Pass a divisor of embed_dim, {embed_dim}.")
        self.embed, self.position = nn.Embedding(modulus + 2, embed_dim), nn.Embedding(4, embed_dim)
        self.blocks = nn.ModuleList(
            Block(embed_dim, heads, checks.integer("hidden_dim", hidden_dim, 1), norm_first)
            for _ in range(checks.integer("layers", layers, 1))
        )
        self.norm = nn.LayerNorm(embed_dim) if norm_first else nn.Identity()
        self.readout = nn.Linear(embed_dim, modulus + 2 * tied, bias=False)
        if tied:
            self.readout.weight = self.embed.weight
            for table in (self.embed, self.position):
                nn.init.normal_(table.weight, std=embed_dim**-0.5)

    def forward(self, inputs: Tensor) -> Tensor:
        """Maps residues (n, 2) to logits (n, modulus)."""
        self.check_inputs(inputs)
        a, b = inputs.long().unbind(1)
        if len(inputs) > self.modulus and self._is_as_built(inputs):
            last = self._shortcut(a, b)
        else:
            tokens = torch.stack([a, a * 0 + self.modulus, b, a * 0 + self.modulus + 1], 1)
            stream = self.embed(tokens) + self.position(torch.arange(4, device=tokens.device))
            for block in self.blocks:
                stream = block(stream)
            last = stream[:, -1]
        return _through(self.readout, self.norm(last))[:, : self.modulus]

    def _is_as_built(self, inputs: Tensor) -> bool:
        """Whether nobody would notice that the blocks see other rows than the examples'."""
        return (
            not is_intercepted(inputs)
            and are_stock(nn.Embedding, self.embed, self.position)
            and all(type(block) is Block and block.is_as_built() for block in self.blocks)
        )

    def _shortcut(self, a: Tensor, b: Tensor) -> Tensor:
        """The stream at "=". Its halves are "a op" for each token, and "b =" for each pair."""
        residues, signs = self.embed.weight[: self.modulus], self.embed.weight[self.modulus :]
        front, back = (
            torch.stack([residues, sign.expand_as(residues)], 1) + positions
            for sign, positions in zip(signs, self.position.weight.chunk(2), strict=True)
        )
        for depth, block in enumerate(self.blocks):
            assert isinstance(block, Block)
            is_last = depth == len(self.blocks) - 1
            front_query, *front_pairs = block.queries_keys_values(front)
            query, *back_pairs = block.queries_keys_values(back, only_last_query=is_last)
            if depth == 0:  # so far "b =" has depended on b alone
                back, query, *back_pairs = (_rows(each, b) for each in (back, query, *back_pairs))
            key, value = (
                torch.cat([_rows(early, a), late], 1)
                for early, late in zip(front_pairs, back_pairs, strict=True)
            )
            back = block.after_attention(
                back[:, -query.shape[1] :], block.attend(query, key, value)
            )
            if not is_last:
                front = block.after_attention(front, block.attend(front_query, *front_pairs))
        return back[:, -1]


class Block(nn.Module):
    """Attention and then an MLP, each added to the stream (n, positions, width)."""

    def __init__(self, width: int, heads: int, hidden_dim: int, norm_first: bool) -> None:
        super().__init__()
        self.heads, self.norm_first = heads, norm_first
        self.query, self.key, self.value = (nn.Linear(width, width) for _ in range(3))
        self.output, self.attention_norm = nn.Linear(width, width), nn.LayerNorm(width)
        self.mlp_in, self.activation = nn.Linear(width, hidden_dim), nn.ReLU()
        self.mlp_out, self.mlp_norm = nn.Linear(hidden_dim, width), nn.LayerNorm(width)
        for layer in (self.query, self.key, self.value):
            nn.init.xavier_uniform_(layer.weight, gain=0.5**0.5)  # torch draws the three as one
        for layer in (self.query, self.key, self.value, self.output):
            nn.init.zeros_(layer.bias)

    def forward(self, stream: Tensor) -> Tensor:
        return self.after_attention(stream, self.attend(*self.queries_keys_values(stream)))

    def queries_keys_values(self, stream: Tensor, *, only_last_query: bool = False) -> list[Tensor]:
        read = self.attention_norm(stream) if self.norm_first else stream
        query = _through(self.query, read[:, -1:] if only_last_query else read)
        return [query, _through(self.key, read), _through(self.value, read)]

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """The heads' outputs side by side. The queries are those of the last positions."""
        query, key, value = (each.unflatten(2, (self.heads, -1)) for each in (query, key, value))
        # With so few positions, multiplying and summing beats a batch of tiny matrix products.
        scores = (query[:, :, None] * key[:, None]).sum(4).movedim(3, 1) / query.shape[3] ** 0.5
        queries, keys = scores.shape[2:]
        future = scores.new_full((queries, keys), -torch.inf).triu(keys - queries + 1)
        pattern: Tensor = (scores + future).softmax(-1)  # (examples, heads, queries, keys)
        return (pattern.movedim(1, 3).contiguous()[..., None] * value[:, None]).sum(2).flatten(2)

    def after_attention(self, stream: Tensor, heads: Tensor) -> Tensor:
        stream = stream + _through(self.output, heads)
        if self.norm_first:
            return stream + self._mlp(self.mlp_norm(stream))
        stream = self.attention_norm(stream)
        normalized: Tensor = self.mlp_norm(stream + self._mlp(stream))
        return normalized

    def _mlp(self, stream: Tensor) -> Tensor:
        return _through(self.mlp_out, self.activation(_through(self.mlp_in, stream)))

    def is_as_built(self) -> bool:
        products = (self.query, self.key, self.value, self.output, self.mlp_in, self.mlp_out)
        return (
            are_stock(Block, self)
            and are_stock(nn.Linear, *products)
            and are_stock(nn.LayerNorm, self.attention_norm, self.mlp_norm)
            and are_stock(nn.ReLU, self.activation)
        )


def _through(layer: nn.Linear, values: Tensor) -> Tensor:
    """`layer(values)`, by the faster product while nobody watches the layer."""
    if not are_stock(nn.Linear, layer):
        outputs: Tensor = layer(values)
        return outputs
    return linear(values.flatten(0, -2), layer.weight, layer.bias).view(
        *values.shape[:-1], layer.out_features
    )


def _rows(table: Tensor, tokens: Tensor) -> Tensor:
    return F.embedding(tokens, table.flatten(1)).view(-1, *table.shape[1:])
