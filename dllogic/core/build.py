"""Constructors for the core graph. Each folds constants and removes what has no effect.

A binder's level must differ from that of every other binder which is free in its body.
"""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

from dllogic.core.graph import (
    QUANTIFIERS,
    REDUCTIONS,
    Axis,
    Binder,
    Domain,
    Node,
    Op,
    Relation,
    Shape,
    Variable,
)
from dllogic.source import Span
from dllogic.typecheck.signatures import Resource, Sort

_ARITHMETIC: dict[Op, Callable[..., Any]] = {
    Op.NEG: operator.neg,
    Op.ABS: abs,
    Op.EXP: math.exp,
    Op.LOG: math.log,
    Op.SQRT: math.sqrt,
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIV: operator.truediv,
    Op.POW: math.pow,
    Op.MIN: min,
    Op.MAX: max,
}
_RIGHT_UNIT = {Op.ADD: 0, Op.SUB: 0, Op.MUL: 1, Op.DIV: 1, Op.POW: 1}
_LEFT_UNIT = {Op.ADD: 0, Op.MUL: 1}
_EMPTY_REDUCTION = {
    Op.SUM: 0.0,
    Op.PRODUCT: 1.0,
    Op.LEAST: math.inf,
    Op.GREATEST: -math.inf,
    Op.LOGSUMEXP: -math.inf,
}
_private_levels = count(-(2**62))
#: Python's operator for each relation, which tensors overload too.
HOLDS: dict[Relation, Callable[[Any, Any], Any]] = {
    Relation.less: operator.lt,
    Relation.less_equal: operator.le,
    Relation.greater: operator.gt,
    Relation.greater_equal: operator.ge,
    Relation.equal: operator.eq,
    Relation.not_equal: operator.ne,
}


def constant(elements: Iterable[float], sort: Sort, shape: Shape) -> Node:
    """A tensor of literals, given in row-major order."""
    convert = {Sort.REAL: float, Sort.INDEX: int, Sort.BOOL: bool}[sort]
    return Node(Op.CONST, (), tuple(map(convert, elements)), sort, shape)


def real(value: float) -> Node:
    return Node(Op.CONST, (), (float(value),), Sort.REAL, ())


def index(value: int) -> Node:
    """A literal index or natural number."""
    return Node(Op.CONST, (), (int(value),), Sort.INDEX, ())


TRUE, FALSE = (constant([value], Sort.BOOL, ()) for value in (True, False))


def literal(node: Node) -> Any:
    """The Python value of a scalar constant, and None for any other node."""
    return node.data[0] if node.op is Op.CONST and not node.shape else None


def resource(declared: Resource, port: int, shape: Shape) -> Node:
    """One port of a data set or parameter. `shape` is the port's, with its sizes filled in."""
    node = Node(Op.INPUT, (), (declared, port), declared.outputs[port].sort, shape)
    return located(node, declared.span)


def bound(binder: Binder) -> Node:
    """The value of an axis or of a variable, for use in the body that binds it."""
    if isinstance(binder, Axis):
        return Node(Op.AXIS, (), binder, Sort.INDEX, ())
    return located(Node(Op.VAR, (), binder, binder.sort, binder.shape), binder.span)


def fresh_axes(shape: Shape, *nodes: Node) -> tuple[Axis, ...]:
    """One axis for each size, none of which occurs anywhere in the nodes."""
    first = 1 + max((node.top for node in nodes), default=-1)
    return tuple(Axis(first + offset, size) for offset, size in enumerate(shape))


def private_axes(axes: Sequence[Axis]) -> tuple[Axis, ...]:
    """Axes of the same sizes and order that occur in no graph yet: their levels are negative."""
    return tuple(Axis(next(_private_levels), axis.size) for axis in axes)


def located(node: Node, span: Span | None) -> Node:
    """Note where a node was first written. Constants are shared between specs, so have no place."""
    if node.span is None and node.op not in (Op.CONST, Op.AXIS):
        node.span = span
    return node


def arithmetic(op: Op, *args: Node) -> Node:
    """An element-wise operator, NEG to MAX, on reals or naturals. A scalar operand broadcasts."""
    shape, sort = max((arg.shape for arg in args), key=len), args[0].sort
    # Elementwise operators broadcast anyway, so one operand of the full shape is enough.
    scalars = tuple(arg.args[0] if arg.op is Op.FILL else arg for arg in args)
    if scalars != args:
        return fill(arithmetic(op, *scalars), shape)
    if all(arg.op is Op.CONST for arg in args):
        columns = [arg.data if arg.shape else arg.data * math.prod(shape) for arg in args]
        with suppress(ArithmeticError, ValueError):  # left to IEEE arithmetic at run time
            return constant(map(_ARITHMETIC[op], *columns, strict=True), sort, shape)
    if op in _RIGHT_UNIT and literal(args[1]) == _RIGHT_UNIT[op]:
        return args[0]
    if op in _LEFT_UNIT and literal(args[0]) == _LEFT_UNIT[op]:
        return args[1]
    if (op, literal(args[0])) in ((Op.SUB, 0), (Op.MUL, -1)):
        return arithmetic(Op.NEG, args[1])
    if op is Op.NEG and args[0].op is Op.NEG:
        return args[0].args[0]
    return Node(op, args, None, sort, shape)


