"""Torch's process-wide settings that change a run's numbers."""

from collections.abc import Callable
from typing import Any

import torch


def _autocast() -> dict[str, torch.dtype]:
    kinds = filter(torch.is_autocast_enabled, ("cpu", "cuda"))
    return {kind: torch.get_autocast_dtype(kind) for kind in kinds}


def _set_autocast(dtypes: dict[str, torch.dtype]) -> None:
    for kind in ("cpu", "cuda"):
        torch.set_autocast_enabled(kind, kind in dtypes)
        torch.set_autocast_dtype(kind, dtypes.get(kind, torch.get_autocast_dtype(kind)))


TORCH_SETTINGS: dict[str, tuple[Callable[[], Any], Callable[[Any], Any]]] = {
    "torch's default dtype": (torch.get_default_dtype, torch.set_default_dtype),
    "torch's default device": (torch.get_default_device, torch.set_default_device),
    "torch's matmul precision": (
        torch.get_float32_matmul_precision,
        torch.set_float32_matmul_precision,
    ),
    "torch's deterministic mode": (
        torch.are_deterministic_algorithms_enabled,
        torch.use_deterministic_algorithms,
    ),
    "torch's autocast": (_autocast, _set_autocast),
    "torch's use of oneDNN": (
        lambda: torch.backends.mkldnn.enabled,
        lambda enabled: setattr(torch.backends.mkldnn, "enabled", enabled),
    ),
}
