"""Non-empty convex regions, one per row, and how a search moves inside them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Generator, Tensor

from dllogic.geometry.pieces import Piece, Rows
from dllogic.geometry.projection import Projector

# Rejection is exactly uniform, and worth a few tries while it still has a chance.
_REJECTION_ROUNDS, _REJECTION_DIMENSIONS = 6, 16
_SWEEPS = 3


@dataclass(frozen=True)
class Region:
    """A box for each row. Points are flat, [rows, D], and every method returns points inside."""

    piece: Piece

    @property
    def lower(self) -> Tensor:
        return self.piece.lower

    @property
    def upper(self) -> Tensor:
        return self.piece.upper

    def __len__(self) -> int:
        return len(self.lower)

    @cached_property
    def width(self) -> Tensor:
        return self.upper - self.lower

    @property
    def centre(self) -> Tensor:
        return torch.lerp(self.lower, self.upper, 0.5)

    def take(self, rows: Rows) -> Region:
        return Region(self.piece.take(rows))

    def to(self, dtype: torch.dtype) -> Region:
        return self if dtype == self.lower.dtype else Region(self.piece.to(dtype))

    def at(self, fractions: Tensor) -> Tensor:
        """The points that lie these fractions of the way across the bounding box."""
        return torch.lerp(self.lower, self.upper, fractions)

    def fractions(self, points: Tensor) -> Tensor:
        """The inverse of `at`. A fixed coordinate is half-way."""
        return (points - self.lower).div_(self.width).nan_to_num_(0.5, 0.5, 0.5)

    def draw(self, generator: Generator | None = None) -> Tensor:
        return self.at(self._uniform(generator))

    def project(self, points: Tensor) -> Tensor:
        return torch.maximum(points, self.lower).clamp_max_(self.upper)

    def ascend(self, points: Tensor, gradient: Tensor, step: float | Tensor) -> Tensor:
        """Take the steepest step whose length is `step` ([rows, 1], or one for all) half-widths."""
        # The sign of NaN is 0, so a broken entry of the gradient leaves its coordinate alone.
        if isinstance(step, Tensor):
            moved = torch.addcmul(points, gradient.sign().mul_(step), self.width, value=0.5)
        else:
            moved = torch.addcmul(points, gradient.sign(), self.width, value=step / 2)
        return moved.clamp_min_(self.lower).clamp_max_(self.upper)

    def _uniform(self, generator: Generator | None) -> Tensor:
        like = self.lower
        return torch.rand(like.shape, generator=generator, dtype=like.dtype, device=like.device)


@dataclass(frozen=True)
class CutRegion(Region):
    """A box cut by linear constraints and balls.

    A few sweeps of projections bring a point nearly inside. Moving it towards the `anchor`, a
    point of the interior, then finishes the job exactly.
    """

    anchor: Tensor
    projector: Projector

    @property
    def centre(self) -> Tensor:
        return self.anchor

    def take(self, rows: Rows) -> CutRegion:
        return CutRegion(self.piece.take(rows), self.anchor[rows], self.projector.take(rows))

    def to(self, dtype: torch.dtype) -> CutRegion:
        return CutRegion(self.piece.to(dtype), self.anchor.to(dtype), self.projector.to(dtype))

    def at(self, fractions: Tensor) -> Tensor:
        return self.project(super().at(fractions))

    def draw(self, generator: Generator | None = None) -> Tensor:
        points = super().at(self._uniform(generator))
        size = points.shape[1]
        if size <= _REJECTION_DIMENSIONS and self.piece.equalities is None:
            for _ in range(_REJECTION_ROUNDS):
                inside = self.piece.satisfies(points)[:, None]
                points = torch.where(inside, points, super().at(self._uniform(generator)))
        # Projection leaves points on the surface, so spread those as in a cone over it.
        depth = self._uniform(generator)[:, :1] ** (1 / size)
        pulled = torch.lerp(self.anchor, self.project(points), depth)
        return torch.where(self.piece.satisfies(points)[:, None], points, pulled)

    def project(self, points: Tensor) -> Tensor:
        points = super().project(points)
        for _ in range(1 if self.piece.cuts is None and self.piece.equalities is None else _SWEEPS):
            points = super().project(self.projector.sweep(self.piece, points))
        points = self.projector.onto_equalities(self.piece, points)
        return super().project(torch.lerp(self.anchor, points, self._reach(points)))

    def ascend(self, points: Tensor, gradient: Tensor, step: float | Tensor) -> Tensor:
        # A projected step along the gradient's sign need not go uphill, so follow the gradient.
        blocked = torch.where(gradient > 0, points >= self.upper, points <= self.lower)
        direction = gradient.nan_to_num(0, 0, 0).masked_fill_(blocked, 0) * self.projector.scale
        tiny = torch.finfo(points.dtype).tiny
        direction /= direction.abs().amax(1, keepdim=True).clamp_min(tiny)
        direction /= direction.square().mean(1, keepdim=True).sqrt().clamp_min(tiny)
        direction *= self.projector.scale
        for ball in self.piece.balls:
            length = (ball.map(direction) - ball.map.offset).norm(dim=1).clamp_min(tiny)
            direction *= (ball.radius / length).clamp_max(1)[:, None]
        return self.project(points + step * direction)

    @cached_property
    def _anchor_excess(self) -> Tensor:
        return self._excess(self.anchor).clamp_max(0)

    def _excess(self, points: Tensor) -> Tensor:
        """Convex functions that are positive outside the region, [rows, constraints]."""
        parts = [self.piece.excess(points)]
        if self.piece.equalities is not None:  # clamping to the box would break an equality
            parts.append(torch.maximum(points - self.upper, self.lower - points))
        return torch.cat(parts, 1)

    def _reach(self, points: Tensor) -> Tensor:
        """How far along the way from the anchor to each point the region surely extends."""
        start, end = self._anchor_excess, self._excess(points)
        # A region without an interior can only be followed to within rounding.
        rounding = 4 * torch.finfo(points.dtype).eps * self.projector.magnitude
        crossing = torch.where(end > rounding * (start > -rounding), start / (start - end), 1)
        return crossing.amin(1, keepdim=True)
