"""What a checked spec asks of the outside world, with every synonym and record spelt out."""

from collections.abc import Mapping
from enum import Enum
from math import prod
from typing import Literal, NamedTuple

from dllogic.source import Span


class Sort(Enum):
    """The kind of an element. Naturals are `INDEX` without a limit."""

    REAL = "Real"
    BOOL = "Bool"
    INDEX = "Index"
    TEXT = "Text"


class Size(NamedTuple):
    """A sum of `(coefficient, names)` products.

    A name is a `Nat` parameter, or stands for the length of a `List` in a data set.
    """

    terms: tuple[tuple[int, tuple[str, ...]], ...]

    @property
    def names(self) -> frozenset[str]:
        return frozenset(name for _, names in self.terms for name in names)

    def value(self, sizes: Mapping[str, int]) -> int:
        return sum(k * prod(sizes[name] for name in names) for k, names in self.terms)

    def __str__(self) -> str:
        products = ([str(k)] * (k != 1 or not names) + list(names) for k, names in self.terms)
        return " + ".join(" * ".join(factors) for factors in products) or "0"


class Port(NamedTuple):
    """One tensor of a resource.

    Vectors and lists are leading dimensions. A `@tensor` record, and a record of `Text`s, is one
    port with its fields stacked in order. Any other record has a port per field, named by `path`.
    """

    sort: Sort
    dims: tuple[Size, ...]
    limit: Size | None = None  # the n of `Index n`
    path: tuple[str, ...] = ()


class Resource(NamedTuple):
    """A declaration that is bound from outside. Only functions have `inputs`.

    The one output port of a neighbourhood describes a single neighbour.
    """

    name: str
    kind: Literal["network", "dataset", "parameter", "neighbourhood"]
    span: Span
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    inferred: bool = False
