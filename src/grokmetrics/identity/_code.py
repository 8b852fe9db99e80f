"""What a user's function says, and which outside names it reads."""

import ast
import dis
import functools
import linecache
import sys
import sysconfig
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

_LIBRARIES = (Path(sysconfig.get_path("stdlib")), Path(__file__).parents[1])


def is_users(thing: FunctionType | type | ModuleType) -> bool:
    """Whether it is defined outside Python, this package and the installed ones."""
    if isinstance(thing, FunctionType):
        return is_users_file(thing.__code__.co_filename)
    name = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__
    module = thing if isinstance(thing, ModuleType) else sys.modules.get(name)
    file = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
    return name == "__main__" or module is None or (file is not None and is_users_file(file))


@functools.lru_cache(4096)
def is_users_file(file: str) -> bool:
    path = Path(file)
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return not (
        is_installed or file.startswith("<frozen") or any(map(path.is_relative_to, _LIBRARIES))
    )


def is_handwritten(function: FunctionType) -> bool:
    """Whether it is the user's, and not one that a dataclass or a named tuple generates."""
    is_generated = "__create_fn__" in function.__code__.co_qualname
    return is_users(function) and not (is_generated or "_tuple_new" in function.__globals__)


def text_of(function: FunctionType) -> str:
    """Its source without comments or layout, or its bytecode if it has no source to trust."""
    code = function.__code__
    linecache.checkcache(code.co_filename)
    definitions, compiled = _parsed("".join(linecache.getlines(code.co_filename)))
    # A file may have been edited since it ran. A notebook's cell cannot be.
    is_stale = (
        type(function.__globals__.get("__loader__")) is SourceFileLoader and code not in compiled
    )
    found = definitions.get(code.co_firstlineno, [])
    if len(found) == 1 and not is_stale:
        return repr(_plain(found[0]))
    return repr([(each.co_code, each.co_names, constants(each)) for each in nested(code)])


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def constants(code: CodeType) -> list[Any]:
    values = (each for each in code.co_consts if not isinstance(each, CodeType))
    return [sorted(map(repr, each)) if isinstance(each, frozenset) else each for each in values]


def names_read(code: CodeType) -> list[list[str]]:
    """Each dotted name that it reads from outside itself, as in ["config", "LR"]."""
    names: list[list[str]] = []
    for each in nested(code):
        dotted: list[str] = []
        for step in dis.get_instructions(each):
            is_free = step.opname.endswith("DEREF") and step.argval in code.co_freevars
            if is_free or step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                names.append(dotted := [step.argval])
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                dotted.append(step.argval)
            else:
                dotted = []
    return names


def imports(code: CodeType) -> Iterator[tuple[str, tuple[str, ...], int]]:
    """The module, the names taken from it and the level, for each import in its body."""
    for each in nested(code):
        steps = [step for step in dis.get_instructions(each) if step.opname != "EXTENDED_ARG"]
        for level, taken, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                yield step.argval, taken.argval or (), level.argval
        if "import_module" in each.co_names:
            texts = (text for text in each.co_consts if isinstance(text, str))
            yield from ((text, ("*",), 0) for text in texts)


@functools.lru_cache(64)
def _parsed(source: str) -> tuple[dict[int, list[ast.AST]], set[CodeType]]:
    """The functions that start on each line, and the code that the source compiles to."""
    definitions: dict[int, list[ast.AST]] = {}
    try:
        tree, compiled = ast.parse(source), compile(source, "", "exec", dont_inherit=True)
    except SyntaxError:
        return {}, set()
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            definitions.setdefault(first, []).append(node)
    return definitions, set(nested(compiled))


def _plain(node: Any) -> Any:
    """A syntax tree without docstrings, or the empty fields in which Python's versions differ."""
    if isinstance(node, list):
        return [_plain(each) for each in node if not _says_nothing(each)]
    if not isinstance(node, ast.AST):
        return node
    if isinstance(node, ast.JoinedStr):  # Python 3.12 pads these with empty strings
        node = ast.JoinedStr([each for each in node.values if getattr(each, "value", None) != ""])
    fields = [(name, _plain(v)) for name, v in ast.iter_fields(node) if v not in (None, [])]
    return type(node).__name__, fields


def _says_nothing(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
