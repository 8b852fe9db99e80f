"""Telling whether a function is still the one that made a stored result."""

import contextlib
import dis
import functools
import hashlib
import os
import pickle
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib") + os.sep, str(Path(__file__).parents[1]) + os.sep)
_LOADS, _ATTRIBUTE_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF"), ("LOAD_ATTR", "LOAD_METHOD")
_COLLECTING = {"append", "add", "extend"}
_ATOMS = (int, float, complex, str, bytes, range, PurePath, np.generic, torch.dtype, torch.device)


def fingerprint(value: Any) -> str:
    """A hash of a value, which for a function follows what it refers to.

    That is its bytecode, defaults and closure, and the globals that it names, through the user's
    own functions, classes and modules. Installed libraries count by name alone, and comments,
    layout and the function's location do not count.
    """
    digest = hashlib.sha256()
    for part in _parts(value, {}):
        digest.update(part if isinstance(part, bytes) else repr(part).encode())
    return digest.hexdigest()[:16]


def _parts(value: Any, seen: dict[int, Any]) -> Iterator[Any]:
    if value is None or isinstance(value, _ATOMS):
        yield value
    elif isinstance(value, torch.Tensor):
        flat = value.detach().cpu().to_dense().flatten().contiguous()
        yield from (value.dtype, value.shape, flat.view(torch.uint8).numpy().tobytes())
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield from (value.dtype, value.shape, value.tobytes())
    elif isinstance(value, set | frozenset):
        yield sorted(map(fingerprint, value))
    elif id(value) in seen:
        yield "again"
    else:
        # Tuples are shared or not at the compiler's whim, and cannot form a cycle alone.
        if not isinstance(value, tuple):
            seen[id(value)] = value
        yield type(value).__name__
        for member in _members(value):
            yield from _parts(member, seen)
        yield "end"


def _members(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping):
        yield from value.items()
    elif isinstance(value, list | tuple | np.ndarray):
        yield from value
    elif isinstance(value, functools.partial):
        yield from (value.func, value.args, value.keywords)
    elif isinstance(value, MethodType):
        yield from (value.__func__, value.__self__)
    elif isinstance(value, property):
        yield value.fget
    elif isinstance(value, CodeType):
        yield from (value.co_code, value.co_names, value.co_varnames, value.co_consts)
    elif isinstance(value, ModuleType):
        yield value.__name__
        if _is_users(value):  # passed whole, as to getattr, so any of it may matter
            yield {name: member for name, member in vars(value).items() if name[:2] != "__"}
    elif isinstance(value, FunctionType) and not _is_library(value.__code__.co_filename):
        constants = tuple(None if c is value.__doc__ else c for c in value.__code__.co_consts)
        yield from (
            value.__code__.replace(co_consts=constants),
            value.__defaults__,
            value.__kwdefaults__,
        )
        yield from _referenced(value)
    elif "__wrapped__" in getattr(value, "__dict__", ()) or isinstance(value, staticmethod):
        yield value.__wrapped__
    elif isinstance(value, type) and _is_users(value):
        yield from value.__bases__
        yield {
            name: member
            for name, member in vars(value).items()
            if isinstance(member, FunctionType) or not name.startswith(("__", "_abc"))
        }
    elif hasattr(value, "__qualname__"):
        yield value.__qualname__
    else:
        yield type(value)
        # What pickle would save. A lock or an open file has nothing of the kind.
        with contextlib.suppress(TypeError, RuntimeError, pickle.PicklingError):
            for part in value.__reduce_ex__(4)[1:]:
                yield list(part) if isinstance(part, Iterator) else part


def _referenced(function: FunctionType) -> Iterator[Any]:
    code = function.__code__
    scope = dict(function.__globals__)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            scope[name] = cell.cell_contents
    instructions = list(_instructions(code))
    for index, instruction in enumerate(instructions):
        if instruction.opname not in _LOADS or instruction.argval not in scope:
            continue
        value = scope[instruction.argval]
        for following in instructions[index + 1 :]:
            attribute = following.argval if following.opname in _ATTRIBUTE_LOADS else None
            if attribute in _COLLECTING and isinstance(value, list | set):
                value = None  # what the function adds to is its output, not its input
            if attribute is None or not (isinstance(value, ModuleType) and _is_users(value)):
                break
            value = getattr(value, attribute, None)
        yield value


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _is_users(thing: type | ModuleType) -> bool:
    name = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__
    module = sys.modules.get(name)
    file = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
    return name == "__main__" or (file is not None and not _is_library(file))


def _is_library(file: str) -> bool:
    return file.startswith((*_LIBRARY_FOLDERS, "<frozen")) or "-packages" in file
