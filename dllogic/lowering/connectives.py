"""The operands of a connective, gathered along one last dimension."""

from collections.abc import Sequence
from typing import NamedTuple

from dllogic.core.graph import Axis, Node, Op
from dllogic.lowering.layout import Unsqueeze, joined
from dllogic.lowering.scopes import Scope, Step

CONJUNCTIONS, DISJUNCTIONS = (Op.AND, Op.ALL), (Op.OR, Op.ANY)


class Operand(NamedTuple):
    """A formula, once for each value of the axes that were bound on the way to it."""

    formula: Node
    axes: tuple[Axis, ...]


def flattened(scope: Scope, node: Node) -> list[Operand]:
    """Nested `and`s and finite `forall`s are one n-ary connective, and likewise their duals."""
    kind = CONJUNCTIONS if node.op in CONJUNCTIONS else DISJUNCTIONS
    found, pending = [], [Operand(node, ())]
    while pending:
        formula, axes = operand = pending.pop()
        imported = scope.parent is not None and not formula.mentions(scope.variables)
        if formula.op in kind and not formula.exact and not imported:
            pending += [Operand(arg, axes + (formula.data or ())) for arg in reversed(formula.args)]
        else:
            found.append(operand)
    return found


def side_by_side(
    scope: Scope, node: Node, operands: Sequence[Operand], steps: Sequence[Step]
) -> Step:
    """[cases, *the node's axes, operands], from one step for each operand's formula."""
    axes, columns = scope.axes(node), []
    for (formula, bound), step in zip(operands, steps, strict=True):
        column = scope.spread(step, formula, axes + bound)
        if len(bound) > 1:
            column = scope.apply(lambda x: x.flatten(1 + len(axes)), column)
        columns.append(column if bound else scope.apply(Unsqueeze(1 + len(axes)), column))
    return columns[0] if len(columns) == 1 else scope.apply(lambda *xs: joined(xs, -1), *columns)
