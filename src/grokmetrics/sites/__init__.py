"""Where in a model: rows of a parameter, or a module's activations."""

from grokmetrics.sites._activations import Activations, survey
from grokmetrics.sites._preactivations import Preactivations
from grokmetrics.sites._site import Site
from grokmetrics.sites._table import EmbeddingTable

__all__ = ["Activations", "EmbeddingTable", "Preactivations", "Site", "survey"]
