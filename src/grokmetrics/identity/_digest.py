"""A hash of any value, by way of pickle."""

import argparse
import contextlib
import copyreg
import dataclasses
import functools
import hashlib
import importlib.util
import inspect
import os
import pickle
import sys
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import FunctionType, LazyImportType, MappingProxyType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch

from grokmetrics._support import randomness
from grokmetrics._support.tensors import whole
from grokmetrics.identity._code import Code
from grokmetrics.identity._ownership import InstalledNames, is_users, is_users_file

_OUTPUT_METHODS = (["append"], ["add"], ["extend"])
_NOISE = ("_object_hash", "transformers_version")  # as a Hugging Face config notes them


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
        self._installed = InstalledNames()
        try:
            self.dump(value)
        except Exception:  # what cannot be described cannot be shown to be the same
            hashed.update(uuid.uuid4().bytes)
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
        if isinstance(value, type | ModuleType) and not is_users(value):
            return value.__name__.encode()
        return None

    def reducer_override(self, value: Any) -> Any:
        contents = self._contents(value)
        return NotImplemented if contents is None else (dict, (), [contents])

    def _contents(self, value: Any) -> Any:
        """What counts of code, and of what pickle cannot save. None leaves a value to pickle."""
        if isinstance(value, type | FunctionType) and is_users(value):
            home = vars(sys.modules.get(value.__module__) or SimpleNamespace())
            is_named = home.get(value.__name__) is value
            if is_named and id(value) != id(self._value):
                self.variables[value.__module__, value.__name__] = value
                return value.__name__
            return _class_parts(value) if isinstance(value, type) else self._function_parts(value)
        if isinstance(value, ModuleType):  # passed whole, so any of it may matter
            public = {
                name: _found(vars(value), name) for name in [*vars(value)] if name[:2] != "__"
            }
            self.variables |= {(value.__name__, name): each for name, each in public.items()}
            return value.__name__
        if isinstance(value, property):
            return [value.fget, value.fset]
        if isinstance(value, functools.cached_property):
            return value.func
        if isinstance(value, classmethod | staticmethod):
            return value.__func__
        if "__wrapped__" in _attributes(value):  # under a library's decorator
            return [value.__wrapped__, dict(vars(value).get("registry", {}))]
        if isinstance(value, FunctionType):
            return [value.__qualname__, _closure(value)]
        if isinstance(value, MappingProxyType | np.lib.npyio.NpzFile):
            return [dict(value)]
        return None if type(value) in copyreg.dispatch_table else self._instance_parts(value)

    def _instance_parts(self, value: Any) -> Any:
        state = _attributes(value)
        try:
            reduced = value.__reduce_ex__(4)
        except Exception:  # a lock or an open file, or a class that forbids it
            if is_users(type(value)):
                return [type(value), state, dict(value) if isinstance(value, dict) else None]
            return type(value)
        if isinstance(reduced, str):
            return reduced
        if any(each is not None for each in reduced[2:]) and (name := self._installed.of(value)):
            return name
        if isinstance(value, torch.Generator):
            return value.get_state()
        if not is_users(type(value)) and (noise := {n for n in state if n.endswith(_NOISE)}):
            return [type(value), {name: each for name, each in state.items() if name not in noise}]
        return None

    def _function_parts(self, function: FunctionType) -> list[Any]:
        code, closure, read = Code(function), _closure(function), {}
        self.words |= code.words()
        for name, *attributes in _names_read(code, function.__globals__):
            scope = closure if name in function.__code__.co_freevars else function.__globals__
            while attributes and isinstance(inner := _found(scope, name), ModuleType):
                if not is_users(inner):
                    break
                scope, name = vars(inner), attributes.pop(0)
            # What a function only adds to is its output, not its input.
            value = _found(scope, name)
            is_output = isinstance(value, list | set) and attributes in _OUTPUT_METHODS
            if name not in scope or is_output:
                continue
            module = scope.get("__name__", "__main__")
            if module == "__main__" and _is_option(value, attributes):
                name, value = f"{name}.{attributes[0]}", getattr(value, attributes[0])
            if scope is closure:
                read[name] = value
            else:
                self.variables[module, name] = value
        modules = list(_imported_by(code, function.__globals__))
        return [
            code.text(),
            function.__defaults__,
            function.__kwdefaults__,
            vars(function),
            read,
            modules,
        ]


