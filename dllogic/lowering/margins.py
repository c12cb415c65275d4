"""The margin: how badly a formula is violated. It is negative where the formula holds.

A mask is infinitely true or false, so the maxima and minima leave it out by themselves.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from dllogic.core import build
from dllogic.core.graph import QUANTIFIERS, Node, Op, Relation
from dllogic.core.traverse import each
from dllogic.lowering.connectives import CONJUNCTIONS, DISJUNCTIONS, flattened, side_by_side
from dllogic.lowering.scopes import Operands, Rule, Scope
from dllogic.lowering.values import operands, value
from dllogic.typecheck.signatures import Sort

_EXCESS: dict[Relation, Callable[[Tensor, Tensor], Tensor]] = {
    Relation.less: torch.sub,
    Relation.less_equal: torch.sub,
    Relation.greater: lambda a, b: b - a,
    Relation.greater_equal: lambda a, b: b - a,
    Relation.equal: lambda a, b: (a - b).abs(),
    Relation.not_equal: lambda a, b: -(a - b).abs(),
}


def margin(scope: Scope, node: Node) -> Rule:
    dtype = scope.target.dtype
    if node.op in QUANTIFIERS:
        return scope.quantifier(node).margin()
    if node.exact or node.op in (Op.NOT, Op.ISOLATED):
        truth = yield value, node
        return scope.apply(lambda holds: torch.where(holds, -torch.inf, torch.inf).to(dtype), truth)
    if node.op is Op.COMPARE:
        return scope.apply(_EXCESS[node.data], *(yield from compared(scope, node)))
    if node.op is Op.IMPLIES:
        both = yield from operands(scope, node, margin)
        return scope.apply(lambda premise, conclusion: torch.minimum(-premise, conclusion), *both)
    open_operands = [arg for arg in node.args if not arg.exact]
    if node.op in (Op.AND, Op.OR) and len(open_operands) == 1:
        # `j != label => ...` is in every inner loop, so it gets a single operation.
        mask = build.connective(node.op, [arg for arg in node.args if arg.exact])
        decides = build.negation(mask) if node.op is Op.AND else mask
        axes, extreme = scope.axes(node), torch.inf if node.op is Op.AND else -torch.inf
        decided = scope.aligned((yield value, decides), decides, axes)
        rest = scope.aligned((yield margin, open_operands[0]), open_operands[0], axes)
        filler = scope.constant(torch.tensor(extreme, dtype=dtype, device=scope.target.device))
        return scope.apply(torch.where, decided, filler, rest)
    extremum = torch.amax if node.op in CONJUNCTIONS else torch.amin
    return scope.apply(lambda parts: extremum(parts, -1), (yield from _parts(scope, node)))


def compared(scope: Scope, node: Node) -> Operands:
    """The two sides of a comparison, as reals."""
    sides = yield from operands(scope, node)
    if node.args[0].sort is Sort.REAL:
        return sides
    return [scope.apply(lambda x: x.to(scope.target.dtype), side) for side in sides]


def parts(scope: Scope, node: Node) -> Rule:
    """The margins of the operands of a body's outermost connective, along a last dimension."""
    if node.op in CONJUNCTIONS + DISJUNCTIONS and not node.exact:
        return (yield from _parts(scope, node))
    return scope.apply(lambda whole: whole.unsqueeze(-1), (yield margin, node))


def _parts(scope: Scope, node: Node) -> Rule:
    found = flattened(scope, node)
    steps = yield from each((margin, operand.formula) for operand in found)
    return side_by_side(scope, node, found, steps)
