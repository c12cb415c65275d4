"""Tensors, vectors and lists behind one interface: a length, a lookup, and ways to build them."""

from collections.abc import Callable, Sequence
from math import prod

from dllogic.core import build
from dllogic.core.elaborate import work
from dllogic.core.elaborate.values import (
    Function,
    Items,
    Neighbours,
    Pull,
    Struct,
    Unsupported,
    Value,
    apply,
    interned,
    is_tensor,
    known,
    level_of,
    node,
    struct,
)
from dllogic.core.graph import Axis, Node, Op, Relation
from dllogic.typecheck.signatures import Sort


def is_sequence(value: Value) -> bool:
    return bool(value.shape) if isinstance(value, Node) else isinstance(value, Items | Pull)


def is_literal(sequence: Value) -> bool:
    if isinstance(sequence, Node):
        return sequence.op in (Op.CONST, Op.STACK)
    return isinstance(sequence, Items)


def length(sequence: Value) -> int:
    if isinstance(sequence, Neighbours):
        hint = "use `forall other in ...` or `exists other in ...`"
        raise Unsupported("the neighbours of a text can only be quantified over", hint)
    if isinstance(sequence, Items):
        return len(sequence.items)
    return sequence.size if isinstance(sequence, Pull) else node(sequence).shape[0]


def items(sequence: Value) -> list[Value]:
    work.spend(length(sequence))
    return [at(sequence, position) for position in range(length(sequence))]


def at(sequence: Value, position: Value) -> Value:
    work.spend()
    if isinstance(sequence, Pull):
        return sequence.get(position)
    if not isinstance(sequence, Items):
        return build.at(node(sequence), node(position))
    if (constant := known(position)) is not None:
        return sequence.items[constant]
    if not sequence.items:
        raise Unsupported("this sequence is empty, so it has no element to look up")
    return _merge(sequence.items, [position], lambda options: _select(position, options))


def _select(position: Value, options: Sequence[Node]) -> Node:
    if options[0].sort is not Sort.BOOL:
        return build.at(build.stack(options), node(position))
    return build.conjunction(
        build.implies(build.compare(Relation.equal, node(position), build.index(k)), option)
        for k, option in enumerate(options)
    )


def choose(condition: Node, then: Value, otherwise: Value) -> Value:
    """`if`, on values of any type."""
    return _merge([then, otherwise], [condition], lambda pair: build.where(condition, *pair))


def _merge(
    options: Sequence[Value], captured: list[Value], pick: Callable[[Sequence[Node]], Node]
) -> Value:
    """Choose among values of one type at run time, by choosing at each of their leaves."""
    work.spend(len(options))
    first, level = options[0], level_of([*options, *captured])

    def merged(part: Callable[[Value], Value]) -> Value:
        return _merge([part(option) for option in options], captured, pick)

    if isinstance(first, Struct):
        return struct({name: merged(lambda x, key=name: field(x, key)) for name in first.fields})  # type: ignore[misc]
    if isinstance(first, Function):
        return Function(1, lambda argument: merged(lambda f: apply(f, argument)), level)
    if all(option is first for option in options):
        return first
    if isinstance(first, Neighbours) or is_sequence(first):
        if len({length(option) for option in options}) > 1:
            raise Unsupported(
                "a choice between lists of different lengths must be known in advance"
            )
        if not all(isinstance(option, Node) for option in options):
            return tabulate(length(first), lambda i: merged(lambda xs: at(xs, i)), level)
    nodes = [node(option) for option in options]
    if len({option.shape for option in nodes}) > 1:
        raise Unsupported("a choice between lists of different lengths must be known in advance")
    return pick(nodes)


def field(record: Value, name: str) -> Value:
    assert isinstance(record, Struct)
    return record.fields[name]


def literal(parts: Sequence[Value]) -> Value:
    """`[a, b, c]`"""
    if parts and all(map(is_tensor, parts)):
        nodes = [node(part) for part in parts]
        if len({part.shape for part in nodes}) == 1:
            work.spend(elements=sum(prod(n.shape) for n in nodes if n.op is Op.CONST))
            return build.stack(nodes)
    return interned(Items, parts, lambda: Items(tuple(parts)))


def tabulate(size: int, get: Callable[[Value], Value], level: int) -> Value:
    """`foreach`. `level` is the highest that `get` captures."""
    axis, lazy = Axis(level + 1, size), Pull(size, get, level)
    element = lazy.get(build.bound(axis))
    return build.foreach(axis, node(element)) if is_tensor(element) else lazy


def zipped(function: Callable[..., Value], *operands: Value, level: int = -1) -> Value:
    """Apply a function along the first dimension. An operand without one is repeated."""
    size = next(length(operand) for operand in operands if is_sequence(operand))
    if any(isinstance(operand, Items) for operand in operands):
        return literal([function(*_row(operands, position)) for position in range(size)])
    level = max(level, level_of(operands))
    return tabulate(size, lambda position: function(*_row(operands, position)), level)


def _row(operands: Sequence[Value], position: Value) -> list[Value]:
    return [at(operand, position) if is_sequence(operand) else operand for operand in operands]


def reduce(op: Op, value: Value) -> Node:
    """SUM to ANY, over every dimension."""
    if isinstance(value, Items) and op in CONNECTIVES:
        return build.connective(CONNECTIVES[op], [reduce(op, item) for item in value.items])
    if not is_sequence(value):
        return node(value)
    value = node(value) if isinstance(value, Items) else value
    axis = Axis(level_of([value]) + 1, length(value))
    return build.reduce(op, [axis], reduce(op, at(value, build.bound(axis))))


CONNECTIVES = {Op.ALL: Op.AND, Op.ANY: Op.OR}
