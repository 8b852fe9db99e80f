"""The largest curvature of the loss."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
lazy from scipy.sparse.linalg import LinearOperator, eigsh

from grokmetrics._support import checks, randomness
from grokmetrics._support.arithmetic import autocast_only_on
from grokmetrics._support.modules import BATCH_SIZE, batches, evaluating
from grokmetrics._support.tensors import Array, as_tensor, float64
from grokmetrics.history import Floats
from grokmetrics.tasks import Loss
from grokmetrics.tasks.internal import IGNORED, Objective, Readout, aligned_labels

_LANCZOS_VECTORS = 10  # each as large as the model, in float64
_TOLERANCE = 0.005  # on the residual, which bounds the eigenvalue's error


def sharpness(
    model: nn.Module,
    inputs: Array,
    labels: Array,
    *,
    batch_size: int = BATCH_SIZE,
    position: int | None = None,
    loss: str | Loss | None = None,
) -> float:
    """The largest eigenvalue of the mean loss's Hessian in the trainable weights, to within 1%.

    It is the most positive one, even where a negative one is larger in size. SciPy's Lanczos
    iteration finds it from some 10 to 30 Hessian-vector products, each of which costs about three
    training steps on these examples. The model runs in eval mode, and its gradients and the random
    state are left alone. Weight decay is not part of the loss.

    Source: Cohen et al. (2021), arXiv:2103.00065.

    Args:
        model: As for `evaluate`, like the other arguments.
        inputs: (n, ...). A fixed sample of the training set is much cheaper than all of it.
        labels: Their labels.
        batch_size: The examples in one pass, which bounds the memory and not the result.
        position: For a model that returns logits for each.
        loss: As for `Task`.

    Returns:
        The eigenvalue, or NaN if the loss is not finite.

    Examples:
        >>> inputs, targets = torch.tensor([[3.0, 0.0], [0.0, 1.0]]), torch.tensor([0.5, 2.0])
        >>> round(sharpness(nn.Linear(2, 1, bias=False), inputs, targets), 3)  # 2 XᵀX / n
        9.0
    """
    with torch.inference_mode(False), randomness.preserved(), autocast_only_on(()):
        # Cloned, since tensors from inference mode cannot enter a graph.
        inputs, labels = as_tensor(inputs).clone(), as_tensor(labels).clone()
        objective = Objective.of(labels, loss, position)
        readout = Readout(model, objective)
        weights = [each for each in readout.model.parameters() if each.requires_grad]
        if not weights:
            raise ValueError("model has no trainable weights. Call model.requires_grad_() first.")
        with evaluating(readout.model):
            next(readout.labeled(inputs, labels, checks.integer("batch_size", batch_size, 1)))
            # Once a network fits, float32 rounds its right class's curvature away.
            if objective.loss == "cross_entropy":
                readout.objective = replace(objective, loss="cross_entropy64")
            # Fused attention has no second derivative.
            with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH):
                product = _hessian_product(readout, weights, inputs, labels, batch_size)
                return _largest_eigenvalue(product, sum(each.numel() for each in weights))


def _hessian_product(
    readout: Readout, weights: list[nn.Parameter], inputs: Tensor, labels: Tensor, batch_size: int
) -> Callable[[Floats], Floats]:
    parts = aligned_labels(readout.model, inputs, labels).split(batch_size)
    counts = [len(p) if p.is_floating_point() else int((p != IGNORED).sum()) for p in parts]

    def gradients() -> Iterator[Tensor]:
        stream = batches(readout.model, inputs, batch_size)
        for batch, part, count in zip(stream, parts, counts, strict=True):
            if count:
                loss = readout.loss(readout(batch), part.to(batch.device)) * (count / sum(counts))
                yield _flat_gradient(loss, weights, is_differentiable=True)

    kept = list(gradients()) if len(parts) == 1 else None  # one batch's graph serves every product

    def product(vector: Floats) -> Floats:
        direction = torch.from_numpy(vector).flatten().to(weights[0].dtype).to(weights[0].device)
        terms = (_flat_gradient(each @ direction, weights) for each in kept or gradients())
        return float64(sum(terms, torch.zeros_like(direction)).cpu()).numpy()

    return product


def _flat_gradient(
    value: Tensor, weights: list[nn.Parameter], *, is_differentiable: bool = False
) -> Tensor:
    if not value.requires_grad:  # a loss that is linear in the weights
        return torch.cat([torch.zeros_like(each).flatten() for each in weights])
    found = torch.autograd.grad(
        value, weights, retain_graph=True, create_graph=is_differentiable, materialize_grads=True
    )
    return torch.cat([each.to_dense().flatten() for each in found])


def _largest_eigenvalue(product: Callable[[Floats], Floats], size: int) -> float:
    start = np.random.default_rng(0).standard_normal(size)
    image = product(start)
    if size == 1:
        return float(image[0] / start[0])
    scale = float(np.linalg.norm(image) / np.linalg.norm(start))
    if not 0 < scale < math.inf:
        return 0.0 if scale == 0 else math.nan
    # Scaled, since the tolerance is relative only for eigenvalues that are not tiny.
    operator = LinearOperator((size, size), lambda vector: product(vector) / scale, dtype=float)
    count = min(_LANCZOS_VECTORS, size)
    (largest,) = eigsh(
        operator, 1, which="LA", v0=image, ncv=count, tol=_TOLERANCE, return_eigenvectors=False
    )
    return float(largest * scale)
