"""Where a formula is decided without a network, and where a quantifier matters at all."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from dllogic.core import build
from dllogic.core.graph import QUANTIFIERS, Node, Op
from dllogic.core.traverse import Steps, each, memoised, postorder
from dllogic.typecheck.signatures import Sort


class Decided(NamedTuple):
    """The conditions under which masks alone make a formula true, and make it false."""

    true: Node
    false: Node

    def flipped(self) -> Decided:
        return Decided(self.false, self.true)


_OPEN = Decided(build.FALSE, build.FALSE)


def empty(quantifier: Node) -> Node:
    return Node(Op.EMPTY, (quantifier,), None, Sort.BOOL, ())


class Masks:
    """The `Decided` of each formula, given which quantifiers may range over nothing."""

    def __init__(self, may_be_empty: Callable[[Node], bool]) -> None:
        self._may_be_empty = may_be_empty
        self._solve = memoised(self._rule)

    def __call__(self, formula: Node) -> Decided:
        return self._solve(formula)

    def _rule(self, node: Node) -> Steps[Node, Decided]:
        if node.exact and node.op not in QUANTIFIERS:
            return Decided(node, build.negation(node))
        # A disjunction is a conjunction with true and false exchanged throughout.
        dual = node.op in (Op.OR, Op.IMPLIES, Op.ANY, Op.EXISTS)

        def oriented(decided: Decided) -> Decided:
            return decided.flipped() if dual else decided

        if node.op in (Op.AND, Op.OR, Op.IMPLIES):
            parts = yield from each(node.args)
            if node.op is Op.IMPLIES:
                parts[0] = parts[0].flipped()
            true, false = zip(*map(oriented, parts), strict=True)
            return oriented(Decided(build.conjunction(true), build.disjunction(false)))
        if node.op in (Op.ALL, Op.ANY):
            body = oriented((yield node.args[0]))
            always = build.reduce(Op.ALL, node.data, body.true)
            return oriented(Decided(always, build.reduce(Op.ANY, node.data, body.false)))
        if node.op in QUANTIFIERS:
            conditions = oriented((yield node.args[0]))
            holds, fails = (build.FALSE if c.mentions(node.binds) else c for c in conditions)
            nothing = empty(node) if self._may_be_empty(node) else build.FALSE
            fails = build.conjunction([build.negation(nothing), fails])
            return oriented(Decided(build.disjunction([nothing, holds]), fails))
        return (yield node.args[0]).flipped() if node.op is Op.NOT else _OPEN


def relevance(root: Node) -> dict[Node, Node]:
    """For each quantifier, where no mask around it has switched it off."""
    masks = Masks(lambda quantifier: True)
    reasons: dict[Node, list[Node]] = defaultdict(list, {root: [build.TRUE]})
    relevant = {}
    for node in reversed(postorder(root)):
        here = build.disjunction(reasons[node])
        if node.op in QUANTIFIERS:
            relevant[node] = here
        elif node.op in (Op.AND, Op.OR, Op.IMPLIES):
            settled = masks(node).false if node.op is Op.AND else masks(node).true
            # A quantifier's own emptiness must not excuse it.
            exact = [c for c in (settled.args if settled.op is Op.OR else [settled]) if c.exact]
            here = build.conjunction([here, build.negation(build.disjunction(exact))])
        for operand in node.args:
            unseen = [axis for axis in here.axes if axis not in operand.free]
            reasons[operand].append(build.reduce(Op.ANY, unseen, here))
    return relevant
