"""Named tuples that carry more than they unpack to."""

from typing import Any, ClassVar, Self


class WithExtras:
    """A mixin for a named tuple. Its `extras` are attributes, and columns in a tracker."""

    extras: ClassVar[dict[str, Any]]

    def __new__(cls, *fields: Any, **named: Any) -> Self:
        values = {name: named.pop(name, default) for name, default in cls.extras.items()}
        result = super().__new__(cls, *fields, **named)
        vars(result).update(values)
        return result

    def _asdict(self) -> dict[str, Any]:
        fields: dict[str, Any] = super()._asdict()  # type: ignore[misc]
        return fields | vars(self)

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={value!r}" for name, value in self._asdict().items())
        return f"{type(self).__name__}({values})"
