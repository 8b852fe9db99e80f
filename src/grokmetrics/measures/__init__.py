"""Pure measures and ablations. They work on anyone's network, directly or in a `Tracker`."""

from grokmetrics.measures._ablation import ablate
from grokmetrics.measures._ablation_curve import AblationCurve, ablation_curve
from grokmetrics.measures._algorithm import (
    Algorithm,
    circularity,
    clock_or_pizza,
    distance_irrelevance,
    gradient_symmetricity,
)
from grokmetrics.measures._answer import AnswerShares, answer_shares
from grokmetrics.measures._attention import attention
from grokmetrics.measures._evaluation import Evaluation, evaluate
from grokmetrics.measures._keys import key_components
from grokmetrics.measures._logits import pair_logits
from grokmetrics.measures._neurons import Neurons, neuron_components
from grokmetrics.measures._norms import distance_from, parameter_norms, weight_norm
from grokmetrics.measures._probe import Probe, probe
from grokmetrics.measures._progress import ControlledScore, excluded_loss, restricted_loss
from grokmetrics.measures._representation import (
    Sparsity,
    activation_sparsity,
    effective_rank,
    feature_similarity,
    local_complexity,
    softmax_collapse,
)
from grokmetrics.measures._sharpness import sharpness
from grokmetrics.measures._similarity import Similarity, logit_similarity
from grokmetrics.measures._spectrum import (
    Concentration,
    chance_wave_share,
    circle,
    concentration,
    drop_frequencies,
    fourier_power,
    gini,
    keep_frequencies,
    top_frequencies,
    wave_share,
)
from grokmetrics.sites import EmbeddingTable

__all__ = [
    "AblationCurve",
    "Algorithm",
    "AnswerShares",
    "Concentration",
    "ControlledScore",
    "EmbeddingTable",
    "Evaluation",
    "Neurons",
    "Probe",
    "Similarity",
    "Sparsity",
    "ablate",
    "ablation_curve",
    "activation_sparsity",
    "answer_shares",
    "attention",
    "chance_wave_share",
    "circle",
    "circularity",
    "clock_or_pizza",
    "concentration",
    "distance_from",
    "distance_irrelevance",
    "drop_frequencies",
    "effective_rank",
    "evaluate",
    "excluded_loss",
    "feature_similarity",
    "fourier_power",
    "gini",
    "gradient_symmetricity",
    "keep_frequencies",
    "key_components",
    "local_complexity",
    "logit_similarity",
    "neuron_components",
    "pair_logits",
    "parameter_norms",
    "probe",
    "restricted_loss",
    "sharpness",
    "softmax_collapse",
    "top_frequencies",
    "wave_share",
    "weight_norm",
]
