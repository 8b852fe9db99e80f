"""Where in a model: rows of a parameter, a module's activations, or attention heads."""

from grokmetrics.sites._activations import Activations, survey
from grokmetrics.sites._heads import KNOWN_FORMS, Heads, patterns_of
from grokmetrics.sites._passage import Passage, watch
from grokmetrics.sites._preactivations import NONLINEARITIES, Preactivations
from grokmetrics.sites._site import Site
from grokmetrics.sites._table import EmbeddingTable

__all__ = [
    "KNOWN_FORMS",
    "NONLINEARITIES",
    "Activations",
    "EmbeddingTable",
    "Heads",
    "Passage",
    "Preactivations",
    "Site",
    "patterns_of",
    "survey",
    "watch",
]
