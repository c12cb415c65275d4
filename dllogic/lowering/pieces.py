"""The tensors of one piece of a guard, for the cases of one call."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from dllogic.core import build
from dllogic.core.graph import Node
from dllogic.core.tables import Side, Table, Tables
from dllogic.geometry.pieces import Affine, Ball, Piece, take_rows
from dllogic.lowering.layout import joined
from dllogic.lowering.scopes import Frame, Scope
from dllogic.lowering.values import value

type Fetch = Callable[[Node], Tensor]


class Stated(NamedTuple):
    """A piece as its guard states it: perhaps unbounded, perhaps empty.

    It has one row per case and value of the piece's own axes, or one row if they are all alike.
    """

    piece: Piece
    strict: tuple[Tensor, Tensor] | None  # the bounds that a point must not touch
    possible: Tensor | None


class PieceBuilder:
    def __init__(self, scope: Scope, quantifier: Node, tables: Tables) -> None:
        self.tables, self.variables = tables, quantifier.data.variables
        self.count = prod(axis.size for axis in tables.axes)
        self.dtype, self.device = scope.target.dtype, scope.target.device
        sizes = [prod(variable.shape) for variable in self.variables]
        self.sizes = dict(zip(self.variables, sizes, strict=True))
        self.offsets = dict(zip(self.variables, accumulate(sizes, initial=0), strict=False))
        self.steps = {node: scope.step(value, node) for node in tables.nodes()}
        axes = scope.axes(quantifier) + tables.axes
        self.regroup = {node: scope.regrouping(node, axes) for node in self.steps}
        # Most sides bound a whole variable in order, and then need no scatter.
        self.whole = {side: self._is_whole(scope, side) for side in tables.sides}

    def _is_whole(self, scope: Scope, side: Side) -> bool:
        step, size = self.steps[side.positions], self.sizes[side.variable]
        if step.function is not None or scope.axes(side.positions):
            return False
        return torch.equal(step.constant.flatten(), torch.arange(size, device=self.device))

    def carried(self, frame: Frame, points: Tensor, owner: Tensor | None) -> Tensor:
        """The same points, which now follow their box when an outer variable moves it."""
        fetch = partial(self._fetch, frame)
        lower, upper = (self._box(fetch, self.tables.sides, upper) for upper in (False, True))
        if owner is not None:
            lower, upper = take_rows(lower, owner), take_rows(upper, owner)
        share = ((points - lower) / (upper - lower)).detach().nan_to_num(0.5, 0.5, 0.5)
        moving = torch.lerp(lower.nan_to_num(0, 0, 0), upper.nan_to_num(0, 0, 0), share)
        return points + (moving - moving.detach())

    def _fetch(self, frame: Frame, node: Node) -> Tensor:
        return self.regroup[node](frame[self.steps[node]], frame.cases)

    def __call__(self, frame: Frame) -> Stated:
        def fetch(node: Node) -> Tensor:
            tensor = self._fetch(frame, node)
            return tensor.detach() if tensor.requires_grad else tensor

        tables = self.tables
        lower, upper = (self._box(fetch, tables.sides, upper) for upper in (False, True))
        strict_sides = [side for side in tables.sides if side.strict]
        strict = [self._box(fetch, strict_sides, upper) for upper in (False, True) if strict_sides]
        cuts = self._affine(fetch, tables.cuts) if tables.cuts else None
        equalities = self._affine(fetch, tables.equalities) if tables.equalities else None
        balls = tuple(Ball(k, self._affine(fetch, parts), fetch(r)) for k, parts, r in tables.balls)
        possible = None if tables.possible is build.TRUE else fetch(tables.possible)
        others = [
            *(cuts or ()),
            *(equalities or ()),
            *(t for b in balls for t in (*b.map, b.radius)),
        ]
        rows = max(map(len, [lower, upper, *others, *([] if possible is None else [possible])]))
        lower, upper = (x if x.shape[0] == rows else x.expand(rows, -1) for x in (lower, upper))
        piece = Piece(lower, upper, cuts, equalities, balls)
        return Stated(piece, (strict[0], strict[1]) if strict else None, possible)

    def _box(self, fetch: Fetch, sides: Sequence[Side], upper: bool) -> Tensor:
        tighter, blank = (torch.minimum, torch.inf) if upper else (torch.maximum, -torch.inf)
        columns = []
        for variable, size in self.sizes.items():
            bound = None
            for side in (s for s in sides if s.variable == variable and s.upper == upper):
                values = fetch(side.values)
                values = values.reshape(values.shape[0], -1)
                if not self.whole[side]:
                    positions = fetch(side.positions)
                    positions, values = torch.broadcast_tensors(
                        positions.reshape(len(positions), -1), values
                    )
                    blanks = values.new_full((len(values), size), blank)
                    values = blanks.scatter_reduce(
                        1, positions, values, "amin" if upper else "amax"
                    )
                bound = values if bound is None else tighter(bound, values)
            if bound is None:
                bound = torch.full((1, size), blank, dtype=self.dtype, device=self.device)
            columns.append(bound)
        return joined(columns, 1)

    def _affine(self, fetch: Fetch, tables: Sequence[Table]) -> Affine:
        parts = [self._table(fetch, table) for table in tables]
        width = max(part.index.shape[2] for part in parts)
        indices, weights = (
            joined([pad(part[k], (0, width - part[k].shape[2])) for part in parts], 1)
            for k in (0, 1)
        )
        return Affine(indices, weights, joined([part.offset for part in parts], 1))

    def _table(self, fetch: Fetch, table: Table) -> Affine:
        def rows(node: Node) -> Tensor:
            tensor = fetch(node)
            return tensor.reshape(len(tensor), prod(table.offsets.shape), -1)

        offsets = rows(table.offsets)
        indices = [
            rows(positions) + self.offsets[variable] for variable, positions, _ in table.terms
        ]
        weights = [rows(weights) for _, _, weights in table.terms]
        if not table.terms:
            indices, weights = (
                [torch.zeros_like(offsets, dtype=torch.long)],
                [torch.zeros_like(offsets)],
            )
        return Affine(joined(indices, 2), joined(weights, 2), offsets[..., 0])
