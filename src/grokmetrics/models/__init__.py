"""Reference models for modular tasks. Both map (n, 2) residues to (n, modulus) logits."""

from grokmetrics.models._mlp import EmbeddingMLP
from grokmetrics.models._transformer import OneLayerTransformer

__all__ = ["EmbeddingMLP", "OneLayerTransformer"]
