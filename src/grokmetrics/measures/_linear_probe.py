"""A linear probe in closed form, from sums that are gathered a batch at a time."""

import torch
from torch import Tensor

from grokmetrics._support import randomness
from grokmetrics._support.arithmetic import own_arithmetic
from grokmetrics._support.tensors import float64

WIDEST = 1024


class LinearProbe:
    """Linear discriminant analysis for `classes` classes, or for None a ridge regression."""

    def __init__(self, classes: int | None) -> None:
        self._classes, self._count = classes, 0

    @own_arithmetic
    def add(self, values: Tensor, targets: Tensor) -> None:
        """Takes training examples: (n, ...), and classes (n,) or targets (n, outputs)."""
        if not self._count:
            self._begin(values, targets)
        features = self._features(values)
        self._count += len(features)
        self._gram += features.T @ features
        self._sum += features.sum(0)
        if self._classes is None:
            self._with_targets += targets.T @ float64(features)
            self._target_sums += targets.sum(0)
        else:
            self._with_targets.index_add_(0, targets, float64(features))
            self._target_sums += targets.bincount(minlength=self._classes)

    @own_arithmetic
    def fit(self) -> None:
        mean, sums = self._sum / self._count, self._target_sums
        scatter = self._gram - self._count * mean.outer(mean)
        least = 1e-6 * scatter.trace() + 1e-30  # above the rounding of the float32 products
        if self._classes is None:
            centered = self._with_targets - sums.outer(mean)
        else:
            centered = self._with_targets / sums.clamp_min(1)[:, None] - mean
            scatter -= (centered.T * sums) @ centered  # which leaves that within the classes
        # The fewer the examples for each feature, the more of the scatter is noise.
        ridge = 0.1 * (len(scatter) / self._count) ** 2 * scatter.diagonal().mean().abs()
        scatter.diagonal().add_(ridge + least)
        weights = torch.linalg.solve(scatter, centered.T)
        if self._classes is None:
            bias = sums / self._count
        else:
            weights *= self._count
            bias = sums.log() - (centered * weights.T).sum(1) / 2
        self._weights, self._bias = weights.float(), (bias - mean @ weights).float()

    @own_arithmetic
    def predict(self, values: Tensor) -> Tensor:
        outputs: Tensor = self._features(values) @ self._weights + self._bias
        return outputs if self._classes is None else outputs.argmax(1)

    def _begin(self, values: Tensor, targets: Tensor) -> None:
        self._origin, self._buckets = values[:1].reshape(1, -1).float().cpu().clone(), None
        if (width := self._origin.shape[1]) > WIDEST:  # features are added up, with random signs
            generator = randomness.generator(0)
            signs = 2.0 * torch.randint(2, (width,), generator=generator) - 1
            self._buckets, width = (
                (torch.randperm(width, generator=generator) % WIDEST, signs),
                WIDEST,
            )
        outputs = targets.shape[1] if self._classes is None else self._classes
        self._gram, self._sum, self._with_targets, self._target_sums = (
            torch.zeros(shape, dtype=torch.float64)
            for shape in ((width, width), (width,), (outputs, width), (outputs,))
        )

    def _features(self, values: Tensor) -> Tensor:
        """Less the first example's, so that one that never varies is 0, even if it is infinite."""
        features = (values.reshape(len(values), -1).float().cpu() - self._origin).nan_to_num_(
            0, 0, 0
        )
        if self._buckets is None:
            return features
        buckets, signs = self._buckets
        return features.new_zeros(len(features), WIDEST).index_add_(1, buckets, features * signs)
