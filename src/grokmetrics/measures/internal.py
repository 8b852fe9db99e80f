"""What the layers above take from here. None of it is for users."""

from grokmetrics.measures._ablation import DRAWS, SAMPLE, sampled
from grokmetrics.measures._evaluation import accuracy_of, evaluation_of, loss_of_the_mean
from grokmetrics.measures._keys import (
    KEY_SHARE,
    is_shown,
    ranked_by_experiment,
    shown_components,
    strict_subset,
)
from grokmetrics.measures._knockouts import Knockouts
from grokmetrics.measures._layers import Layers
from grokmetrics.measures._logits import as_pairs
from grokmetrics.measures._neurons import CLUSTERED, clustered_neurons
from grokmetrics.measures._norms import is_buffer
from grokmetrics.measures._probe import probes
from grokmetrics.measures._progress import Split
from grokmetrics.measures._scores import mean_scores, with_logit_scores
from grokmetrics.measures._similarity import similarities
from grokmetrics.measures._tables import Found, find_tables

__all__ = [
    "CLUSTERED",
    "DRAWS",
    "KEY_SHARE",
    "SAMPLE",
    "Found",
    "Knockouts",
    "Layers",
    "Split",
    "accuracy_of",
    "as_pairs",
    "clustered_neurons",
    "evaluation_of",
    "find_tables",
    "is_buffer",
    "is_shown",
    "loss_of_the_mean",
    "mean_scores",
    "probes",
    "ranked_by_experiment",
    "sampled",
    "shown_components",
    "similarities",
    "strict_subset",
    "with_logit_scores",
]
