"""What the layers above take from here. None of it is for users."""

from grokmetrics.measures._ablation import DRAWS, SAMPLE, ablated_accuracy
from grokmetrics.measures._chance import chance_concentration
from grokmetrics.measures._evaluation import accuracy_of, evaluation_of, loss_of_the_mean
from grokmetrics.measures._keys import keys_and_similarity
from grokmetrics.measures._neurons import CLUSTERED
from grokmetrics.measures._norms import is_buffer
from grokmetrics.measures._scores import example_scores, mean_scores

__all__ = [
    "CLUSTERED",
    "DRAWS",
    "SAMPLE",
    "ablated_accuracy",
    "accuracy_of",
    "chance_concentration",
    "evaluation_of",
    "example_scores",
    "is_buffer",
    "keys_and_similarity",
    "loss_of_the_mean",
    "mean_scores",
]
