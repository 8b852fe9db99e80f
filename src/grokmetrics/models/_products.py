"""Two products of float32 matrices on the CPU, outside autograd, by kernels private to torch.

No public route reaches either kernel. Each falls back on the stock product, and
`benchmarks/training.py` checks that it gains at least 1.3× over that.
"""

# ruff: noqa: SLF001
import functools

import torch
import torch.nn.functional as F
from torch import Tensor

# Below this many multiply-adds, calling oneDNN costs more than it saves.
_MIN_PRODUCT = 2**21


@functools.cache
def _onednn_gains() -> bool:
    """MKL, torch's default, leaves AVX-512 unused on AMD processors. Elsewhere the two are level.

    Going by the processor and not by a timing keeps every run on one machine bit-identical.
    """
    processor = torch.cpu.get_capabilities()
    return (
        "AMD" in processor.get("cpu_name", "")
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    )


def suits_onednn(inputs: Tensor, weight: Tensor) -> bool:
    is_large = len(inputs) * weight.numel() >= _MIN_PRODUCT
    return is_large and bool(torch.backends.mkldnn.enabled) and _onednn_gains()


def product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`."""
    if not suits_onednn(inputs, weight):
        return F.linear(inputs, weight, bias)
    kernel = torch.ops.mkldnn._linear_pointwise.default
    outputs: Tensor = kernel(inputs, weight, bias, "none", [], "")
    return outputs


def gathered_products(inputs: Tensor, table: Tensor, rows: Tensor) -> Tensor:
    """`(inputs @ table.T).gather(1, rows)`, without the products that would be thrown away."""
    kernel = getattr(torch.ops.aten, "_embedding_bag_per_sample_weights_backward", None)
    if kernel is None:
        return product(inputs, table).gather(1, rows)
    example, width = torch.arange(len(rows)), rows.shape[1]
    starts, owners = example * width, example.repeat_interleave(width)
    dots: Tensor = kernel(inputs, table, rows.flatten(), starts, owners, 0)
    return dots.view(rows.shape)
