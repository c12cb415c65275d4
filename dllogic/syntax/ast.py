"""The syntax tree. Types are expressions too. Later passes key their tables by a node's `id`."""

from typing import NamedTuple

from dllogic.source import Span
from dllogic.syntax.tokens import Token


class Name(NamedTuple):
    span: Span
    text: str


class Number(NamedTuple):
    span: Span
    text: str


class Binder(NamedTuple):
    """`x`, `(x : t)`, or the implicit `{x}`."""

    span: Span
    name: str
    type: Expr | None
    implicit: bool


class Entry(NamedTuple):
    """A field with its type or value, or an option of an annotation."""

    span: Span
    name: str
    value: Expr


class Apply(NamedTuple):
    """`function {implicit} ... argument ...`"""

    span: Span
    function: Expr
    implicits: tuple[Expr, ...]
    arguments: tuple[Expr, ...]


class Lambda(NamedTuple):
    span: Span
    binders: tuple[Binder, ...]
    body: Expr


class Let(NamedTuple):
    span: Span
    bindings: tuple[tuple[Binder, Expr], ...]
    body: Expr


class Quantifier(NamedTuple):
    """`forall`, `exists`, `foreach` or `forallT`, with one binder; `domain` follows `in`."""

    span: Span
    keyword: str
    binder: Binder
    domain: Expr | None
    body: Expr


class Operation(NamedTuple):
    """`not`, `negate`, `and`, `or`, `=>`, `if`, `!`, `::`, `->`, `:` or a `[]` literal."""

    span: Span
    operator: str
    operands: tuple[Expr, ...]


class Arithmetic(NamedTuple):
    """A run of operators, to be applied from the left."""

    span: Span
    operators: tuple[Token, ...]
    operands: tuple[Expr, ...]


class Comparison(NamedTuple):
    """A chain of comparisons between neighbours. `pointwise` is for the dotted forms."""

    span: Span
    operators: tuple[str, ...]
    operands: tuple[Expr, ...]
    pointwise: bool


class RecordLiteral(NamedTuple):
    span: Span
    entries: tuple[Entry, ...]


class Projection(NamedTuple):
    span: Span
    record: Expr
    field: Name


type Expr = (
    Name
    | Number
    | Apply
    | Lambda
    | Let
    | Quantifier
    | Operation
    | Arithmetic
    | Comparison
    | RecordLiteral
    | Projection
)


class Annotation(NamedTuple):
    span: Span
    name: str
    options: tuple[Entry, ...]


class Declaration(NamedTuple):
    """A definition has a `body`, a record has `fields`, and a resource has only a `signature`.

    The span is the name's. The arguments of an equation become a `Lambda` body. A `broken`
    declaration did not parse, and is kept so that its uses cause no further errors.
    """

    span: Span
    name: str
    annotations: tuple[Annotation, ...] = ()
    signature: Expr | None = None
    body: Expr | None = None
    synonym: bool = False
    fields: tuple[Entry, ...] | None = None
    parameters: tuple[Binder, ...] = ()
    supports: tuple[Name, ...] = ()
    broken: bool = False
