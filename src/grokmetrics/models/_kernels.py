"""Three operations with their CPU gradients written out.

Each has a stock form, which is its oracle in the tests. That is also the path on other devices, in
other dtypes, for second derivatives, and under autocast, `torch.func` and `torch.compile`.
"""

# ruff: noqa: SLF001  (torch has no public way to ask whether a transform is active)
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.forward_ad import unpack_dual

from grokmetrics.models._products import gathered_products, product, suits_onednn

Gradients = tuple[Tensor | None, ...]


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`."""
    if _suit_kernels(inputs, weight, bias) and inputs.ndim == 2 and suits_onednn(inputs, weight):
        return _apply(_Linear, inputs.contiguous(), weight, bias)
    return F.linear(inputs, weight, bias)


def gather_sum(table: Tensor, rows: Tensor, shares: Tensor | None = None) -> Tensor:
    """`out[i] = sum over j of shares[i, j] * table[rows[i, j]]`, with shares of 1 by default."""
    if _suit_kernels(table, shares):
        return _apply(_GatherSum, table, rows, shares)
    return _stock_gather_sum(table, rows, shares)


def relu_layer(
    table: Tensor, rows: Tensor, shares: Tensor | None, weight: Tensor, bias: Tensor | None
) -> Tensor:
    """`linear(relu(gather_sum(table, rows, shares)), weight, bias)`.

    As one operation it may work in place, and so needs half the memory. Fresh memory costs page
    faults, which can take as long as the arithmetic.
    """
    if _suit_kernels(table, shares, weight, bias):
        return _apply(_ReluLayer, table, rows, shares, weight, bias)
    return _stock_relu_layer(table, rows, shares, weight, bias)


def is_eager_cpu(tensor: Tensor) -> bool:
    """Whether the values can be read for free, with no tracer or transform in between."""
    return (
        not torch.compiler.is_compiling()
        and tensor.is_cpu
        and type(tensor) in (Tensor, nn.Parameter)
        and not torch._C._are_functorch_transforms_active()
        and not torch._C._functorch.is_legacy_batchedtensor(tensor)
    )


def _suit_kernels(*tensors: Tensor | None) -> bool:
    return not torch.is_autocast_enabled("cpu") and all(
        is_eager_cpu(each) and each.dtype is torch.float32 and unpack_dual(each).tangent is None
        for each in tensors
        if each is not None
    )


def _apply(function: Any, *arguments: Tensor | None) -> Tensor:
    outputs: Tensor = function.apply(*arguments)
    return outputs


def _stock_gather_sum(table: Tensor, rows: Tensor, shares: Tensor | None) -> Tensor:
    if shares is None:
        shares = torch.ones_like(rows, dtype=table.dtype)
    # As a product with one-hot rows, the backward pass is deterministic on a GPU too.
    return shares.new_zeros(len(rows), len(table)).scatter_add(1, rows, shares) @ table


def _stock_relu_layer(
    table: Tensor, rows: Tensor, shares: Tensor | None, weight: Tensor, bias: Tensor | None
) -> Tensor:
    return F.linear(_stock_gather_sum(table, rows, shares).relu(), weight, bias)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight, bias)
        return product(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        arguments = ctx.saved_tensors
        if not _is_first_order(grad):
            return _stock_gradients(F.linear, arguments, grad)
        # On a slice, oneDNN falls back on a kernel that is a hundred times slower.
        return _linear_gradients(grad.contiguous(), *arguments)


class _GatherSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor, shares: Tensor | None) -> Tensor:
        ctx.save_for_backward(table, rows, shares)
        return _gathered(table, rows, shares)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        arguments = ctx.saved_tensors
        if not _is_first_order(grad):
            return _stock_gradients(_stock_gather_sum, arguments, grad)
        return _gather_gradients(grad.contiguous(), *arguments)


class _ReluLayer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        table, rows, shares, weight, bias = arguments
        neurons = _gathered(table, rows, shares).relu_()
        ctx.save_for_backward(*arguments, neurons)
        return product(neurons, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        *arguments, neurons = ctx.saved_tensors
        if not _is_first_order(grad):
            return _stock_gradients(_stock_relu_layer, arguments, grad)
        table, rows, shares, weight, bias = arguments
        neurons_grad, weight_grad, bias_grad = _linear_gradients(grad, neurons, weight, bias)
        relu_backward = torch.ops.aten.threshold_backward.grad_input
        relu_backward(neurons_grad, neurons, 0, grad_input=neurons_grad)
        return *_gather_gradients(neurons_grad, table, rows, shares), weight_grad, bias_grad


def _is_first_order(grad: Tensor) -> bool:
    return not torch.is_grad_enabled() and _suit_kernels(grad)


def _stock_gradients(stock: Callable[..., Tensor], arguments: Any, grad: Tensor) -> Gradients:
    keeps_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # As views, so that a tied weight is not also reached through the other arguments.
        views = [None if each is None else each.view_as(each) for each in arguments]
        wanted = {
            i: each for i, each in enumerate(views) if each is not None and each.requires_grad
        }
        found = torch.autograd.grad(
            stock(*views), list(wanted.values()), grad, create_graph=keeps_graph
        )
    return tuple(map(dict(zip(wanted, found, strict=True)).get, range(len(arguments))))


def _linear_gradients(
    grad: Tensor, inputs: Tensor, weight: Tensor, bias: Tensor | None
) -> tuple[Tensor, Tensor, Tensor | None]:
    weight_grad = product(grad.T, inputs.T)  # first, so that the next is still in cache after
    return product(grad, weight.T), weight_grad, None if bias is None else grad.sum(0)


def _gathered(table: Tensor, rows: Tensor, shares: Tensor | None) -> Tensor:
    # Detached, or torch also builds the indices for a backward pass of its own.
    shares = None if shares is None else shares.detach()
    return F.embedding_bag(rows, table.detach(), mode="sum", per_sample_weights=shares)


def _gather_gradients(
    grad: Tensor, table: Tensor, rows: Tensor, shares: Tensor | None
) -> Gradients:
    """A table row's gradient is itself a gathered sum, over the examples that read the row."""
    lookups, width = rows.numpy().ravel(), rows.shape[1]
    by_row = lookups.astype(np.min_scalar_type(len(table))).argsort(kind="stable")  # a radix sort
    counts = np.bincount(lookups, minlength=len(table))
    order, readers, starts = map(
        torch.from_numpy, (by_row, by_row // width, counts.cumsum() - counts)
    )
    scale = None if shares is None else shares.take(order)
    table_grad = F.embedding_bag(readers, grad, starts, mode="sum", per_sample_weights=scale)
    return table_grad, None, None if shares is None else gathered_products(grad, table, rows)
