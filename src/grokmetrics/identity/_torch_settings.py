"""Torch's process-wide settings that change a run's numbers."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch

# Under torch.backends, each before those that it resets. A version of torch may lack some.
_FLAGS = (
    "cudnn.enabled",
    "cudnn.deterministic",
    "cudnn.benchmark",
    "cudnn.allow_tf32",
    "cuda.matmul.allow_fp16_reduced_precision_reduction",
    "cuda.matmul.allow_bf16_reduced_precision_reduction",
    "mkldnn.enabled",
    "mkldnn.deterministic",
    "fp32_precision",
    "cudnn.fp32_precision",
    "cudnn.conv.fp32_precision",
    "cudnn.rnn.fp32_precision",
    "cuda.matmul.fp32_precision",
    "mkldnn.matmul.fp32_precision",
    "mkldnn.conv.fp32_precision",
)


def _flag(path: str) -> tuple[Callable[[], Any], Callable[[Any], Any]]:
    *owners, name = path.split(".")

    def owner() -> Any:
        return functools.reduce(getattr, owners, torch.backends)

    return lambda: getattr(owner(), name), lambda value: setattr(owner(), name, value)


def _autocast() -> dict[str, torch.dtype]:
    kinds = filter(torch.is_autocast_enabled, ("cpu", "cuda"))
    return {kind: torch.get_autocast_dtype(kind) for kind in kinds}


def _set_autocast(dtypes: dict[str, torch.dtype]) -> None:
    for kind in ("cpu", "cuda"):
        torch.set_autocast_enabled(kind, kind in dtypes)
        torch.set_autocast_dtype(kind, dtypes.get(kind, torch.get_autocast_dtype(kind)))


_SETTINGS: dict[str, tuple[Callable[[], Any], Callable[[Any], Any]]] = {
    "dtype": (torch.get_default_dtype, torch.set_default_dtype),
    "device": (torch.get_default_device, torch.set_default_device),
    "precision": (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    "deterministic": (
        lambda: (
            torch.are_deterministic_algorithms_enabled(),
            torch.is_deterministic_algorithms_warn_only_enabled(),
        ),
        lambda both: torch.use_deterministic_algorithms(both[0], warn_only=both[1]),
    ),
    "autocast": (_autocast, _set_autocast),
    **{path: _flag(path) for path in _FLAGS},
}


def torch_settings() -> dict[str, Any]:
    """All that a worker needs to compute as this process does."""
    return {name: value for name in _SETTINGS if (value := _read(name)) is not None}


def set_torch_settings(settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        if _read(name) != value:
            _SETTINGS[name][1](value)


def described_torch_settings() -> dict[str, str]:
    """Those that are part of an experiment. The others only choose among equal kernels."""
    now = torch_settings()
    by_backend = {name: value for name, value in now.items() if name.endswith("fp32_precision")}
    return {
        "torch's default dtype": str(now["dtype"]),
        "torch's default device": str(now["device"]),
        "torch's matmul precision": str(now.get("precision", by_backend)),
        "torch's deterministic mode": str(now["deterministic"][0]),
        "torch's autocast": str(now["autocast"]),
        "torch's use of oneDNN": str(now["mkldnn.enabled"]),
    }


def _read(name: str) -> Any:
    # Once a precision is set for one backend, torch refuses to report it in the older way.
    with contextlib.suppress(AttributeError, RuntimeError):
        return _SETTINGS[name][0]()
    return None
