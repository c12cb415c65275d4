"""Non-empty convex regions, one per row, and how a search moves inside them."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Generator, Tensor

from dllogic.geometry.pieces import Piece, Rows
from dllogic.geometry.projection import Projector

# Rejection is exactly uniform, and worth a few tries while it still has a chance.
_REJECTION_ROUNDS, _REJECTION_DIMENSIONS = 6, 16
_SWEEPS = 2
_COARSE_DIMENSIONS = 64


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
        return points.clamp(self.lower, self.upper)

    def ascend(self, points: Tensor, gradient: Tensor, step: float | Tensor) -> Tensor:
        """Take the steepest step whose length is `step` ([rows, 1], or one for all) half-widths.

        The gradient's memory is reused.
        """
        # The sign of NaN is 0, so a broken entry of the gradient leaves its coordinate alone.
        signs = gradient.sign_()
        if isinstance(step, Tensor):
            signs, step = signs.mul_(step), 1.0
        moved = torch.addcmul(points, signs, self.width, value=step / 2, out=signs)
        return moved.clamp_(self.lower, self.upper)

    def start(self, generator: Generator | None = None) -> Tensor:
        """As `draw`, but on a grid where there are many coordinates, which is five times faster."""
        rows, size = self.lower.shape
        if size < _COARSE_DIMENSIONS:
            return self.draw(generator)
        words = torch.empty(rows, -(-size // 8), dtype=torch.int64, device=self.lower.device)
        levels = words.random_(-(2**63), None, generator=generator).view(torch.uint8)[:, :size]
        fractions = levels.to(self.lower.dtype).div_(255)
        return torch.lerp(self.lower, self.upper, fractions, out=fractions)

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
        piece = self.piece.to(dtype)
        return CutRegion(piece, self.anchor.to(dtype), Projector.of(piece))

    def at(self, fractions: Tensor) -> Tensor:
        return self.project(super().at(fractions))

    def start(self, generator: Generator | None = None) -> Tensor:
        return self.at(self._uniform(generator))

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
        if torch.is_autocast_enabled(points.device.type):
            with torch.autocast(points.device.type, enabled=False):
                return self.project(points)
        piece, projector = self.piece, self.projector
        points = points.clamp(piece.lower, piece.upper)
        for _ in range(1 if piece.cuts is None and piece.equalities is None else _SWEEPS):
            points = projector.sweep(piece.balls, points).clamp_(piece.lower, piece.upper)
        points = projector.onto_equalities(points)
        return torch.lerp(self.anchor, points, self._reach(points)).clamp_(piece.lower, piece.upper)

    def ascend(self, points: Tensor, gradient: Tensor, step: float | Tensor) -> Tensor:
        # A projected step along the gradient's sign need not go uphill, so follow the gradient,
        # less the part of it that pushes against the box.
        scale, tiny = self.projector.scale, torch.finfo(points.dtype).tiny
        room = (
            gradient.sign().mul_(self.width).add_(points).clamp_(self.lower, self.upper).ne_(points)
        )
        direction = gradient.nan_to_num_(0, 0, 0).mul_(room).mul_(scale)
        length = torch.linalg.vector_norm(direction, dim=1, keepdim=True)
        direction.div_(length.clamp_min_(tiny)).mul_(scale)
        # As long as a step of one unit along every coordinate, and no longer than a ball's radius.
        direction *= points.shape[1] ** 0.5
        for _, entries, radius in self.piece.balls:
            length = (entries(direction) - entries.offset).norm(dim=1).clamp_min(tiny)
            direction *= (radius / length).clamp_max(1)[:, None]
        return self.project(direction.mul_(step).add_(points))

    def _excess(self, points: Tensor) -> Tensor:
        """Convex functions that are positive outside the region, [rows, constraints]."""
        cuts = self.projector.cuts
        parts = [] if cuts is None else [cuts(points)]
        if self.piece.balls:
            parts.append(self.piece._replace(cuts=None).excess(points))
        if self.piece.equalities is not None:  # clamping to the box would break an equality
            parts.append(torch.maximum(points - self.upper, self.lower - points))
        return parts[0] if len(parts) == 1 else torch.cat(parts, 1)

    @cached_property
    def _slack(self) -> tuple[Tensor, Tensor]:
        """The anchor's excess, and how much room it has for each constraint."""
        start = self._excess(self.anchor).clamp_max(0)
        # A region without an interior can only be followed to within rounding.
        rounding = 4 * torch.finfo(start.dtype).eps * self.projector.magnitude
        return start, torch.maximum(-start, rounding.clamp_min(torch.finfo(start.dtype).tiny))

    def _reach(self, points: Tensor) -> Tensor:
        """How far along the way from the anchor to each point the region surely extends."""
        start, room = self._slack
        used = self._excess(points).sub_(start).div_(room)
        return used.amax(1, keepdim=True).clamp_min_(1).reciprocal_()
