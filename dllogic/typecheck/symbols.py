"""What names mean, and what the checker learns for the elaborator and the editor."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from dllogic.source import Span
from dllogic.syntax import ast
from dllogic.typecheck.solver import Need
from dllogic.typecheck.types import Substitution, Type

#: An `implicit` is a variable of a polymorphic signature. A `broken` declaration had an error.
type Kind = Literal["local", "implicit", "definition", "resource", "field", "library", "broken"]


class Symbol:
    """Something that a name refers to. Every variable in the type of a global is polymorphic."""

    def __init__(
        self, name: str, kind: Kind, type: Type, span: Span | None = None, meaning: Any = None
    ) -> None:
        self.name = name
        self.kind = kind
        self.type = type
        self.span = span
        self.meaning = meaning  # its value inside a type: a `Type`, or a function towards one
        self.needs: Sequence[Need] = ()
        self.implicits: Sequence[Symbol] = ()
        self.body: ast.Expr | None = None
        self.resources: frozenset[str] = frozenset()  # all that it uses, however indirectly
        self.depth = 0  # for a local, how many functions and quantifiers enclose it


class Use(NamedTuple):
    """One occurrence of a name. `instance` says what the symbol's type variables are there."""

    span: Span
    symbol: Symbol
    type: Type
    instance: Substitution


class Facts(NamedTuple):
    """Tables keyed by the `id` of a node of the syntax tree."""

    uses: dict[int, Use]  # of each name and binder
    numbers: dict[int, Type]  # of each whole number
    captures: dict[int, tuple[Symbol, ...]]  # the outer locals that a lambda or quantifier uses
