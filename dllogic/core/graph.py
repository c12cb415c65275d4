"""The core graph: the first-order program that is left once a spec has been evaluated.

Equal nodes are one object, so `is` compares whole terms and a shared term is computed once.
Make nodes with `dllogic.core.build`, which also simplifies them.
"""

from collections.abc import Iterable
from enum import Enum, auto
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from dllogic.source import Span
from dllogic.typecheck.signatures import Resource, Sort

type Shape = tuple[int, ...]


class Axis(NamedTuple):
    """A finite index. A node in which it is free stands for `size` values at once."""

    level: int
    size: int


class Variable(NamedTuple):
    """A sampled variable: a real tensor, or a neighbour of a text. Levels are shared with axes."""

    level: int
    name: str
    sort: Sort
    shape: Shape
    span: Span


type Binder = Axis | Variable


class Op(Enum):
    """The operators. Each comment gives a node's `args; data`."""

    CONST = auto()  # ; the elements, as a flat tuple
    INPUT = auto()  # ; (data set or parameter, port number)
    AXIS = auto()  # ; Axis
    VAR = auto()  # ; Variable

    # Element by element. A scalar operand broadcasts.
    NEG = auto()
    ABS = auto()
    EXP = auto()
    LOG = auto()
    SQRT = auto()
    ADD = auto()
    SUB = auto()
    MUL = auto()
    DIV = auto()
    POW = auto()
    MIN = auto()
    MAX = auto()
    WHERE = auto()  # condition, then, otherwise;

    AT = auto()  # tensor, index;
    FOREACH = auto()  # body; (Axis,)
    STACK = auto()  # the items;
    FILL = auto()  # scalar;
    CALL = auto()  # one per input port; (network, the shape of each output port)
    OUTPUT = auto()  # call; port number

    # Reductions: body; axes
    SUM = auto()
    PRODUCT = auto()
    LEAST = auto()
    GREATEST = auto()
    LOGSUMEXP = auto()
    ALL = auto()
    ANY = auto()

    # A Boolean node is always a scalar.
    COMPARE = auto()  # left, right; Relation
    NOT = auto()
    AND = auto()
    OR = auto()
    IMPLIES = auto()
    FORALL = auto()  # body, and for a text its source; Domain
    EXISTS = auto()
    ISOLATED = auto()  # text; neighbourhood: whether the text has no neighbour
    EMPTY = auto()  # quantifier; whether its variables have no value to take


REDUCTIONS = frozenset({Op.SUM, Op.PRODUCT, Op.LEAST, Op.GREATEST, Op.LOGSUMEXP, Op.ALL, Op.ANY})
QUANTIFIERS = frozenset({Op.FORALL, Op.EXISTS})


class Relation(Enum):
    """A comparison. Its value is its spelling, and its name that of a logic's method."""

    less = "<"
    less_equal = "<="
    greater = ">"
    greater_equal = ">="
    equal = "=="
    not_equal = "!="


class Domain(NamedTuple):
    """What a quantifier binds, and what its second argument means if it has one.

    With a `neighbourhood`, that argument is the text whose neighbours are meant. Otherwise it is
    the guard, which `dllogic.core.guards` splits off the body.
    """

    variables: tuple[Variable, ...]
    neighbourhood: Resource | None = None


class Node:
    """One operation. Its value has the dimensions `shape`, for each value of its `free` binders."""

    op: Op
    args: tuple[Node, ...]
    data: Any
    sort: Sort
    shape: Shape
    free: frozenset[Binder]
    top: int  # the highest level of any binder inside, bound or free; -1 without one
    calls: bool  # whether a network is involved
    exact: bool  # whether neither a network nor a sampled variable is: such a Boolean is a mask
    span: Span | None

    def __new__(cls, op: Op, args: tuple[Node, ...], data: Any, sort: Sort, shape: Shape) -> Node:
        key = (op, args, data, sort, shape)
        if (node := _interned.get(key)) is not None:
            return node
        node = _interned[key] = super().__new__(cls)
        node.op, node.args, node.data, node.sort, node.shape = key
        node.span = None
        own = (data,) if op in (Op.AXIS, Op.VAR) else ()
        free = frozenset(own).union(*[arg.free for arg in args])
        node.free = free.difference(node.binds)
        node.top = max([-1, *(b.level for b in own + node.binds), *(arg.top for arg in args)])
        node.calls = op is Op.CALL or any(arg.calls for arg in args)
        node.exact = op not in (Op.CALL, Op.VAR) and all(arg.exact for arg in args)
        return node

    @property
    def binds(self) -> tuple[Binder, ...]:
        if self.op in QUANTIFIERS:
            return tuple(self.data.variables)
        return tuple(self.data) if self.op in REDUCTIONS or self.op is Op.FOREACH else ()

    @property
    def axes(self) -> tuple[Axis, ...]:
        """The free axes, in the order in which they lead the node's value."""
        return tuple(sorted(binder for binder in self.free if isinstance(binder, Axis)))

    def mentions(self, binders: Iterable[Binder]) -> bool:
        return not self.free.isdisjoint(binders)

    def __repr__(self) -> str:
        return f"<{self.op.name} {self.sort.value}{list(self.shape)}>"


_interned: WeakValueDictionary[tuple[Any, ...], Node] = WeakValueDictionary()


class Formula(NamedTuple):
    """A property: one Boolean for each value of the `rows`, outermost first."""

    rows: tuple[Axis, ...]
    body: Node