def where(condition: Node, then: Node, otherwise: Node) -> Node:
    """`if`, on branches of any sort."""
    if condition.op is Op.CONST or then is otherwise:
        return then if condition is TRUE else otherwise
    if then.sort is Sort.BOOL:
        return conjunction([implies(condition, then), implies(negation(condition), otherwise)])
    if condition.op is Op.COMPARE and condition.data not in (Relation.equal, Relation.not_equal):
        # Hand-written `max`, `min` and `abs`, which regions and bounds understand better than `if`.
        small, large = condition.args[:: 1 if "<" in condition.data.value else -1]
        if {then, otherwise} == {small, large}:
            return arithmetic(Op.MAX if then is large else Op.MIN, small, large)
        if small.sort is Sort.REAL and then is arithmetic(Op.SUB, large, small):
            opposites = arithmetic(Op.SUB, small, large), arithmetic(Op.NEG, then)
            if otherwise in opposites:
                return arithmetic(Op.ABS, then)
    shape = max(then.shape, otherwise.shape, key=len)
    return Node(Op.WHERE, (condition, then, otherwise), None, then.sort, shape)


def at(tensor: Node, *indices: Node) -> Node:
    """`tensor ! i ! j ...`."""
    for position in indices:
        known, shape = literal(position), tensor.shape[1:]
        if tensor.op is Op.FILL:
            tensor = fill(tensor.args[0], shape)
        elif tensor.op is Op.STACK and known is not None:
            tensor = tensor.args[known]
        elif tensor.op is Op.CONST and known is not None:
            size = math.prod(shape)
            tensor = constant(tensor.data[known * size : (known + 1) * size], tensor.sort, shape)
        elif tensor.op is Op.FOREACH and position is bound(tensor.data[0]):
            tensor = tensor.args[0]
        else:
            tensor = Node(Op.AT, (tensor, position), None, tensor.sort, shape)
    return tensor


def foreach(axis: Axis, body: Node) -> Node:
    """The tensor whose first dimension runs over the axis. The body is not Boolean."""
    if body.op is Op.AT and body.args[1] is bound(axis) and axis not in body.args[0].free:
        return body.args[0]
    return Node(Op.FOREACH, (body,), (axis,), body.sort, (axis.size, *body.shape))


def tabulate(axes: Sequence[Axis], body: Node) -> Node:
    """`foreach` over several axes, outermost first."""
    for axis in reversed(axes):
        body = foreach(axis, body)
    return body


def stack(items: Sequence[Node]) -> Node:
    """A literal tensor of at least one item. The items have one shape, and are not Boolean."""
    sort, shape = items[0].sort, (len(items), *items[0].shape)
    if all(item.op is Op.CONST for item in items):
        return constant((element for item in items for element in item.data), sort, shape)
    whole = items[0].args[0] if items[0].op is Op.AT else None
    if (
        whole
        and whole.shape == shape
        and all(x is at(whole, index(k)) for k, x in enumerate(items))
    ):
        return whole
    return Node(Op.STACK, tuple(items), None, sort, shape)


def fill(value: Node, shape: Shape) -> Node:
    """`const value shape`. A value that has the shape already is returned as it is."""
    return value if value.shape == shape else Node(Op.FILL, (value,), None, value.sort, shape)


def call(network: Resource, inputs: Sequence[Node], shapes: Sequence[Shape]) -> tuple[Node, ...]:
    """A network's output ports, whose shapes are given, on one node per input port."""
    applied = Node(Op.CALL, tuple(inputs), (network, tuple(shapes)), Sort.REAL, ())
    located(applied, network.span)
    return tuple(Node(Op.OUTPUT, (applied,), k, Sort.REAL, shape) for k, shape in enumerate(shapes))


