"""Sort the constraints of a piece into the tensors that describe it: sides, cuts and balls."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from dllogic.core import build
from dllogic.core.affine import ZERO, Form, Term
from dllogic.core.graph import Axis, Node, Op, Relation, Variable
from dllogic.core.regions import Linear, Norm, Piece


class Side(NamedTuple):
    """Lower or upper bounds, `values`, on the elements of a variable at `positions`."""

    variable: Variable
    upper: bool
    strict: bool
    positions: Node
    values: Node


class Table(NamedTuple):
    """Affine functions, one per element of `offsets`. Each term has its positions and weights."""

    terms: tuple[tuple[Variable, Node, Node], ...]
    offsets: Node


class Tables(NamedTuple):
    """One piece. It is empty where `possible` is false."""

    axes: tuple[Axis, ...]
    possible: Node
    sides: tuple[Side, ...]
    cuts: tuple[Table, ...]
    equalities: tuple[Table, ...]
    balls: tuple[tuple[Literal[1, 2], tuple[Table, ...], Node], ...]

    def nodes(self) -> Iterator[Node]:
        yield self.possible
        yield from (node for side in self.sides for node in (side.positions, side.values))
        yield from (radius for _, _, radius in self.balls)
        in_balls = (table for _, tables, _ in self.balls for table in tables)
        for table in (*self.cuts, *self.equalities, *in_balls):
            yield table.offsets
            yield from (node for _, *nodes in table.terms for node in nodes)


def tabulated(piece: Piece) -> Tables:
    cuts: list[Table] = []
    equalities: list[Table] = []
    conditions, sides, balls = [], [], []
    for constraint in piece.constraints:
        if isinstance(constraint, Norm):
            tables = tuple(_table(form, axes, form.offset()) for axes, form in constraint.parts)
            balls.append((constraint.order, tables, constraint.radius))
            continue
        form, relation, _, axes, when = constraint
        if len(form.terms) > 1 or any(term.summed for term in form.terms):
            offset = form.offset()
            if relation is Relation.less:  # the least change that puts a tie outside
                nudge = build.arithmetic(
                    Op.MUL, build.arithmetic(Op.ABS, offset), build.real(2**-50)
                )
                offset = build.arithmetic(
                    Op.ADD, offset, build.arithmetic(Op.MAX, nudge, build.real(1e-30))
                )
            table = _table(form, axes, offset, when)
            (equalities if relation is Relation.equal else cuts).append(table)
            continue
        weight = form.terms[0].weight if form.terms else ZERO
        idle = build.conjunction([when, build.compare(Relation.equal, weight, ZERO)])
        holds = build.implies(idle, build.compare(relation, form.offset(), ZERO))
        conditions.append(build.reduce(Op.ALL, axes, holds))
        sides += [side for term in form.terms for side in _sides(constraint, term)]
    possible = build.conjunction(conditions)
    return Tables(piece.axes, possible, tuple(sides), tuple(cuts), tuple(equalities), tuple(balls))


def _sides(constraint: Linear, term: Term) -> Iterator[Side]:
    form, relation, _, axes, when = constraint
    sign = -1 if (build.literal(term.weight) or 0) < 0 else 1
    value = build.arithmetic(
        Op.DIV, form.offset(-sign), build.arithmetic(Op.MUL, build.real(sign), term.weight)
    )
    for upper, direction in ((True, Relation.greater), (False, Relation.less)):
        test = Relation.not_equal if relation is Relation.equal else direction
        applies = build.conjunction([when, build.compare(test, term.weight, ZERO)])
        if applies is not build.FALSE:
            values = build.where(applies, value, build.real(math.inf if upper else -math.inf))
            tables = build.tabulate(axes, term.position), build.tabulate(axes, values)
            yield Side(term.variable, upper, relation is Relation.less, *tables)


def _table(form: Form, axes: tuple[Axis, ...], offset: Node, when: Node = build.TRUE) -> Table:
    terms = tuple(
        (
            term.variable,
            build.tabulate(axes + term.summed, term.position),
            build.tabulate(axes + term.summed, build.where(when, term.weight, ZERO)),
        )
        for term in form.terms
    )
    return Table(terms, build.tabulate(axes, build.where(when, offset, ZERO)))
