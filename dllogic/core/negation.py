"""Push negation down to the comparisons, so that a logic needs no negation of its own."""

from dllogic.core import build
from dllogic.core.graph import QUANTIFIERS, Node, Op, Relation
from dllogic.core.masks import Masks
from dllogic.core.traverse import Steps, each, memoised

_PAIRS = [(Op.AND, Op.OR), (Op.ALL, Op.ANY), (Op.FORALL, Op.EXISTS)]
DUAL = dict(_PAIRS) | {b: a for a, b in _PAIRS}
_OPPOSITE = {
    Relation.less: Relation.greater_equal,
    Relation.less_equal: Relation.greater,
    Relation.greater: Relation.less_equal,
    Relation.greater_equal: Relation.less,
    Relation.equal: Relation.not_equal,
    Relation.not_equal: Relation.equal,
}

_Signed = tuple[Node, bool]  # a formula, and whether it is asserted rather than denied


def push_negation(root: Node, keep_implications: bool = False) -> Node:
    """The same formula, with NOT on nothing but Boolean inputs.

    `a => b` becomes `not a or b`, unless implications are kept for a logic that reads them.
    """
    masks = Masks(lambda quantifier: True)

    def rule(key: _Signed) -> Steps[_Signed, Node]:
        node, asserted = key
        op = node.op if asserted else DUAL.get(node.op, node.op)
        if op is Op.NOT:
            return (yield node.args[0], not asserted)
        if op is Op.IMPLIES:
            premise, conclusion = node.args[0], (yield node.args[1], asserted)
            if not asserted:
                result = build.conjunction([(yield premise, True), conclusion])
            # A logic has no value for a mask, so it cannot be given one as a conclusion.
            elif keep_implications and not premise.exact and masks(conclusion).false is build.FALSE:
                result = build.implies((yield premise, True), conclusion)
            else:
                result = build.disjunction([(yield premise, False), conclusion])
        elif op in (Op.AND, Op.OR):
            result = build.connective(op, (yield from each((a, asserted) for a in node.args)))
        elif op in (Op.ALL, Op.ANY):
            result = build.reduce(op, node.data, (yield node.args[0], asserted))
        elif op in QUANTIFIERS:
            body = yield node.args[0], asserted
            result = Node(op, (body, node.args[1]), node.data, node.sort, ())
        elif op is Op.COMPARE and not asserted:
            result = build.compare(_OPPOSITE[node.data], *node.args)
        else:
            result = node if asserted else build.negation(node)
        return build.located(result, node.span)

    return memoised(rule)((root, True))
