"""What expressions evaluate to.

A tensor of reals, indices or texts is a `Node`, and so is a single Boolean. A known natural or
index is an `int`, and a known real an exact `Fraction`. Everything else is a `Compound`, which
never reaches the graph.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from fractions import Fraction
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

from dllogic.core import build
from dllogic.core.graph import Node, Op
from dllogic.typecheck.signatures import Resource, Sort


class Compound:
    """Compared by identity. `level` is the highest level of a binder that it depends on."""

    level: int = -1


type Value = int | Fraction | Node | Compound


class Unsupported(Exception):
    """A fault that is given its place by the expression being evaluated."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.message, self.hint = message, hint


class Items(Compound):
    """A sequence written out, whose items do not stack into a tensor."""

    def __init__(self, items: tuple[Value, ...]) -> None:
        self.items, self.level = items, level_of(items)


class Pull(Compound):
    """A sequence that is a function of its index: Booleans, say, or the records of a data set."""

    def __init__(self, size: int, get: Callable[[Value], Value], level: int) -> None:
        self.size, self.get, self.level = size, cache(get), level


class Struct(Compound):
    def __init__(self, fields: Mapping[str, Value]) -> None:
        self.fields, self.level = fields, level_of(fields.values())


class Function(Compound):
    """Curried and memoised. `body` runs once it has `arity` arguments."""

    def __init__(self, arity: int, body: Callable[..., Value], level: int = -1) -> None:
        self.arity, self.body, self.level = arity, body, level
        self.results: dict[tuple[Value, ...], Value] = {}


class Neighbours(Compound):
    """The neighbours of a text. `view` turns the node of one into its value."""

    def __init__(
        self, resource: Resource, text: Node, view: Callable[[Node], Value], level: int
    ) -> None:
        self.resource, self.text, self.view, self.level = resource, text, view, level


UNIT = Compound()

_interned: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()


def interned[C: Compound](key: Hashable, parts: Iterable[Value], make: Callable[[], C]) -> C:
    """One object for equal contents, so that applications to it are memoised."""
    key = (key, *[(part, type(part)) for part in parts])  # as 1 == Fraction(1)
    found: C | None = _interned.get(key)
    if found is None:
        found = _interned[key] = make()
    return found


def struct(fields: Mapping[str, Value]) -> Struct:
    return interned(tuple(fields), fields.values(), lambda: Struct(fields))


def level_of(values: Iterable[Value]) -> int:
    level = -1
    for value in values:
        if isinstance(value, Node):
            level = max([level, *[binder.level for binder in value.free]])
        elif isinstance(value, Compound):
            level = max(level, value.level)
    return level


def apply(function: Value, *arguments: Value) -> Value:
    while arguments:
        assert isinstance(function, Function)
        now, arguments = arguments[: function.arity], arguments[function.arity :]
        if now not in function.results:
            missing = function.arity - len(now)
            function.results[now] = _partial(function, now) if missing else function.body(*now)
        function = function.results[now]
    return function


def _partial(function: Function, given: tuple[Value, ...]) -> Function:
    level = level_of([function, *given])
    return Function(
        function.arity - len(given), lambda *rest: apply(function, *given, *rest), level
    )


def node(value: Value) -> Node:
    """A value that the type checker has shown to be a tensor or a Boolean."""
    if isinstance(value, Node):
        return value
    if isinstance(value, int):
        return build.index(value)
    if isinstance(value, Fraction):
        return build.real(float(value))
    if isinstance(value, Items) and not value.items:
        return build.constant((), Sort.REAL, (0,))
    raise Unsupported("this needs a tensor whose shape is known")


def known(value: Value) -> int | None:
    """A natural number or index, if it is a constant."""
    if isinstance(value, Node) and value.op is Op.CONST and not value.shape:
        return int(value.data[0])
    return value if isinstance(value, int) else None


def is_tensor(value: Value) -> bool:
    return (
        value.sort is not Sort.BOOL if isinstance(value, Node) else not isinstance(value, Compound)
    )
