"""A hash of any value, by way of pickle."""

import contextlib
import copyreg
import dis
import functools
import hashlib
import importlib.util
import os
import pickle
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch

from grokmetrics._support import randomness
from grokmetrics._support.tensors import whole
from grokmetrics.identity import _code

_OUTPUT_METHODS = (["append"], ["add"], ["extend"])


class Hasher(pickle.Pickler):
    """Hashes one value. The variables of modules that it reads are listed, and not followed.

    Attributes:
        variables: Those variables, as (module's name, name): value.
        words: Every piece of text and every name in the value and its code.
        meets_model: Whether the value holds a tensor, or one of the objects `left_out`.
    """

    def __init__(self, value: Any, left_out: Iterable[Any] = ()) -> None:
        hashed = hashlib.sha256()
        super().__init__(SimpleNamespace(write=hashed.update), 4)
        self.variables: dict[tuple[str, str], Any] = {}
        self.words: set[str] = set()
        self.meets_model = False
        self._value, self._left_out = value, {id(each) for each in left_out}
        self.dump(value)
        self.digest = hashed.hexdigest()[:16]

    def persistent_id(self, value: Any) -> Any:
        """Stands in for what pickle would write differently from one process to the next."""
        if id(value) in self._left_out or isinstance(value, torch.Tensor):
            self.meets_model = True
            return b"left out" if id(value) in self._left_out else _tensor_parts(value)
        if isinstance(value, str | os.PathLike) and not isinstance(value, type):
            self.words.add(text := os.fsdecode(value))
            return text.encode(errors="backslashreplace")
        if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
            return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).digest()]
        if isinstance(value, set | frozenset):
            return sorted(value, key=digest)
        if type(value) is tuple:
            return list(value)
        if isinstance(value, type | ModuleType) and not _code.is_users(value):
            return value.__name__.encode()
        return None

    def reducer_override(self, value: Any) -> Any:
        contents = self._contents(value)
        return NotImplemented if contents is None else (dict, (), [contents])

    def _contents(self, value: Any) -> Any:
        """What counts of code, and of what pickle cannot save. None leaves a value to pickle."""
        if isinstance(value, type | FunctionType) and _code.is_users(value):
            home = vars(sys.modules.get(value.__module__) or SimpleNamespace())
            is_named = home.get(value.__name__) is value
            if is_named and id(value) != id(self._value):
                self.variables[value.__module__, value.__name__] = value
                return value.__name__
            return _class_parts(value) if isinstance(value, type) else self._function_parts(value)
        if isinstance(value, ModuleType):  # passed whole, so any of it may matter
            public = {name: each for name, each in vars(value).items() if name[:2] != "__"}
            self.variables |= {(value.__name__, name): each for name, each in public.items()}
            return value.__name__
        if isinstance(value, property):
            return [value.fget, value.fset]
        if isinstance(value, functools.cached_property):
            return value.func
        if isinstance(value, classmethod | staticmethod):
            return value.__func__
        if "__wrapped__" in getattr(value, "__dict__", ()):  # under a library's decorator
            return value.__wrapped__
        if isinstance(value, FunctionType):
            return [value.__qualname__, _closure(value)]
        if type(value) in copyreg.dispatch_table:
            return None
        try:
            reduced = value.__reduce_ex__(4)
        except Exception:  # a lock, say, or an open file
            return type(value)
        return reduced if isinstance(reduced, str) else None

    def _function_parts(self, function: FunctionType) -> list[Any]:
        code, closure, read = function.__code__, _closure(function), {}
        for each in _code.nested(code):
            self.words.update(each.co_names, (c for c in each.co_consts if isinstance(c, str)))
        for name, *attributes in _code.names_read(code):
            scope = closure if name in code.co_freevars else function.__globals__
            while attributes and isinstance(scope.get(name), ModuleType):
                if not _code.is_users(scope[name]):
                    break
                scope, name = vars(scope[name]), attributes.pop(0)
            # What a function only adds to is its output, not its input.
            is_output = isinstance(scope.get(name), list | set) and attributes in _OUTPUT_METHODS
            if name in scope and not is_output:
                if scope is closure:
                    read[name] = scope[name]
                else:
                    self.variables[scope.get("__name__", "__main__"), name] = scope[name]
        modules = list(_imported_by(function))
        return [
            _code.text_of(function),
            function.__defaults__,
            function.__kwdefaults__,
            read,
            modules,
        ]


def digest(value: Any) -> str:
    return Hasher(value).digest


def is_inert(function: Any, left_out: Iterable[Any]) -> bool:
    """Whether a hook or measure never looks at its arguments or at the model, like a timer."""
    if not isinstance(function, FunctionType):
        return False
    code = function.__code__
    count = code.co_argcount + code.co_kwonlyargcount + (code.co_flags & 0b1100).bit_count()
    loaded = (step.argval for step in dis.get_instructions(code) if step.opname.startswith("LOAD_"))
    used = {name for each in loaded for name in (each if isinstance(each, tuple) else [each])}
    hasher = Hasher(function, left_out)
    calls_own_code = any(
        isinstance(each, FunctionType | type) and _code.is_users(each)
        for each in hasher.variables.values()
    )
    meets_model = hasher.meets_model or Hasher(hasher.variables, left_out).meets_model
    return used.isdisjoint(code.co_varnames[:count]) and not (meets_model or calls_own_code)


def _tensor_parts(tensor: torch.Tensor) -> list[Any]:
    if tensor.is_meta or torch.nn.parameter.is_lazy(tensor):
        return ["no values yet"]
    flat = whole(tensor.detach()).cpu().to_dense().flatten().contiguous().resolve_conj()
    values = flat.clone() if flat.numel() == 1 else flat  # one element may have any stride
    hashed = hashlib.sha256(values.view(torch.uint8).numpy().data if len(values) else b"")
    return [str(tensor.dtype), list(tensor.shape), hashed.digest()]


def _class_parts(cls: type) -> list[Any]:
    """Its bases, and what its author wrote in it, without what Python and decorators add."""
    members: dict[str, Any] = {}
    for name, member in vars(cls).items():
        code = getattr(getattr(member, "__func__", member), "__code__", None)
        if name in ("__dataclass_fields__", "__pydantic_fields__"):
            members[name] = {n: [f.default, f.default_factory] for n, f in member.items()}
        elif name.startswith("_") and name.endswith("_"):
            if name == "__attrs_attrs__" or (
                code and code.co_qualname.startswith(cls.__qualname__)
            ):
                members[name] = member
        elif name != "_abc_impl" and (
            code is None or name[0] != "_" or _code.is_users_file(code.co_filename)
        ):
            members[name] = member
    return [cls.__name__, cls.__bases__, sorted(members.items())]


def _closure(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            values[name] = cell.cell_contents
    return values


def _imported_by(function: FunctionType) -> Iterator[ModuleType]:
    """The user's modules that its body would import. Libraries stay unimported."""
    for name, taken, level in _code.imports(function.__code__):
        with contextlib.suppress(ImportError, ValueError), randomness.preserved():
            spec = None if level else importlib.util.find_spec(name.partition(".")[0])
            places = [*(spec.submodule_search_locations or [str(spec.origin)])] if spec else []
            if level or (places and Path(places[0]).exists() and _code.is_users_file(places[0])):
                yield __import__(name, function.__globals__, None, taken, level)
