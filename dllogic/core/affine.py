"""Read a scalar term as an affine function of some variables.

Weights, positions and offsets are themselves terms, so one reading serves every call, whatever
the parameters and the data.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

from dllogic.core import build
from dllogic.core.graph import Axis, Node, Op, Relation, Variable
from dllogic.core.traverse import opened, substitute

# Sharing lets a short spec hold an exponentially long sum. Such a one is left as a premise.
_MOST_TERMS = 200_000
_ELEMENTWISE = {Op.NEG, Op.ABS, Op.SQRT, Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.POW, Op.MIN, Op.MAX}
ZERO, ONE = build.real(0), build.real(1)
_add, _times = partial(build.arithmetic, Op.ADD), partial(build.arithmetic, Op.MUL)


class Term(NamedTuple):
    """The sum, over the axes `summed`, of `weight` times one element of a flattened variable."""

    variable: Variable
    position: Node
    weight: Node
    summed: tuple[Axis, ...] = ()
    element: Node | None = None  # as it was spelt, for showing


class Form(NamedTuple):
    """The sum of the terms and of the products `factor * constant`."""

    terms: tuple[Term, ...]
    constants: tuple[tuple[Node, Node], ...]

    def offset(self, sign: int = 1) -> Node:
        """The constant part times a sign, in as few operations as its spelling allows."""
        scaled = [(_times(build.real(sign), factor), node) for factor, node in self.constants]
        total = reduce(
            _add, [_times(f, node) for f, node in scaled if build.literal(f) != -1], ZERO
        )
        taken = [node for factor, node in scaled if build.literal(factor) == -1]
        return reduce(partial(build.arithmetic, Op.SUB), taken, total)


def element(node: Node) -> Node:
    """Move indexing inwards until an operator shows: `abs x ! i` becomes `abs (x ! i)`."""
    while True:
        tensor, indices = _indexed(node)
        if not indices:
            return node
        if tensor.op is Op.FOREACH:
            node = build.at(substitute(tensor.args[0], {tensor.data[0]: indices[0]}), *indices[1:])
        elif tensor.op in _ELEMENTWISE or tensor.op is Op.WHERE:
            args = [build.at(arg, *indices) if arg.shape else arg for arg in tensor.args]
            node = build.rebuilt(tensor, args)
        elif tensor.op in (Op.SUM, Op.LEAST, Op.GREATEST):
            axes, body = opened(tensor)
            node = build.reduce(tensor.op, axes, build.at(body, *indices))
        else:
            return node


def _indexed(node: Node) -> tuple[Node, list[Node]]:
    indices: list[Node] = []
    while node.op is Op.AT:
        node, indices = node.args[0], [node.args[1], *indices]
    return node, indices


def affine(left: Node, right: Node, variables: Sequence[Variable]) -> Form | None:
    """`left - right` as an affine form, or None if it is not one."""
    terms: list[Term] = []
    constants: list[tuple[Node, Node]] = []
    pending: list[tuple[Node, Node, tuple[Axis, ...]]] = [
        (right, build.real(-1), ()),
        (left, ONE, ()),
    ]

    def fixed(*nodes: Node) -> bool:
        return not any(node.mentions(variables) for node in nodes)

    for _ in range(_MOST_TERMS):
        if not pending:
            return Form(_merged(terms), tuple(constants))
        node, factor, summed = pending.pop()
        node = node if fixed(node) else element(node)
        op, args, (tensor, indices) = node.op, node.args, _indexed(node)
        parts: list[tuple[Node, Node]] = []
        if fixed(node) and summed:
            constants.append((ONE, build.reduce(Op.SUM, summed, _times(factor, node))))
        elif fixed(node):
            constants.append((factor, node))
        elif not fixed(*indices):
            return None
        elif tensor.op is Op.VAR:
            terms.append(Term(tensor.data, _position(tensor, indices), factor, summed, node))
        elif op in (Op.ADD, Op.SUB, Op.NEG):
            last = factor if op is Op.ADD else build.arithmetic(Op.NEG, factor)
            parts = [(args[-1], last), *((arg, factor) for arg in args[:-1])]
        elif op is Op.MUL and (fixed(args[0]) or fixed(args[1])):
            scale, operand = args if fixed(args[0]) else args[::-1]
            parts = [(operand, _times(factor, scale))]
        elif op is Op.DIV and fixed(args[1]):
            parts = [(args[0], build.arithmetic(Op.DIV, factor, args[1]))]
        elif op is Op.WHERE and fixed(args[0]):
            weights = build.where(args[0], factor, ZERO), build.where(args[0], ZERO, factor)
            parts = list(zip(args[1:], weights, strict=True))
        elif op is Op.SUM:
            axes, body = opened(node)
            pending.append((body, factor, summed + axes))
        elif tensor.op is Op.STACK:
            items = [build.at(item, *indices[1:]) for item in tensor.args]
            if chosen := _choice(items, indices[0], variables):
                term, offset = chosen
                terms.append(term._replace(weight=_times(factor, term.weight), summed=summed))
                parts = [(offset, factor)]
            else:
                for k, item in enumerate(items):
                    picked = build.compare(Relation.equal, indices[0], build.index(k))
                    parts.append((item, build.where(picked, factor, ZERO)))
        else:
            return None
        pending += [(part, weight, summed) for part, weight in parts]
    return None


def _position(tensor: Node, indices: Sequence[Node]) -> Node:
    position = build.index(0)
    for size, index in zip(tensor.shape, indices, strict=True):
        position = _add(_times(position, build.index(size)), index)
    return position


def _choice(
    items: Sequence[Node], index: Node, variables: Sequence[Variable]
) -> tuple[Term, Node] | None:
    """`[a, b, ...] ! index` as one term and an offset, if all are one term of one variable."""
    forms = [affine(item, ZERO, variables) for item in items]
    single = [f for f in forms if f and len(f.terms) == 1 and not f.terms[0].summed]
    if len(single) < len(items) or len({form.terms[0].variable for form in single}) > 1:
        return None
    columns = zip(
        *((f.terms[0].position, f.terms[0].weight, f.offset()) for f in single), strict=True
    )
    position, weight, offset = (build.at(build.stack(column), index) for column in columns)
    return Term(single[0].terms[0].variable, position, weight), offset


def _merged(terms: Sequence[Term]) -> tuple[Term, ...]:
    """Add up the terms of one element, and make a table of a variable's many single terms."""
    weights: dict[Variable, dict[Node, Node]] = defaultdict(dict)
    spellings = {term.variable: term.element for term in terms if not term.summed}
    for variable, position, weight, summed, _ in terms:
        if not summed:
            weights[variable][position] = _add(weights[variable].get(position, ZERO), weight)
    merged = [term for term in terms if term.summed]
    for variable, by_position in weights.items():
        if len(by_position) == 1:
            merged.append(Term(variable, *by_position.popitem(), (), spellings[variable]))
        else:
            axes = build.private_axes([Axis(0, len(by_position))])
            tables = build.stack(list(by_position)), build.stack(list(by_position.values()))
            position, weight = (build.at(table, build.bound(axes[0])) for table in tables)
            merged.append(Term(variable, position, weight, axes))
    return tuple(merged)
