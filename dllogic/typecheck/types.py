"""Types, sizes and lists of dimensions, as terms of one small algebra.

There is a single kind of sequence. `Tensor Real [2, 3]` is `Vector (Vector Real 3) 2`, and a list
is a sequence whose length is `ANY_LENGTH`. `Tensor e ds` remains only while `ds` is unknown.
"""

from collections.abc import Callable, Sequence
from typing import Any


class Var:
    """A type to be inferred. `waiting` holds the constraints to try again once it is known."""

    __slots__ = ("is_number", "value", "waiting")
    open = True

    def __init__(self) -> None:
        self.value: Type | None = None
        self.waiting: dict[Any, None] = {}
        self.is_number = False


class Atom:
    """Fixed but not known here: a `Nat` parameter, or a variable of a polymorphic signature."""

    def __init__(self, name: str, is_parameter: bool = False) -> None:
        self.name = name
        self.is_parameter = is_parameter


class Record:
    """A declared record. Its `fields` may mention its `parameters`."""

    def __init__(self, name: str, is_tensor: bool = False, supports: str = "") -> None:
        self.name = name
        self.is_tensor = is_tensor
        self.supports = supports  # the symbols of its arithmetic operators
        self.parameters: list[Atom] = []
        self.fields: dict[str, Type] = {}


class Con:
    """A constructor and its arguments. An `int` head is a literal size."""

    __slots__ = ("args", "head", "open")

    def __init__(self, head: str | int | Atom | Record, *args: Type) -> None:
        self.head = head
        self.args = args
        self.open: bool = isinstance(head, Atom) or any(arg.open for arg in args)


type Type = Var | Con
type Substitution = dict[Var | Atom, Type]

REAL, BOOL, NAT, TEXT, UNIT, TYPE = map(Con, ("Real", "Bool", "Nat", "Text", "Unit", "Type"))
NIL, ANY_LENGTH = Con("nil"), Con("any length")


def vector(element: Type, length: Type) -> Con:
    return Con("Vector", element, length)


def list_of(element: Type) -> Con:
    return vector(element, ANY_LENGTH)


def index(limit: Type) -> Con:
    return Con("Index", limit)


def tensor(element: Type, dimensions: Type) -> Type:
    """Nested vectors, for as many dimensions as are known."""
    sizes, rest = [], resolve(dimensions)
    while isinstance(rest, Con) and rest.head == "::":
        sizes.append(rest.args[0])
        rest = resolve(rest.args[1])
    result = element if rest is NIL else Con("Tensor", element, rest)
    for size in reversed(sizes):
        result = vector(result, size)
    return result


def dimensions(sizes: Sequence[Type], rest: Type = NIL) -> Type:
    for size in reversed(sizes):
        rest = Con("::", size, rest)
    return rest


def function(*parts: Type) -> Type:
    result = parts[-1]
    for part in parts[-2::-1]:
        result = Con("->", part, result)
    return result


def resolve(type: Type) -> Type:
    """The type with its outermost constructor exposed, if that is known."""
    while isinstance(type, Var):
        if type.value is None:
            return type
        type = type.value
    if type.head == "Tensor":
        rest = resolve(type.args[1])
        if isinstance(rest, Con) and rest.head in ("::", "nil"):
            return resolve(tensor(type.args[0], rest))
    return type


def head(type: Type) -> str | int | Atom | Record | None:
    type = resolve(type)
    return type.head if isinstance(type, Con) else None


def split(type: Type) -> tuple[list[Type], Type]:
    """The known lengths of nested sequences, outermost first, and what lies inside them."""
    lengths, type = [], resolve(type)
    while isinstance(type, Con) and type.head == "Vector":
        lengths.append(resolve(type.args[1]))
        type = resolve(type.args[0])
    return lengths, type


def substitute(type: Type, replace: Callable[[Var | Atom], Type | None]) -> Type:
    """Replace the variables and atoms for which `replace` has an answer. Keeps sharing."""
    done: dict[Type, Type] = {}

    def visit(part: Type) -> Type:
        if not part.open:
            return part
        if part not in done:
            found = resolve(part)
            if isinstance(found, Var):
                done[part] = replace(found) or found
            elif isinstance(found.head, Atom):
                done[part] = replace(found.head) or found
            else:
                done[part] = Con(found.head, *map(visit, found.args)) if found.open else found
        return done[part]

    return visit(type)


def fields_of(type: Con) -> dict[str, Type]:
    """The fields of a record type, with its parameters filled in."""
    record = type.head
    assert isinstance(record, Record)
    given: Substitution = dict(zip(record.parameters, type.args, strict=True))
    return {name: substitute(field, given.get) for name, field in record.fields.items()}


_SHOWN_DEPTH = 8


def show(type: Type, depth: int = 0, *, nested: bool = False) -> str:
    """The type as a user would write it. `nested` brackets anything but a single word."""
    type = resolve(type)
    if isinstance(type, Var):
        return "Number" if type.is_number else "_"
    if depth > _SHOWN_DEPTH:
        return "..."

    def part(inner: Type, nested: bool = True) -> str:
        return show(inner, depth + 1, nested=nested)

    name = type.head.name if isinstance(type.head, Atom | Record) else str(type.head)
    if not type.args:
        return name
    first, last = type.args[0], type.args[-1]
    lengths, element = split(type)
    if type.head == "->":
        text = f"{part(first, head(first) == '->')} -> {part(last, False)}"
    elif type.head in ("+", "*", "::"):
        text = f"{part(first)} {name} {part(last)}"
    elif lengths and lengths[0] is ANY_LENGTH:
        text = f"List {part(first)}"
    elif lengths and element is REAL and ANY_LENGTH not in lengths:
        text = f"Tensor Real [{', '.join(part(length, False) for length in lengths)}]"
    else:
        text = " ".join([name, *map(part, type.args)])
    return f"({text})" if nested else text
