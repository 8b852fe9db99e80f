"""Two operations with a faster CPU kernel behind them.

The stock operation is each kernel's oracle in the tests. It is also the path on other devices,
in other dtypes, and under autocast, `torch.func` and `torch.compile`.
"""

# ruff: noqa: SLF001  (the kernels are private to torch)
import functools
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Below this many multiply-adds, an autograd function costs more than its kernel saves.
_MIN_PRODUCT = 2**23


def is_eager_cpu(tensor: Tensor) -> bool:
    """Whether the values can be read for free, with no tracer or transform in between."""
    return (
        not torch.compiler.is_compiling()
        and tensor.is_cpu
        and type(tensor) in (Tensor, nn.Parameter)
        and torch._C._get_tracing_state() is None
        and not torch._C._are_functorch_transforms_active()
    )


def _suits_kernel(tensor: Tensor) -> bool:
    return (
        is_eager_cpu(tensor)
        and tensor.dtype is torch.float32
        and not torch.is_autocast_enabled("cpu")
        and torch.autograd.forward_ad._current_level < 0
    )


@functools.cache
def _onednn_is_faster() -> bool:
    # MKL, torch's default, takes a slow path on AMD processors. Going by the vendor and not by a
    # timing keeps every run on one machine bit-identical.
    cpu = Path("/proc/cpuinfo")
    return (
        hasattr(torch.ops.mkldnn, "_linear_pointwise")
        and cpu.exists()
        and "AuthenticAMD" in cpu.read_text()
    )


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`."""
    if (
        _suits_kernel(inputs)
        and type(weight) in (Tensor, nn.Parameter)
        and inputs.ndim == 2
        and inputs.shape[0] * weight.numel() >= _MIN_PRODUCT
        and _onednn_is_faster()
    ):
        outputs: Tensor = _OneDNNLinear.apply(inputs, weight, bias)  # type: ignore[no-untyped-call]
        return outputs
    return F.linear(inputs, weight, bias)


def _onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return outputs


class _OneDNNLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return _onednn_linear(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        inputs, weight = ctx.saved_tensors
        product = _onednn_linear if _is_first_order(grad) else F.linear
        bias_grad = grad.sum(0) if ctx.needs_input_grad[2] else None
        weight_grad = product(grad.T, inputs.T)  # first, so that the next is still in cache after
        return product(grad, weight.T), weight_grad, bias_grad


def _is_first_order(grad: Tensor) -> bool:
    return (
        not torch.is_grad_enabled()
        and _suits_kernel(grad)
        and not torch._C._functorch.is_legacy_batchedtensor(grad)
    )


def gather_sum(table: Tensor, rows: Tensor, weights: Tensor | None = None) -> Tensor:
    """`out[i] = sum over j of weights[i, j] * table[rows[i, j]]`, with weights of 1 by default."""
    if _suits_kernel(table):
        total: Tensor = _EmbeddingBag.apply(table, rows, weights)  # type: ignore[no-untyped-call]
        return total
    if weights is None:
        weights = torch.ones_like(rows, dtype=table.dtype)
    # As a product with one-hot rows, the backward pass is deterministic on a GPU too.
    return _spread(rows, weights, len(table)) @ table


def _spread(rows: Tensor, weights: Tensor, size: int) -> Tensor:
    return weights.new_zeros(len(rows), size).scatter_add(1, rows, weights)


class _EmbeddingBag(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor, weights: Tensor | None) -> Tensor:
        ctx.save_for_backward(table, rows, weights)
        return _bag(table, rows.flatten(), torch.arange(0, rows.numel(), rows.shape[1]), weights)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, Tensor | None]:
        table, rows, weights = ctx.saved_tensors
        if not _is_first_order(grad):
            scale = torch.ones_like(rows, dtype=grad.dtype) if weights is None else weights
            weights_grad = None if weights is None else (grad @ table.T).gather(1, rows)
            return _spread(rows, scale, len(table)).T @ grad, None, weights_grad

        # A table row's gradient is itself a bag: that of the examples which read the row.
        grad, width = grad.contiguous(), rows.shape[1]
        _hold_if_highest(grad)
        order, readers, starts = _readers(rows.numpy().tobytes(), width, table.shape[0])
        scale = None if weights is None else weights.take(order)
        table_grad = _bag(grad, readers, starts, scale)
        if weights is None:
            return table_grad, None, None
        example = torch.arange(rows.shape[0])
        weights_grad = torch.ops.aten._embedding_bag_per_sample_weights_backward(
            grad, table, rows.flatten(), example * width, example.repeat_interleave(width), 0
        )
        return table_grad, None, weights_grad.view_as(weights)


_held: list[Tensor] = []


def _hold_if_highest(buffer: Tensor) -> None:
    """Keeps one buffer of under 32 MB alive: the one that lies highest on the heap.

    When the top of the heap falls free, glibc returns it to the system, and the next step faults
    every activation in again, for up to a third of its time. Under a live buffer they are reused.
    """
    address = buffer.data_ptr()
    is_on_heap = buffer.nbytes < 2**25 and address % 4096 != 64  # else it has pages of its own
    if is_on_heap and all(address > each.data_ptr() for each in _held):
        _held[:] = [buffer]


@functools.lru_cache(maxsize=1)  # full-batch training asks the same at every step
def _readers(rows: bytes, width: int, size: int) -> tuple[Tensor, ...]:
    """The order that sorts the lookups by row, their examples, and where each row's run starts."""
    flat = np.frombuffer(rows, np.int64)
    order = flat.astype(np.min_scalar_type(size)).argsort(kind="stable")  # narrow: a radix sort
    counts = np.bincount(flat, minlength=size)
    return tuple(map(torch.from_numpy, (order, order // width, counts.cumsum() - counts)))


def _bag(table: Tensor, rows: Tensor, starts: Tensor, weights: Tensor | None) -> Tensor:
    # Detached, or torch also builds the indices for a backward pass of its own.
    weights = None if weights is None else weights.detach().flatten()
    return torch.embedding_bag(table.detach(), rows, starts, per_sample_weights=weights)[0]
