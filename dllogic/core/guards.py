"""Split each quantifier over reals into a guard, which becomes its region, and a goal."""

from collections.abc import Sequence
from typing import NamedTuple

from dllogic.core import build
from dllogic.core.graph import QUANTIFIERS, Axis, Node, Op, Variable
from dllogic.core.regions import region
from dllogic.core.traverse import Steps, each, memoised, opened, postorder


class _Clause(NamedTuple):
    """`premises => rest` under `forall`, and `premises and rest` under `exists`.

    `variables` are those of inner quantifiers that joined the outer one. `axes` are those of
    finite quantifiers that must move outside it, because the region changes with them.
    """

    premises: tuple[Node, ...]
    rest: Node
    variables: tuple[Variable, ...] = ()
    axes: tuple[Axis, ...] = ()


def split_guards(root: Node) -> Node:
    """Outermost first, so that a quantifier can take in its inner neighbours whole."""

    def rule(node: Node) -> Steps[Node, Node]:
        if not _is_real_quantifier(node):
            return build.rebuilt(node, (yield from each(node.args)))
        universal = node.op is Op.FORALL
        clause = _split(node.args[0], universal, node.data.variables, guarded=False)
        variables = node.data.variables + clause.variables
        outside = [p for p in clause.premises if not p.mentions(variables)]
        guard = [p for p in clause.premises if p.mentions(variables)]
        rest = clause.rest
        if rest.op is (Op.AND if universal else Op.OR) and _separable(rest, node, bool(guard)):
            bodies = (_assume(guard, part, universal) for part in rest.args)
            parts = yield from each(build.quantifier(node.op, variables, b) for b in bodies)
            result = build.connective(rest.op, parts)
        else:
            # What the region cannot express of the guard stays in the formula.
            if not region(build.conjunction(guard), variables).exact:
                loose = [p for p in guard if not region(p, variables).exact]
                firm = build.conjunction(p for p in guard if p not in loose)
                rest = _assume(loose if region(firm, variables).exact else guard, rest, universal)
            result = build.quantifier(node.op, variables, (yield rest), build.conjunction(guard))
        result = _assume((yield from each(outside)), build.located(result, node.span), universal)
        return build.reduce(Op.ALL if universal else Op.ANY, clause.axes, result)

    return memoised(rule)(root)


def _is_real_quantifier(node: Node) -> bool:
    return node.op in QUANTIFIERS and node.data.neighbourhood is None


def _assume(premises: Sequence[Node], rest: Node, universal: bool) -> Node:
    premise = build.conjunction(premises)
    return build.implies(premise, rest) if universal else build.conjunction([premise, rest])


def _separable(connective: Node, quantifier: Node, guarded: bool) -> bool:
    """Whether the parts of a body are better off with a quantifier each."""
    universal, variables = quantifier.op is Op.FORALL, quantifier.data.variables
    clauses = [_split(part, universal, variables, guarded) for part in connective.args]
    own_guard = any(p.mentions(variables) for clause in clauses for p in clause.premises)
    return any(clause.variables for clause in clauses) or (own_guard and not guarded)


def _constrains(node: Node, variables: Sequence[Variable]) -> bool:
    """Whether a formula speaks of the variables directly, and not through a network or a search."""
    inside = postorder(node, enter=lambda inner: inner.mentions(variables))
    opaque = QUANTIFIERS | {Op.CALL}
    return not any(inner.op in opaque and inner.mentions(variables) for inner in inside)


def _split(node: Node, universal: bool, variables: tuple[Variable, ...], guarded: bool) -> _Clause:
    """Take the premises off a body. It is `guarded` if a premise has been found further out."""
    whole = _Clause((), node)
    if not universal and node.op is not Op.AND and _constrains(node, variables):
        return _Clause((node,), build.TRUE)
    if node.op is Op.NOT:
        if universal and guarded and _constrains(node, variables):
            return whole  # the goal itself, with no network in it
        inner = _split(node.args[0], not universal, variables, guarded)
        return inner._replace(rest=build.negation(inner.rest))
    if node.op is (Op.OR if universal else Op.AND) or (node.op is Op.IMPLIES and universal):
        return _split_operands(node, universal, variables, guarded)
    if not node.mentions(variables):
        return whole
    if node.op is (Op.FORALL if universal else Op.EXISTS) and _is_real_quantifier(node):
        own = node.data.variables
        alone = _split(node.args[0], universal, own, guarded).premises
        if any(p.mentions(own) and not _constrains(p, variables) for p in alone):
            return whole  # its region comes from a network's output on the outer variables
        inner = _split(node.args[0], universal, variables + own, guarded)
        return inner._replace(variables=own + inner.variables)
    if node.op is (Op.ALL if universal else Op.ANY):
        return _split_finite(node, universal, variables, guarded)
    if node.op is Op.ALL:
        inner = _split(node.args[0], universal, variables, guarded)
        if not inner.variables and not inner.axes:
            premises = tuple(build.reduce(Op.ALL, node.data, p) for p in inner.premises)
            return _Clause(premises, build.reduce(Op.ALL, node.data, inner.rest))
    return whole


def _split_operands(
    node: Node, universal: bool, variables: tuple[Variable, ...], guarded: bool
) -> _Clause:
    # `x < 0 or x > 1 or goal` spells a guard. After another guard it is more likely a goal.
    has_goal = not _constrains(node, variables)
    premises: list[Node] = []
    joined: tuple[Variable, ...] = ()
    axes: tuple[Axis, ...] = ()
    rests = []
    for number, operand in enumerate(node.args):
        antecedent = node.op is Op.IMPLIES and number == 0
        premise = has_goal and (operand.op is Op.NOT or not guarded) and operand.mentions(variables)
        if node.op is Op.OR and (operand.exact or (premise and _constrains(operand, variables))):
            operand_clause = _split(build.negation(operand), False, variables, guarded)
            clause = operand_clause._replace(rest=build.negation(operand_clause.rest))
        else:
            clause = _split(operand, universal and not antecedent, variables, guarded)
        if not set(clause.variables).isdisjoint(variables + joined):
            clause = _Clause((), operand)  # one definition used twice has two sets of variables
        premises += clause.premises
        joined, axes = joined + clause.variables, axes + clause.axes
        rests.append(clause.rest)
        guarded = guarded or (antecedent and any(p.mentions(variables) for p in premises))
    return _Clause(tuple(premises), build.rebuilt(node, rests), joined, axes)


def _split_finite(
    node: Node, universal: bool, variables: tuple[Variable, ...], guarded: bool
) -> _Clause:
    """A finite quantifier of the same kind commutes with the outer one."""
    inner = _split(node.args[0], universal, variables, guarded)
    indexed = [p for p in inner.premises if p.mentions(node.data)]
    on_variables = [p for p in indexed if p.mentions(variables + inner.variables)]
    from_data = any(
        part.op is Op.AT and part.args[0].op is Op.INPUT and part.args[1].mentions(node.data)
        for part in postorder(*on_variables)
    )
    if inner.axes or (on_variables and (from_data or inner.variables or not guarded)):
        axes, body = opened(node)
        moved = _split(body, universal, variables, guarded)
        return moved._replace(axes=axes + moved.axes)
    if len(indexed) == len(inner.premises) and not inner.variables:
        return _Clause((), node)
    rest = build.reduce(node.op, node.data, _assume(indexed, inner.rest, universal))
    return _Clause(tuple(p for p in inner.premises if p not in indexed), rest, inner.variables)
