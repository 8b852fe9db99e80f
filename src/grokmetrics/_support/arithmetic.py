"""Keeping the caller's autocast and default device for their model, and out of our arithmetic."""

import functools
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

import torch

_DEVICE_TYPES = ("cpu", "cuda", "mps")


def autocast_devices() -> list[str]:
    """The types of device on which autocast is on."""
    return list(filter(torch.is_autocast_enabled, _DEVICE_TYPES))


@contextmanager
def autocast_only_on(devices: Collection[str]) -> Iterator[None]:
    before = autocast_devices()
    try:
        for each in {*before, *devices}:
            torch.set_autocast_enabled(each, each in devices)
        yield
    finally:
        for each in {*before, *devices}:
            torch.set_autocast_enabled(each, each in before)


def own_arithmetic[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """For a function that runs no model: autocast is off in it, and new tensors are on the CPU."""

    @functools.wraps(function)
    def shielded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if torch.empty(0).is_cpu and not autocast_devices():
            return function(*args, **kwargs)
        with torch.device("cpu"), autocast_only_on(()):
            return function(*args, **kwargs)

    return shielded