def reduce(op: Op, axes: Sequence[Axis], body: Node) -> Node:
    """A reduction, SUM to ANY, over the axes. A body with a shape keeps it."""
    if not axes:
        return body
    if any(axis.size == 0 for axis in axes):
        if body.sort is Sort.BOOL:
            return TRUE if op is Op.ALL else FALSE
        return fill(constant([_EMPTY_REDUCTION[op]], body.sort, ()), body.shape)
    if body.sort is Sort.BOOL and body.op is Op.CONST:
        return body
    if body.op is op and not set(axes) & set(body.data):
        axes, body = (*axes, *body.data), body.args[0]
    return Node(op, (body,), tuple(sorted(axes)), body.sort, body.shape)


def reduce_tensor(op: Op, tensor: Node) -> Node:
    """A reduction over every dimension of a tensor."""
    axes = fresh_axes(tensor.shape, tensor)
    return reduce(op, axes, at(tensor, *map(bound, axes)))


def compare(relation: Relation, left: Node, right: Node) -> Node:
    """Compare two scalars. Tensors are compared under `reduce`, an element at a time."""
    if left.op is right.op is Op.CONST:
        return TRUE if HOLDS[relation](literal(left), literal(right)) else FALSE
    return Node(Op.COMPARE, (left, right), relation, Sort.BOOL, ())


def negation(operand: Node) -> Node:
    if operand.op is Op.CONST:
        return FALSE if operand is TRUE else TRUE
    if operand.op is Op.NOT:
        return operand.args[0]
    return Node(Op.NOT, (operand,), None, Sort.BOOL, ())


def connective(op: Op, operands: Iterable[Node]) -> Node:
    """AND or OR, flattened. A repeated operand counts once."""
    unit, zero = (TRUE, FALSE) if op is Op.AND else (FALSE, TRUE)
    flat = dict.fromkeys(
        part for operand in operands for part in (operand.args if operand.op is op else [operand])
    )
    flat.pop(unit, None)
    if zero in flat:
        return zero
    return Node(op, tuple(flat), None, Sort.BOOL, ()) if len(flat) > 1 else next(iter(flat), unit)


def conjunction(operands: Iterable[Node]) -> Node:
    return connective(Op.AND, operands)


def disjunction(operands: Iterable[Node]) -> Node:
    return connective(Op.OR, operands)


def implies(premise: Node, conclusion: Node) -> Node:
    if premise.op is Op.CONST or conclusion.op is Op.CONST:
        return disjunction([negation(premise), conclusion])
    return Node(Op.IMPLIES, (premise, conclusion), None, Sort.BOOL, ())


def quantifier(op: Op, variables: Sequence[Variable], body: Node, guard: Node = TRUE) -> Node:
    """FORALL or EXISTS over real variables. Leave `guard` to `dllogic.core.guards`."""
    used = tuple(v for v in variables if v in body.free or v in guard.free)
    if not used and guard is TRUE:
        return body
    node = Node(op, (body, guard), Domain(used), Sort.BOOL, ())
    return located(node, variables[0].span)


def neighbours(op: Op, variable: Variable, neighbourhood: Resource, text: Node, body: Node) -> Node:
    """FORALL or EXISTS over the neighbours of a text, or of a stacked record of texts."""
    if variable in body.free:
        node = Node(op, (body, text), Domain((variable,), neighbourhood), Sort.BOOL, ())
        return located(node, variable.span)
    none = located(Node(Op.ISOLATED, (text,), neighbourhood, Sort.BOOL, ()), variable.span)
    return disjunction([none, body]) if op is Op.FORALL else conjunction([negation(none), body])


def rebuilt(node: Node, args: Sequence[Node], data: Any = None) -> Node:
    """The same operation on other operands of the same shapes, simplified again."""
    op, data = node.op, node.data if data is None else data
    if tuple(args) == node.args and data == node.data:
        return node
    if op in _ARITHMETIC:
        result = arithmetic(op, *args)
    elif op in REDUCTIONS:
        result = reduce(op, data, *args)
    elif op in QUANTIFIERS and data.neighbourhood:
        result = neighbours(op, data.variables[0], data.neighbourhood, args[1], args[0])
    elif op in QUANTIFIERS:
        result = quantifier(op, data.variables, *args)
    elif op in (Op.AND, Op.OR):
        result = connective(op, args)
    elif op is Op.COMPARE:
        result = compare(data, *args)
    elif op is Op.FOREACH:
        result = foreach(data[0], *args)
    elif op is Op.STACK:
        result = stack(args)
    elif op in _BY_OPERANDS:
        result = _BY_OPERANDS[op](*args)
    else:
        result = Node(op, tuple(args), data, node.sort, node.shape)
    return located(result, node.span)


_BY_OPERANDS: dict[Op, Callable[..., Node]] = {
    Op.WHERE: where,
    Op.AT: at,
    Op.NOT: negation,
    Op.IMPLIES: implies,
}
