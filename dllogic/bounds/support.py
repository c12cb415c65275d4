"""The maximum of a linear function over a piece, through Lagrange multipliers.

Any multipliers give a sound bound (weak duality), and zero gives the bound of the box alone.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from dllogic.bounds.curves import Box
from dllogic.bounds.maps import Select, dot
from dllogic.bounds.rounding import LEAST_UNIT
from dllogic.geometry.pieces import Affine, Ball, Piece

_SUMMIT_ROUNDS = 3


class Constraint(NamedTuple):
    """`map(point)` is at most zero (a cut), is zero, or lies in a ball."""

    map: Affine
    one_sided: bool = False
    ball: Ball | None = None

    def _select(self, size: int) -> Select:
        return Select(self.map.index.flatten(1)[:, None], size)

    def linear(self, points: Tensor) -> Tensor:
        """[S, Q, D] to [S, Q, M], without the offset."""
        picked = self._select(points.shape[-1]).apply(points)
        return (
            torch.unflatten(picked, 2, self.map.index.shape[1:]) * self.map.weight[:, None]
        ).sum(-1)

    def residual(self, points: Tensor) -> Tensor:
        return self.linear(points) + self.map.offset[:, None]

    def pull(self, multipliers: Tensor, size: int) -> Tensor:
        """[S, Q, M] to [S, Q, D]."""
        terms = multipliers[..., None] * self.map.weight[:, None]
        return self._select(size).pull(terms.flatten(2))

    def price(self, multipliers: Tensor) -> Tensor:
        """The most that `multipliers . linear(point)` can be where the constraint holds."""
        price = -dot(multipliers, self.map.offset[:, None])
        if self.ball is None:
            return price
        dual = 2 if self.ball.order == 2 else torch.inf
        norm: Tensor = torch.linalg.vector_norm(multipliers, dual, -1)
        return price + self.ball.radius[:, None] * norm

    def touch(self, multipliers: Tensor) -> Tensor:
        """The residual at which that price is paid."""
        if self.ball is None:
            return torch.zeros_like(multipliers)
        if self.ball.order == 1:
            largest = multipliers.abs() == multipliers.abs().amax(-1, keepdim=True)
            direction = multipliers.sign() * largest / largest.sum(-1, keepdim=True)
        else:
            direction = _unit(multipliers)
        return self.ball.radius[:, None, None] * direction

    def excess(self, points: Tensor) -> Tensor:
        """By how much points [S, Q, D] break the constraint."""
        residual = self.residual(points)
        if self.ball is None:
            return (residual if self.one_sided else residual.abs()).amax(-1)
        norm: Tensor = torch.linalg.vector_norm(residual, self.ball.order, -1)
        return norm - self.ball.radius[:, None]

    def forms(self, point: Tensor) -> tuple[Tensor, Tensor]:
        """Coefficients and offsets of linear functions that are at least 0 where it holds.

        A ball gives the tangent that faces a point [S, 1, D].
        """
        if self.ball is None:
            matrix, offset = -self.map.dense(point.shape[-1]), -self.map.offset
            if not self.one_sided:
                matrix, offset = torch.cat([matrix, -matrix], 1), torch.cat([offset, -offset], 1)
        else:
            residual = self.residual(point)
            normal = residual.sign() if self.ball.order == 1 else _unit(residual)
            matrix, offset = self.pull(-normal, point.shape[-1]), self.price(normal)
        return matrix, offset + LEAST_UNIT * offset.abs()

    @property
    def lengths(self) -> Tensor:
        """The length of each of the map's rows, [S, 1, M]."""
        lengths: Tensor = torch.linalg.vector_norm(self.map.weight, dim=-1)[:, None]
        return torch.where(lengths > 0, lengths, 1)

    def guess(self, coefficients: Tensor, box: Box) -> Tensor:
        """Multipliers that cancel all they can of the coefficients, if the rows are orthogonal."""
        if self.is_upright:
            return self.summit(coefficients, box)[0]
        multipliers = self.linear(coefficients) / self.lengths**2
        return multipliers.relu() if self.one_sided else multipliers

    @property
    def is_upright(self) -> bool:
        """Whether it is a ball of scaled and shifted inputs."""
        return self.ball is not None and self.map.index.shape[-1] == 1

    def summit(self, coefficients: Tensor, box: Box) -> tuple[Tensor, Tensor]:
        """The best multipliers for an upright ball in a box, and the point that is highest."""
        assert self.ball is not None
        direction = self.linear(coefficients) / self.lengths**2
        ends = [self.residual(end) for end in box]
        limits = Box(torch.minimum(*ends), torch.maximum(*ends))
        solve = _round_summit if self.ball.order == 2 else _pointed_summit
        multipliers, residual = solve(direction, limits, self.ball.radius[:, None, None])
        corner = torch.lerp(*box, coefficients.sign().relu())
        move = (residual - self.residual(corner)) / self.lengths**2
        return multipliers, corner + self.pull(move, corner.shape[-1])


