"""What a user's function says, and which outside names it reads, from its source."""

import ast
import functools
import linecache
import symtable
from collections import Counter
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType
from typing import Any, NamedTuple

Definition = ast.FunctionDef | ast.Lambda

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class _File(NamedTuple):
    definitions: dict[int, list[Definition]]  # by the line on which each starts
    globals_used: dict[int, set[str]]  # by the line of the def or lambda
    compiled: set[CodeType]


class Code:
    """A function's code. Without a source to trust, all that it might read is taken to be read."""

    def __init__(self, function: FunctionType) -> None:
        self._code = code = function.__code__
        linecache.checkcache(code.co_filename)
        self._file = _parsed("".join(linecache.getlines(code.co_filename)))
        # A file may have been edited since it ran. A notebook's cell cannot be.
        is_a_file = type(function.__globals__.get("__loader__")) is SourceFileLoader
        is_stale = is_a_file and code not in self._file.compiled
        # Lambdas that share a line cannot be told apart.
        self._candidates = [] if is_stale else self._file.definitions.get(code.co_firstlineno, [])
        self._nodes = [node for each in self._candidates for node in _inside(each)]
        self._names = [name for each in _nested(code) for name in each.co_names]

    def text(self) -> str:
        """Its source without comments or layout, or else its bytecode."""
        if len(self._candidates) == 1:
            return repr(_plain(self._candidates[0]))
        return repr(
            [(each.co_code, each.co_names, _constants(each)) for each in _nested(self._code)]
        )

    def words(self) -> set[str]:
        """Its names and pieces of text, less the keys that it only assigns to."""
        texts = {c for each in _nested(self._code) for c in each.co_consts if isinstance(c, str)}
        written = Counter(node.value for node in self._nodes if isinstance(node, ast.Constant))
        assigned = Counter(
            node.slice.value
            for node in self._nodes
            if isinstance(node, ast.Subscript)
            and isinstance(node.ctx, ast.Store)
            and isinstance(node.slice, ast.Constant)
        )
        return {*self._names, *(t for t in texts if t not in assigned or written[t] > assigned[t])}

    def names_read(self) -> list[list[str]]:
        """Each dotted name that it reads from outside itself, as in ["config", "LR"]."""
        free = [name for name in self._code.co_freevars if name != "__class__"]
        if not self._candidates:
            return [[name] for name in (*free, *self._names)]
        used = {
            n for each in self._candidates for n in self._file.globals_used.get(each.lineno, ())
        }
        outside = {*free, *used.intersection(self._names)}
        names = [name for name in _dotted_names(self._nodes) if name[0] in outside]
        makes_a_class = any(isinstance(node, ast.ClassDef) for node in self._nodes)
        return names + [["__name__"]] * makes_a_class  # which becomes the class's __module__

    def names_in_decorators(self) -> list[list[str]]:
        """Those in its decorators' arguments, as in @torch.autocast("cuda", enabled=AMP)."""
        return _dotted_names(
            [
                node
                for each in self._candidates
                for call in getattr(each, "decorator_list", ())
                if isinstance(call, ast.Call)
                for argument in (*call.args, *call.keywords)
                for node in ast.walk(argument)
            ]
        )

    def imports(self) -> Iterator[tuple[str, tuple[str, ...], int]]:
        """The module, the names taken from it and the level, for each import in its body."""
        for node in self._nodes:
            if isinstance(node, ast.Import):
                yield from ((alias.name, (), 0) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module or "", tuple(alias.name for alias in node.names), node.level
        for each in _nested(self._code):
            if "import_module" in each.co_names:
                yield from ((text, ("*",), 0) for text in each.co_consts if isinstance(text, str))

    def may_read_its_arguments(self) -> bool:
        parameters = {
            node.arg
            for each in self._candidates
            for node in ast.walk(each.args)
            if isinstance(node, ast.arg)
        }
        used = {node.id for node in self._nodes if isinstance(node, ast.Name)}
        return not self._candidates or not used.isdisjoint({*parameters, "locals", "vars"})


def _inside(definition: Definition) -> list[ast.AST]:
    """Every node of its body, with those of its own scope first."""
    body = definition.body if isinstance(definition.body, list) else [definition.body]
    nodes: list[ast.AST] = []
    scopes: list[list[ast.AST]] = [[*body]]
    for scope in scopes:
        pending = scope[::-1]
        while pending:
            nodes.append(node := pending.pop())
            children = list(ast.iter_child_nodes(node))
            if isinstance(node, (ast.FunctionDef, ast.Lambda, ast.ClassDef, *_COMPREHENSIONS)):
                scopes.append(children)
                children = [node.generators[0].iter] if isinstance(node, _COMPREHENSIONS) else []
            pending += reversed(children)
    return list({id(node): node for node in nodes}.values())


def _dotted_names(nodes: list[ast.AST]) -> list[list[str]]:
    attribute_of = {
        id(node.value): node
        for node in nodes
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)
    }
    updated = {id(node.target) for node in nodes if isinstance(node, ast.AugAssign)}
    names = []
    for node in nodes:
        if isinstance(node, ast.Name) and (isinstance(node.ctx, ast.Load) or id(node) in updated):
            names.append([node.id])
            while id(node) in attribute_of:
                node = attribute_of[id(node)]
                names[-1].append(node.attr)
    return names


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _constants(code: CodeType) -> list[Any]:
    values = (each for each in code.co_consts if not isinstance(each, CodeType))
    return [sorted(map(repr, each)) if isinstance(each, frozenset) else each for each in values]


@functools.lru_cache(64)
def _parsed(source: str) -> _File:
    found = _File({}, {}, set())
    try:
        tree, symbols = ast.parse(source), symtable.symtable(source, "", "exec")
        found.compiled.update(_nested(compile(source, "", "exec", dont_inherit=True)))
    except SyntaxError:
        return found
    for node in ast.walk(tree):
        if isinstance(node, Definition):
            first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            found.definitions.setdefault(first, []).append(node)

    def globals_in(scope: symtable.SymbolTable) -> set[str]:
        own = {each.get_name() for each in scope.get_symbols() if each.is_global()}
        names = own.union(*map(globals_in, scope.get_children()))
        found.globals_used.setdefault(scope.get_lineno(), set()).update(names)
        return names

    for scope in symbols.get_children():
        globals_in(scope)
    return found


def _plain(node: Any) -> Any:
    """A syntax tree without docstrings, or the empty fields in which Python's versions differ."""
    if isinstance(node, list):
        return [_plain(each) for each in node if not _says_nothing(each)]
    if not isinstance(node, ast.AST):
        return node
    if isinstance(node, ast.JoinedStr):  # some versions of Python pad these with empty strings
        node = ast.JoinedStr([each for each in node.values if getattr(each, "value", None) != ""])
    fields = [(name, _plain(v)) for name, v in ast.iter_fields(node) if v not in (None, [])]
    return type(node).__name__, fields


def _says_nothing(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
