"""The global random generators of Python, NumPy and torch as one state, and private ones."""

# ruff: noqa: NPY002  (the legacy global generator is the subject here)
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from grokmetrics._support import checks


def generator(seed: int) -> torch.Generator:
    """A generator of the caller's own, so that drawing from it disturbs no run."""
    return torch.Generator("cpu").manual_seed(checks.integer("seed", seed, 0))


def sample(count: int, size: int, seed: int = 0) -> torch.Tensor:
    """Up to `size` of the indices below `count`, in random order."""
    return torch.randperm(count, generator=generator(seed), device="cpu")[:size]


def get_state() -> dict[str, Any]:
    """Holds only types that load with `weights_only=True`."""
    state = _raw_state()
    name, keys, *rest = state["numpy"]
    return state | {"numpy": (name, keys.tolist(), *rest)}


def _raw_state() -> dict[str, Any]:
    return {
        "python": random.getstate(),
        "numpy": np.random.get_state(),
        "torch": torch.get_rng_state(),
        "cuda": torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else [],
        **({"mps": torch.mps.get_rng_state()} if torch.backends.mps.is_available() else {}),
    }


def set_state(state: dict[str, Any]) -> None:
    """Sets the generators that `state` holds."""
    if "python" in state:
        random.setstate(state["python"])
    if "numpy" in state:
        np.random.set_state(state["numpy"])
    if "torch" in state:
        torch.set_rng_state(state["torch"])
    if state.get("cuda"):
        torch.cuda.set_rng_state_all(state["cuda"][: torch.cuda.device_count()])
    if "mps" in state and torch.backends.mps.is_available():
        torch.mps.set_rng_state(state["mps"])


def seed_all(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


@contextmanager
def preserved() -> Iterator[None]:
    state = _raw_state()
    try:
        yield
    finally:
        set_state(state)