def _round_summit(direction: Tensor, limits: Box, radius: Tensor) -> tuple[Tensor, Tensor]:
    """In an L2 ball, the best point is a multiple of the direction, cut off by the limits.

    Each round grows the multiple so that the elements not yet cut off fill the rest of the ball.
    """
    with torch.no_grad():
        squares = direction**2
        multiple = (radius / squares.sum(-1, keepdim=True).sqrt()).nan_to_num().clamp(1e-15, 1e15)
        for _ in range(_SUMMIT_ROUNDS):
            wanted = multiple * direction
            reached = wanted.clamp(*limits)
            free = (squares * (reached == wanted)).sum(-1, keepdim=True)
            spare = (radius**2 - (reached**2).sum(-1, keepdim=True)).relu()
            multiple = (multiple**2 + (spare / free).nan_to_num()).sqrt().clamp(max=1e15)
    point = (multiple * direction).clamp(*limits)
    return point / multiple, point


def _pointed_summit(direction: Tensor, limits: Box, radius: Tensor) -> tuple[Tensor, Tensor]:
    """In an L1 ball, the steepest elements go to their limits until the radius is used up."""
    start = torch.zeros_like(limits.lower).clamp(*limits)
    way = limits.upper.where(direction > 0, limits.lower) - start
    steepness, order = direction.abs().expand_as(way).sort(descending=True)
    lengths = way.abs().gather(2, order)
    left = radius - start.abs().sum(-1, keepdim=True) - lengths.cumsum(-1)
    threshold = (steepness * (left < 0)).amax(-1, keepdim=True)
    gone = torch.zeros_like(way).scatter(2, order, lengths + left.clamp(max=0)).relu()
    return direction.clamp(-threshold, threshold), start + way.sign() * gone


def _unit(vectors: Tensor) -> Tensor:
    return torch.nn.functional.normalize(vectors, dim=-1, eps=1e-30)


def constraints(piece: Piece) -> list[Constraint]:
    found = [Constraint(ball.map, ball=ball) for ball in piece.balls]
    if piece.equalities is not None:
        found.append(Constraint(piece.equalities))
    if piece.cuts is not None:
        found.append(Constraint(piece.cuts, one_sided=True))
    return found


def box_maximum(coefficients: Tensor, box: Box) -> Tensor:
    """[S, Q, D] to [S, Q]."""
    return dot(coefficients, box.lower) + dot(coefficients.relu(), box.width)


def maximum(coefficients: Tensor, box: Box, within: list[Constraint]) -> Tensor:
    """An upper bound over the box and the constraints, taking them one at a time."""
    best = box_maximum(coefficients, box)
    for constraint in within:
        multipliers = constraint.guess(coefficients, box)
        rest = coefficients - constraint.pull(multipliers, coefficients.shape[-1])
        best = best.fmin(box_maximum(rest, box) + constraint.price(multipliers))
    return best
