"""Quantifiers, maps and folds over lists: one axis, and no loop, wherever that is possible."""

from functools import partial

from dllogic.core import build
from dllogic.core.elaborate.operators import arithmetic
from dllogic.core.elaborate.sequences import CONNECTIVES, at, is_literal, items, length, zipped
from dllogic.core.elaborate.values import (
    Compound,
    Items,
    Neighbours,
    Value,
    apply,
    level_of,
    node,
)
from dllogic.core.graph import Axis, Node, Op, Variable
from dllogic.source import Span
from dllogic.typecheck.signatures import Sort

QUANTIFIERS = {Op.ALL: Op.FORALL, Op.ANY: Op.EXISTS}

_REDUCTION_OF = {
    Op.ADD: Op.SUM,
    Op.MUL: Op.PRODUCT,
    Op.MIN: Op.LEAST,
    Op.MAX: Op.GREATEST,
    Op.AND: Op.ALL,
    Op.OR: Op.ANY,
}
_OPERATOR_OF = {reduction: op for op, reduction in _REDUCTION_OF.items()}
_SHORT_LIST = 64


def over_list(
    op: Op, predicate: Value, elements: Value, name: str = "other", span: Span | None = None
) -> Node:
    """ALL or ANY of a predicate."""
    level = level_of([predicate, elements]) + 1
    if isinstance(elements, Neighbours):
        resource, text = elements.resource, elements.text
        other = Variable(level, name, Sort.TEXT, text.shape, span or resource.span)
        body = node(apply(predicate, elements.view(build.bound(other))))
        return build.neighbours(QUANTIFIERS[op], other, resource, text, body)
    if not isinstance(elements, Items):
        axis = Axis(level, length(elements))
        body = node(apply(predicate, at(elements, build.bound(axis))))
        # A short list in a guard is spelt out, so that its bounds and boxes can be read off.
        if body.calls or not is_literal(elements) or axis.size > _SHORT_LIST:
            return build.reduce(op, [axis], body)
    return build.connective(CONNECTIVES[op], [node(apply(predicate, x)) for x in items(elements)])


def mapped(function: Value, *lists: Value) -> Value:
    level = level_of([function, *lists])
    if isinstance(texts := lists[0], Neighbours):
        return Neighbours(
            texts.resource, texts.text, lambda x: apply(function, texts.view(x)), level
        )
    return zipped(partial(apply, function), *lists, level=level)


def joined(reduction: Op, reduced: Node, start: Value) -> Value:
    """A reduction with a start value."""
    if reduction in CONNECTIVES:
        return build.connective(CONNECTIVES[reduction], [reduced, node(start)])
    return arithmetic(_OPERATOR_OF[reduction], reduced, start)


def fold(step: Value, start: Value, elements: Value) -> Value:
    """From the right. Unrolled, unless the step only joins something to its accumulator."""
    short = is_literal(elements) and length(elements) <= _SHORT_LIST
    if not (short or isinstance(start, Compound) or isinstance(elements, Items)):
        reduced = _as_reduction(step, node(start), elements)
        if reduced is not None:
            return reduced
    for element in reversed(items(elements)):
        start = apply(step, element, start)
    return start


def _as_reduction(step: Value, start: Node, elements: Value) -> Value | None:
    """Run the step once, on an unknown element and an unknown accumulator, and read its form."""
    axis = Axis(level_of([step, elements]) + 1, length(elements))
    unknown = Variable(axis.level + 1, "accumulator", start.sort, start.shape, None)  # type: ignore[arg-type]
    accumulator = build.bound(unknown)
    result = apply(step, at(elements, build.bound(axis)), accumulator)
    if not isinstance(result, Node) or result.op not in _REDUCTION_OF:
        return None
    terms, rest = [], result
    while rest is not accumulator:
        inner = [arg for arg in rest.args if unknown in arg.free]
        if rest.op is not result.op or len(inner) != 1:
            return None
        terms += [arg for arg in rest.args if arg is not inner[0]]
        rest = inner[0]
    if any(term.sort is not start.sort for term in terms):
        return None
    reduction, total = _REDUCTION_OF[result.op], terms[0]
    for term in terms[1:]:
        total = node(joined(reduction, total, term))
    return joined(reduction, build.reduce(reduction, [axis], total), start)
