"""Tensor arithmetic that holds for any dtype, memory layout and sharding."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Array = Tensor | NDArray[Any]

# A float32 sum drifts as it grows, so only this many terms are ever added in float32.
_ROW = 256
# Tensors that must be converted or copied first are taken this many elements at a time.
_PIECE = 2**18


def as_tensor(array: Array) -> Tensor:
    if isinstance(array, Tensor):
        return whole(array.detach())
    copy = np.array(array)  # torch refuses reversed and read-only views
    if copy.dtype.kind not in "fiubc":
        raise TypeError(
            f"Got a {type(array).__name__}. Pass a tensor, or a NumPy array of numbers."
        )
    return torch.from_numpy(copy)


def at_least_float32(tensor: Tensor) -> Tensor:
    if tensor.dtype == torch.float32:  # the usual case, in which two calls to torch are spared
        return tensor
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def float64(tensor: Tensor) -> Tensor:
    """The one way into double precision. Apple's MPS has none, so only CUDA keeps the work."""
    home = where_float64_works(tensor)
    return home.to(torch.complex128) if home.is_complex() else home.double()


def where_float64_works(tensor: Tensor) -> Tensor:
    """The tensor as it is, on a device that can sum it in float64."""
    return tensor if tensor.is_cuda else tensor.cpu()


def is_sharded(tensor: Tensor) -> bool:
    return hasattr(tensor, "device_mesh")  # importing DTensor to ask would cost half a second


def local(tensor: Any) -> Tensor:
    """This rank's part of a tensor, sharing its storage."""
    part: Tensor = tensor.to_local() if is_sharded(tensor) else tensor
    return part


def whole(tensor: Any) -> Tensor:
    """All of a tensor. Every rank must call this together if the tensor is sharded."""
    gathered: Tensor = tensor.full_tensor() if is_sharded(tensor) else tensor
    return gathered


def is_writer() -> bool:
    """Whether this is the one process of a distributed job that writes files and logs."""
    group = torch.distributed
    return not (group.is_available() and group.is_initialized()) or group.get_rank() == 0


def total_norm(tensors: Iterable[Any]) -> Tensor:
    """The float64 norm of all the tensors, with no wait for CUDA. Call it under `no_grad`."""
    groups: dict[tuple[Any, ...], list[Tensor]] = {}
    for tensor in tensors:
        sharding = (tensor.device_mesh, tensor.placements) if is_sharded(tensor) else (None, ())
        groups.setdefault((tensor.device, *sharding), []).extend(_row_norms(local(tensor)))
    total = None
    for (_, mesh, placements), rows in groups.items():
        norm: Tensor = torch.linalg.vector_norm(float64(torch.cat(rows)))
        for dimension, placement in enumerate(placements):
            if not placement.is_replicate():
                torch.distributed.all_reduce(norm.square_(), group=mesh.get_group(dimension))
                norm.sqrt_()
        total = norm if total is None else torch.hypot(total, norm.to(total.device))
    return torch.zeros((), dtype=torch.float64, device="cpu") if total is None else total


def _row_norms(tensor: Tensor) -> Iterator[Tensor]:
    if tensor.is_sparse:
        tensor = tensor.coalesce().values()
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    size = tensor.numel()
    if not (tensor.is_contiguous() and tensor.dtype in (torch.float32, torch.float64)):
        if size > _PIECE:
            yield _norms_of_pieces(tensor)
            return
        tensor = at_least_float32(tensor).contiguous()
    if size <= _ROW:
        yield tensor if tensor.ndim == 1 else tensor.view(-1)  # each value is its own row
    elif tensor.ndim == 2 and _ROW // 4 <= tensor.shape[1] <= _ROW:
        yield torch.linalg.vector_norm(tensor, dim=1)
    else:
        rows, rest = tensor.view(-1).split_with_sizes([size - size % _ROW, size % _ROW])
        yield from (torch.linalg.vector_norm(rows.view(-1, _ROW), dim=1), rest)


def _norms_of_pieces(tensor: Tensor) -> Tensor:
    pieces = tensor.chunk(tensor.numel() // _PIECE + 1, tensor.shape.index(max(tensor.shape)))
    # Allocated first: small results between the freed pieces would keep the heap from reusing them.
    norms = at_least_float32(tensor.new_empty(len(pieces)))
    for index, piece in enumerate(pieces):
        norms[index] = torch.linalg.vector_norm(torch.cat(list(_row_norms(piece))))
    return norms
