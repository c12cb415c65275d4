"""Arithmetic, comparisons and connectives on values of any shape."""

import operator
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

from dllogic.core import build
from dllogic.core.elaborate import sequences, work
from dllogic.core.elaborate.values import (
    Items,
    Pull,
    Struct,
    Unsupported,
    Value,
    node,
    struct,
)
from dllogic.core.graph import Node, Op, Relation
from dllogic.typecheck.signatures import Sort

SYMBOLS = {"+": Op.ADD, "-": Op.SUB, "*": Op.MUL, "/": Op.DIV, "^": Op.POW}

# Literals are folded as rationals, so that `0.1 + 0.2 == 0.3` holds, while they stay this small.
_EXACT_BITS = 512
_EXACT: dict[Op, Callable[..., Any]] = {
    Op.NEG: operator.neg,
    Op.ABS: abs,
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIV: operator.truediv,
    Op.MIN: min,
    Op.MAX: max,
}


def arithmetic(op: Op, *operands: Value) -> Value:
    work.spend()
    first = operands[0]
    if isinstance(first, Struct):
        columns = {name: [sequences.field(x, name) for x in operands] for name in first.fields}
        return struct({name: arithmetic(op, *column) for name, column in columns.items()})
    if any(isinstance(operand, Items | Pull) for operand in operands):
        return sequences.zipped(partial(arithmetic, op), *operands)
    whole = op in (Op.ADD, Op.MUL) and all(map(_is_natural, operands))
    numbers = [x for x in operands if isinstance(x, int | Fraction)]
    if len(numbers) == len(operands) and op in _EXACT and (op is not Op.DIV or numbers[1]):
        result: Fraction = _EXACT[op](*map(Fraction, numbers))
        if whole:
            return natural(int(result))
        if max(result.numerator.bit_length(), result.denominator.bit_length()) <= _EXACT_BITS:
            return result
    nodes = [node(operand) if whole else _real(operand) for operand in operands]
    work.spend(0, sum(len(x.data) for x in nodes if x.op is Op.CONST))
    return build.arithmetic(op, *nodes)


def natural(value: int) -> int:
    if value >= 2**63:
        raise Unsupported("this natural number is too large")
    return value


def _is_natural(value: Value) -> bool:
    return value.sort is Sort.INDEX if isinstance(value, Node) else isinstance(value, int)


def _real(value: Value) -> Node:
    result = node(value)
    if result.sort is Sort.REAL:
        return result
    if result.op is Op.CONST:
        return build.constant(result.data, Sort.REAL, result.shape)
    hint = "declare the data set with `Real` elements"
    raise Unsupported("only a `Nat` that is known in advance can be used as a `Real`", hint)


def compare(relation: Relation, left: Value, right: Value) -> Node:
    """One Boolean: `!=` must hold of some element, and any other relation of all."""
    op = Op.ANY if relation is Relation.not_equal else Op.ALL
    if isinstance(left, Struct):
        pairs = [(value, sequences.field(right, name)) for name, value in left.fields.items()]
        work.spend(len(pairs))
        parts = [compare(relation, *pair) for pair in pairs]
        return build.connective(sequences.CONNECTIVES[op], parts)
    return sequences.reduce(op, compare_each(relation, left, right))


def compare_each(relation: Relation, left: Value, right: Value) -> Value:
    if sequences.is_sequence(left) or sequences.is_sequence(right):
        return sequences.zipped(partial(compare_each, relation), left, right)
    if isinstance(left, Struct):
        return compare(relation, left, right)
    if isinstance(left, int | Fraction) and isinstance(right, int | Fraction):
        return build.TRUE if build.HOLDS[relation](left, right) else build.FALSE
    convert = node if _is_natural(left) and _is_natural(right) else _real
    return build.compare(relation, convert(left), convert(right))


_CONNECTIVES: dict[str, Callable[..., Node]] = {
    "and": lambda *parts: build.conjunction(parts),
    "or": lambda *parts: build.disjunction(parts),
    "=>": build.implies,
    "not": build.negation,
}


def connective(word: str, *operands: Value) -> Value:
    if any(map(sequences.is_sequence, operands)):
        return sequences.zipped(partial(connective, word), *operands)
    result = _CONNECTIVES[word](*map(node, operands))
    work.spend(elements=len(result.args))
    return result
