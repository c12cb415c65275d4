"""What a guard says of its variables: a union of pieces, each a set of convex constraints."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import product
from typing import Literal, NamedTuple

from dllogic.core import build
from dllogic.core.affine import ONE, ZERO, Form, affine, element
from dllogic.core.graph import Axis, Node, Op, Relation, Variable
from dllogic.core.negation import push_negation
from dllogic.core.traverse import opened

# A disjunction with more pieces, or that would multiply another's past this, stays a premise.
_MOST_PIECES, _MOST_COMBINATIONS = 4096, 256


class Linear(NamedTuple):
    """`form < 0`, `form <= 0` or `form == 0`, for each value of the axes at which `when` holds."""

    form: Form
    relation: Relation
    source: Node
    axes: tuple[Axis, ...] = ()
    when: Node = build.TRUE


class Norm(NamedTuple):
    """A bound on the norm of the vector that lists every part, for each value of its axes."""

    order: Literal[1, 2]
    parts: tuple[tuple[tuple[Axis, ...], Form], ...]
    radius: Node
    source: Node


class Piece(NamedTuple):
    """A convex set. With `axes` it is one set for each of their values, and they are united."""

    constraints: tuple[Linear | Norm, ...] = ()
    axes: tuple[Axis, ...] = ()


class Union(NamedTuple):
    """A set that holds every point of a guard, and if `exact` no other."""

    pieces: tuple[Piece, ...]
    exact: bool = True


_EVERYWHERE = Union((Piece(),))
_UNREAD = Union((Piece(),), exact=False)


def region(guard: Node, variables: Sequence[Variable]) -> Union:
    return _Reader(variables).formula(push_negation(guard))


class _Reader:
    def __init__(self, variables: Sequence[Variable]) -> None:
        self.variables = variables
        self.known: dict[Node, Union] = {}

    def formula(self, node: Node) -> Union:
        if node not in self.known:
            self.known[node] = self._formula(node)
        return self.known[node]

    def _formula(self, node: Node) -> Union:
        if node is build.TRUE:
            return _EVERYWHERE
        if not node.mentions(self.variables):
            never = Linear(Form((), ((ONE, ONE),)), Relation.less_equal, node)
            return _only(never._replace(when=build.negation(node)))
        if node.op is Op.AND:
            return _intersection(map(self.formula, node.args))
        if node.op is Op.OR:
            excuse = build.disjunction(a for a in node.args if not a.mentions(self.variables))
            options = [self.formula(arg) for arg in node.args if arg.mentions(self.variables)]
            pieces = tuple(piece for option in options for piece in option.pieces)
            united = Union(pieces, all(option.exact for option in options))
            return _unless(excuse, united) if len(pieces) <= _MOST_PIECES else _UNREAD
        if node.op in (Op.ALL, Op.ANY):
            axes, body = opened(node)
            return (_for_all if node.op is Op.ALL else _for_any)(axes, self.formula(body))
        if node.op is not Op.COMPARE or node.data is Relation.not_equal:
            return _UNREAD
        if node.data is Relation.equal:
            form = affine(node.args[0], node.args[1], self.variables)
            return _only(Linear(form, node.data, node)) if form else _UNREAD
        small, large = node.args[:: 1 if "<" in node.data.value else -1]
        relation = Relation.less_equal if "=" in node.data.value else Relation.less
        return self._inequality(small, large, relation, node)

    def _inequality(self, small: Node, large: Node, relation: Relation, source: Node) -> Union:
        if form := affine(small, large, self.variables):
            return _only(Linear(form, relation, source))
        below = partial(build.compare, relation)
        small, large = element(small), element(large)
        if small.mentions(self.variables) and (split := _extremes(small)):
            greatest, axes, options = split
            parts = [build.located(below(option, large), source.span) for option in options]
            return self.formula(_joined(greatest, axes, parts))
        if large.mentions(self.variables) and (split := _extremes(large)):
            greatest, axes, options = split
            parts = [build.located(below(small, option), source.span) for option in options]
            return self.formula(_joined(not greatest, axes, parts))
        if large.mentions(self.variables):
            return _UNREAD
        if relation is Relation.less:
            large = build.arithmetic(Op.MUL, large, build.real(1 - 2**-50))
        return self._ball(small, large, source)

    def _ball(self, total: Node, limit: Node, source: Node) -> Union:
        """A sum of squares, its root, or a sum of absolute values, that is at most `limit`."""
        rooted = total.op is Op.SQRT
        orders: set[int] = set()
        parts: list[tuple[tuple[Axis, ...], Node]] = []
        pending: list[tuple[Node, float, tuple[Axis, ...]]] = []
        pending.append((total.args[0] if rooted else total, 1.0, ()))
        while pending and len(parts) <= _MOST_PIECES:
            node, factor, axes = pending.pop()
            node = element(node)
            args, numbers = node.args, [build.literal(arg) or 0 for arg in node.args]
            squared = (node.op is Op.MUL and args[0] is args[1]) or (
                node.op is Op.POW and numbers[1] == 2
            )
            if node.op is Op.ADD:
                pending += [(arg, factor, axes) for arg in args]
            elif node.op is Op.SUM:
                inner, body = opened(node)
                pending.append((body, factor, axes + inner))
            elif node.op is Op.MUL and max(numbers) > 0:
                pending.append((args[numbers[0] > 0], factor * max(numbers), axes))
            elif node.op is Op.DIV and numbers[1] > 0:
                pending.append((args[0], factor / numbers[1], axes))
            elif squared or (node.op is Op.ABS and not rooted):
                scale = build.real(math.sqrt(factor) if squared else factor)
                orders.add(2 if squared else 1)
                parts.append((axes, build.arithmetic(Op.MUL, scale, args[0])))
            else:
                return _UNREAD
        forms = [(axes, form) for axes, x in parts if (form := affine(x, ZERO, self.variables))]
        if pending or len(orders) > 1 or len(forms) < len(parts):
            return _UNREAD
        if orders == {2} and not rooted:  # a negative limit stays negative, and empties the ball
            root = build.arithmetic(Op.SQRT, build.arithmetic(Op.ABS, limit))
            limit = build.where(build.compare(Relation.less, limit, ZERO), limit, root)
        # No entry exceeds the norm, which gives the ball a box.
        sides = [
            Linear(form, Relation.less_equal, source, axes)
            for axes, entry in parts
            for side in (entry, build.arithmetic(Op.NEG, entry))
            if (form := affine(side, limit, self.variables))
        ]
        return _only(Norm(2 if orders == {2} else 1, tuple(forms), limit, source), *sides)


def _extremes(node: Node) -> tuple[bool, tuple[Axis, ...], Sequence[Node]] | None:
    """Whether a term is the greatest or the least of some options, over which axes, and they."""
    if node.op is Op.ABS:
        return True, (), [node.args[0], build.arithmetic(Op.NEG, node.args[0])]
    if node.op in (Op.MAX, Op.MIN):
        return node.op is Op.MAX, (), node.args
    if node.op in (Op.GREATEST, Op.LEAST):
        axes, body = opened(node)
        return node.op is Op.GREATEST, axes, [body]
    return None


def _joined(every: bool, axes: Sequence[Axis], parts: Sequence[Node]) -> Node:
    joined = build.connective(Op.AND if every else Op.OR, parts)
    return build.reduce(Op.ALL if every else Op.ANY, axes, joined)


def _only(*constraints: Linear | Norm) -> Union:
    return Union((Piece(constraints),))


def _intersection(unions: Iterable[Union]) -> Union:
    factors, count, exact = [], 1, True
    for union in unions:
        fits = 1 in (count, len(union.pieces)) or count * len(union.pieces) <= _MOST_COMBINATIONS
        exact = exact and fits and union.exact
        if fits:
            factors.append(union.pieces)
            count *= len(union.pieces)
    pieces = (
        Piece(
            tuple(constraint for piece in choice for constraint in piece.constraints),
            tuple(dict.fromkeys(axis for piece in choice for axis in piece.axes)),
        )
        for choice in product(*factors)
    )
    return Union(tuple(pieces), exact)


def _unless(excuse: Node, union: Union) -> Union:
    """The union, or everything where the excuse holds."""

    def excused(constraint: Linear | Norm) -> Linear | Norm:
        if isinstance(constraint, Norm):
            radius = build.where(excuse, build.real(math.inf), constraint.radius)
            return constraint._replace(radius=radius)
        when = build.conjunction([constraint.when, build.negation(excuse)])
        return constraint._replace(when=when)

    pieces = (p._replace(constraints=tuple(map(excused, p.constraints))) for p in union.pieces)
    return Union(tuple(pieces), union.exact)


def _for_all(axes: tuple[Axis, ...], union: Union) -> Union:
    if len(union.pieces) != 1 or union.pieces[0].axes:
        return _UNREAD  # a choice for each index makes exponentially many pieces
    constraints = union.pieces[0].constraints
    linear = [c._replace(axes=axes + c.axes) for c in constraints if isinstance(c, Linear)]
    return Union((Piece(tuple(linear)),), union.exact and len(linear) == len(constraints))


def _for_any(axes: tuple[Axis, ...], union: Union) -> Union:
    return Union(tuple(p._replace(axes=axes + p.axes) for p in union.pieces), union.exact)
