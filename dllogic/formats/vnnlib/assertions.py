"""A query's assertions as a formula of the core graph."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import combinations, pairwise
from typing import NamedTuple

from dllogic.core import build
from dllogic.core.graph import Node, Op, Relation
from dllogic.errors import did_you_mean
from dllogic.formats.vnnlib.declarations import Declarations, Element
from dllogic.formats.vnnlib.forms import Form, Item, Sizes, Token, span_of
from dllogic.typecheck.signatures import Sort

_RELATIONS = {relation.value: relation for relation in Relation} | {
    "=": Relation.equal,
    "distinct": Relation.not_equal,
}
_MIRRORED = {
    Relation.less: Relation.greater,
    Relation.less_equal: Relation.greater_equal,
    Relation.greater: Relation.less,
    Relation.greater_equal: Relation.less_equal,
}
_ARITHMETIC = {"+": Op.ADD, "-": Op.SUB, "*": Op.MUL, "/": Op.DIV}
_NUMBER = re.compile(r"[-+]?([0-9]++\.?[0-9]*+|\.[0-9]++)([eE][-+]?[0-9]+)?")
_CONNECTIVES = ("and", "or", "not", "=>")

# Numbers and elements stay out of the graph for as long as they may be part of a plain bound.
type Term = float | Element | Node


class Bound(NamedTuple):
    """An element of an input against a number."""

    element: Element
    relation: Relation
    value: float


def conjunction(declared: Declarations, items: Iterable[Item]) -> Node:
    """The bounds that cover a whole input become one comparison of tensors."""
    tightest: dict[tuple[Node, Relation], dict[int, float]] = defaultdict(dict)
    others = []
    for part in (part for item in items for part in _conjuncts(declared, item)):
        if isinstance(part, Node):
            others.append(part)
            continue
        values, position = tightest[part.element.tensor, part.relation], part.element.position
        tighter = min if "<" in part.relation.value else max
        values[position] = tighter(part.value, values.get(position, part.value))
    bounds = [node for key, values in tightest.items() for node in _bounds(declared, *key, values)]
    return build.conjunction(bounds + others)


def _bounds(
    declared: Declarations, tensor: Node, relation: Relation, values: dict[int, float]
) -> list[Node]:
    if len(values) < tensor.shape[0]:
        return [_compare(relation, Element(tensor, i), value) for i, value in values.items()]
    limits = build.constant((values[i] for i in range(len(values))), Sort.REAL, tensor.shape)
    (axis,) = build.fresh_axes(tensor.shape, *map(build.bound, declared.variables))
    each = (build.at(side, build.bound(axis)) for side in (tensor, limits))
    return [build.reduce(Op.ALL, [axis], build.compare(relation, *each))]


def _conjuncts(declared: Declarations, item: Item) -> Iterator[Node | Bound]:
    if item in ("true", "false"):
        yield build.TRUE if item == "true" else build.FALSE
        return
    if not isinstance(item, Form) or item.head not in (*_RELATIONS, *_CONNECTIVES):
        hint = did_you_mean(item.head, _CONNECTIVES) if isinstance(item, Form) else None
        raise declared.fault(item, "expected a comparison, `and`, `or`, `not` or `=>`", hint)
    head, operands = item.head, item.items[1:]
    if head in _RELATIONS:
        yield from _comparisons(declared, item)
    elif not operands or (head == "not" and operands[1:]) or (head == "=>" and not operands[1:]):
        raise declared.fault(item, f"`{head}` cannot take {len(operands)} operands")
    elif head == "and" or (head == "or" and len(operands) == 1):
        for operand in operands:
            yield from _conjuncts(declared, operand)
    else:
        *firsts, last = (conjunction(declared, [operand]) for operand in operands)
        if head == "not":
            yield build.negation(last)
        else:
            yield build.disjunction(
                [*(firsts if head == "or" else map(build.negation, firsts)), last]
            )


def _comparisons(declared: Declarations, form: Form) -> Iterator[Node | Bound]:
    relation, terms = _RELATIONS[form.head], _terms(declared, form.items[1:])
    unequal = relation is Relation.not_equal  # of every pair, where the others chain
    if len(terms) < 2 or (unequal and len(terms) > 100):
        raise declared.fault(form, f"`{form.head}` cannot take {len(terms)} operands")
    for left, right in combinations(terms, 2) if unequal else pairwise(terms):
        element, value = (right, left) if isinstance(left, float) else (left, right)
        plain = isinstance(element, Element) and element.tensor.op is Op.VAR and not unequal
        if plain and isinstance(element, Element) and isinstance(value, float):
            if relation is Relation.equal:
                yield Bound(element, Relation.less_equal, value)
                yield Bound(element, Relation.greater_equal, value)
            else:
                yield Bound(element, relation if element is left else _MIRRORED[relation], value)
        else:
            yield build.located(_compare(relation, left, right), span_of(declared.source, form))


def _terms(declared: Declarations, items: Sequence[Item]) -> list[Term]:
    terms: list[Term] = []
    named = False  # whether the item before is a name, which indices may follow
    for item, after in zip(items, [*items[1:], None], strict=False):
        if isinstance(item, Sizes) and not named:
            raise declared.fault(item, "indices must follow the name of a tensor")
        named = isinstance(item, Token) and not _NUMBER.fullmatch(item)
        if isinstance(item, Form):
            terms.append(_arithmetic(declared, item))
        elif isinstance(item, Token) and named:
            terms.append(declared.element(item, after if isinstance(after, Sizes) else None))
        elif isinstance(item, Token):
            if not math.isfinite(number := float(item)):
                raise declared.fault(item, "expected a finite number")
            terms.append(number)
    return terms


def _arithmetic(declared: Declarations, form: Form) -> Term:
    if form.head not in _ARITHMETIC or len(form.items) < 2:
        raise declared.fault(form, "expected a number, a variable, or `+`, `-`, `*` or `/` of them")
    op = _ARITHMETIC[form.head]
    first, *rest = map(_node, _terms(declared, form.items[1:]))
    if not rest:
        result = build.arithmetic(Op.NEG, first) if op is Op.SUB else first
    else:
        result = build.arithmetic(
            op, first, _balanced(Op.ADD if form.head in "+-" else Op.MUL, rest)
        )
    value = build.literal(result)
    if result.exact and (value is None or not math.isfinite(value)):
        raise declared.fault(form, "this is not a finite number")
    return result if value is None else float(value)


def _balanced(op: Op, nodes: Sequence[Node]) -> Node:
    """A sum of thousands of terms stays shallow."""
    if len(nodes) == 1:
        return nodes[0]
    halves = nodes[: len(nodes) // 2], nodes[len(nodes) // 2 :]
    return build.arithmetic(op, *map(partial(_balanced, op), halves))


def _compare(relation: Relation, left: Term, right: Term) -> Node:
    return build.compare(relation, _node(left), _node(right))


def _node(term: Term) -> Node:
    if isinstance(term, Element):
        return build.at(term.tensor, build.index(term.position))
    return term if isinstance(term, Node) else build.real(term)
