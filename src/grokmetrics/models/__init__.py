"""Reference models for modular tasks. All map (n, 2) residues to (n, modulus) logits."""

from grokmetrics.models._mlp import EmbeddingMLP
from grokmetrics.models._one_layer import OneLayerTransformer
from grokmetrics.models._transformer import Transformer

__all__ = ["EmbeddingMLP", "OneLayerTransformer", "Transformer"]