def digest(value: Any) -> str:
    return Hasher(value).digest


def is_inert(function: Any, left_out: Iterable[Any]) -> bool:
    """Whether a hook or measure never looks at its arguments or at the model, like a timer."""
    if not isinstance(function, FunctionType) or not is_users(function):
        return False
    if Code(function).may_read_its_arguments():
        return False
    calls_own_code = any(
        isinstance(each, FunctionType | type) and is_users(each)
        for each in Hasher(function, left_out).variables.values()
    )
    return not (calls_own_code or reaches(function, left_out))


def reaches(function: Any, objects: Iterable[Any]) -> bool:
    """Whether it holds a tensor or one of the objects, itself or in a variable that it reads."""
    hasher = Hasher(function, objects)
    return hasher.meets_model or Hasher(hasher.variables, objects).meets_model


def _found(scope: dict[str, Any], name: str) -> Any:
    """What the name stands for, if anything. A `lazy` import that has not yet run is run."""
    if not isinstance(value := scope.get(name), LazyImportType):
        return value
    with contextlib.suppress(ImportError), randomness.preserved():
        return value.resolve()
    return None


def _attributes(value: Any) -> Any:
    """Its __dict__, without asking a __getattr__ that may raise anything."""
    with contextlib.suppress(AttributeError):
        return object.__getattribute__(value, "__dict__")
    return {}


def _names_read(code: Code, scope: dict[str, Any]) -> list[list[str]]:
    names = code.names_read() + [
        name
        for name in code.names_in_decorators()
        if not isinstance(found := _found(scope, name[0]), ModuleType) or is_users(found)
    ]
    if ["globals"] not in names:
        return names
    # It may look up anything. In a script, that is taken to be code, and not the list of settings.
    is_script = scope.get("__name__") == "__main__"
    public = [name for name in scope if not name.startswith("_")]
    return names + [
        [name]
        for name in public
        if not is_script or callable(_found(scope, name)) or name.isupper()
    ]


def _is_option(value: Any, attributes: list[str]) -> bool:
    """Whether this reads one entry of a script's options, such as `args.lr`."""
    is_options = isinstance(
        value, argparse.Namespace | SimpleNamespace
    ) or dataclasses.is_dataclass(value)
    return is_options and bool(attributes) and attributes[0] in _attributes(value)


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
        function = member.__func__ if isinstance(member, classmethod | staticmethod) else member
        function = inspect.unwrap(function) if isinstance(function, FunctionType) else function
        is_special = name.startswith("_") and name.endswith(("_", "_abc_impl"))
        if name in ("__dataclass_fields__", "__pydantic_fields__"):
            members[name] = {
                field: [each.default, each.default_factory, getattr(each, "annotation", None)]
                for field, each in member.items()
            }
        elif isinstance(function, FunctionType) and name.startswith("_"):
            if _is_handwritten(function):
                members[name] = member
        elif name == "__attrs_attrs__" or not is_special:
            members[name] = member
    return [cls.__name__, cls.__bases__, sorted(members.items())]


def _is_handwritten(function: FunctionType) -> bool:
    """Whether it is the user's, and not made for a dataclass, a named tuple or annotations."""
    name = function.__code__.co_qualname
    is_generated = "__create_fn__" in name or name.endswith("__annotate__")
    return is_users(function) and not (is_generated or "_tuple_new" in function.__globals__)


def _closure(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            values[name] = cell.cell_contents
    return values


def _imported_by(code: Code, scope: dict[str, Any]) -> Iterator[ModuleType]:
    """The user's modules that its body would import. Libraries stay unimported."""
    for name, taken, level in code.imports():
        with contextlib.suppress(ImportError, ValueError), randomness.preserved():
            spec = None if level else importlib.util.find_spec(name.partition(".")[0])
            places = [*(spec.submodule_search_locations or [str(spec.origin)])] if spec else []
            if level or (places and Path(places[0]).exists() and is_users_file(places[0])):
                yield __import__(name, scope, None, taken, level)
