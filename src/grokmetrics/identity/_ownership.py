"""What is the user's own, and what belongs to Python or an installed library."""

import functools
import sys
import sysconfig
from pathlib import Path
from types import FunctionType, ModuleType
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


class InstalledNames:
    """Finds the name under which a library holds an object of its own, such as "os:environ".

    A copy of such an object is not the object: seeding `random` would miss a copy of the generator
    behind `random.shuffle`.
    """

    def __init__(self) -> None:
        self._held: dict[str, dict[int, str]] = {}

    def of(self, value: Any) -> str | None:
        """As `pkgutil.resolve_name` takes it."""
        home = type(value).__module__
        while home and home != "builtins":
            if name := self._held_by(home).get(id(value)):
                return f"{home}:{name}"
            home = home.rpartition(".")[0]
        return None

    def _held_by(self, home: str) -> dict[int, str]:
        if home not in self._held:
            module = sys.modules.get(home)
            members = {} if module is None or is_users(module) else dict(vars(module))
            self._held[home] = {id(each): name for name, each in reversed(members.items())}
        return self._held[home]
