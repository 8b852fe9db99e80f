"""Waves, by FFT."""

import math
from typing import override

import torch
import torch.nn.functional as F
from torch import Tensor

from grokmetrics._support.tensors import where_float64_works
from grokmetrics.bases._transform import Transform


class Cyclic(Transform):
    """The coefficients are the constant, then each frequency's cosine and sine."""

    name, nouns, has_waves = "cyclic", ("frequency", "frequencies"), True

    def __init__(self, size: int) -> None:
        self._size = size
        self.component_of = torch.arange(1, size + 1) // 2
        # The constant and frequency size / 2 have no mirror image, and so no sine.
        is_paired = (self.component_of > 0) & (2 * self.component_of < size)
        root_two = torch.tensor([math.sqrt(2)], dtype=torch.float64)
        self._scale = torch.where(is_paired[:, None], root_two, 1)
        self._slots = torch.tensor([0, *range(2, size + 1)])

    @override
    def analyze(self, rows: Tensor) -> Tensor:
        spectrum = torch.fft.rfft(rows, dim=-2, norm="ortho")
        interleaved = torch.stack([spectrum.real, spectrum.imag], -2).flatten(-3, -2)
        return interleaved[..., self._slots, :] * self._scale.to(rows.dtype).to(rows.device)

    @override
    def synthesize(self, coefficients: Tensor) -> Tensor:
        *leading, _, width = coefficients.shape
        interleaved = coefficients.new_zeros(*leading, self._size // 2 * 2 + 2, width)
        scale = self._scale.to(coefficients.dtype).to(coefficients.device)
        interleaved[..., self._slots, :] = coefficients / scale
        spectrum = torch.complex(interleaved[..., 0::2, :], interleaved[..., 1::2, :])
        rows: Tensor = torch.fft.irfft(spectrum, n=self._size, dim=-2, norm="ortho")
        return rows

    @override
    def product(self) -> Tensor:
        elements = torch.arange(self._size)
        return (elements[:, None] + elements) % self._size

    @override
    def power(self, rows: Tensor) -> Tensor:
        rows = where_float64_works(F.pad(rows, (0, 1)) if rows.shape[-1] % 2 else rows)
        # Two columns ride in each complex one. Their powers add up in a frequency and its mirror.
        packed = torch.view_as_complex(_aligned(rows).unflatten(-1, (-1, 2)))
        spectrum = torch.view_as_real(torch.fft.fft(packed.mT, norm="ortho"))
        power = spectrum.square_().sum(-3).sum(-1, dtype=torch.float64)
        paired = (self._size - 1) // 2
        power[..., 1 : paired + 1] += power[..., self._size - paired :].flip(-1)
        return power[..., : self._size // 2 + 1]


def _aligned(rows: Tensor) -> Tensor:
    """A complex view needs even strides and an even offset, which `contiguous` does not promise."""
    is_even = not any(each % 2 for each in (rows.storage_offset(), *rows.stride()[:-1]))
    return (
        rows
        if is_even and rows.is_contiguous()
        else rows.clone(memory_format=torch.contiguous_format)
    )
