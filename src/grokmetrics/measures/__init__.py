"""Pure measures and ablations. They work on anyone's network, directly or in a `Tracker`."""

from grokmetrics.measures._ablation import AblationCurve, ablate, ablation_curve
from grokmetrics.measures._algorithm import (
    Algorithm,
    circularity,
    clock_or_pizza,
    distance_irrelevance,
    gradient_symmetricity,
)
from grokmetrics.measures._evaluation import Evaluation, evaluate
from grokmetrics.measures._fourier import (
    chance_wave_share,
    circle,
    drop_frequencies,
    fourier_power,
    gini,
    keep_frequencies,
    top_frequencies,
    wave_share,
)
from grokmetrics.measures._logits import pair_logits
from grokmetrics.measures._norms import distance_from, parameter_norms, weight_norm
from grokmetrics.measures._progress import ControlledScore, excluded_loss, restricted_loss
from grokmetrics.measures._representation import (
    Sparsity,
    activation_sparsity,
    effective_rank,
    local_complexity,
    softmax_collapse,
)
from grokmetrics.measures._table import EmbeddingTable

# isort: split
# For the layers above, and not for users.
from grokmetrics.measures._evaluation import Loss as Loss
from grokmetrics.measures._evaluation import summed_scores as summed_scores
from grokmetrics.measures._fourier import wave_shares as wave_shares
from grokmetrics.measures._norms import is_buffer as is_buffer

__all__ = [
    "AblationCurve",
    "Algorithm",
    "ControlledScore",
    "EmbeddingTable",
    "Evaluation",
    "Sparsity",
    "ablate",
    "ablation_curve",
    "activation_sparsity",
    "chance_wave_share",
    "circle",
    "circularity",
    "clock_or_pizza",
    "distance_from",
    "distance_irrelevance",
    "drop_frequencies",
    "effective_rank",
    "evaluate",
    "excluded_loss",
    "fourier_power",
    "gini",
    "gradient_symmetricity",
    "keep_frequencies",
    "local_complexity",
    "pair_logits",
    "parameter_norms",
    "restricted_loss",
    "softmax_collapse",
    "top_frequencies",
    "wave_share",
    "weight_norm",
]
