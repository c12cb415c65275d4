"""Projections onto the constraints of a piece, in a metric that makes its box a cube."""

from typing import NamedTuple

import torch
from torch import Tensor

from dllogic.geometry.pieces import Affine, Ball, Piece, Rows, take_rows

# Up to this many entries, one product with a matrix beats the several steps of a sparse one.
_SMALL_MATRIX = 2**13


class System(NamedTuple):
    """Affine functions, with what every projection onto their level sets has in common."""

    rows: Affine
    gain: Tensor  # 1 / the squared length of each function's gradient, [R, M]
    overlapping: bool  # whether any two of them share a coordinate
    matrix: Tensor | None  # [M, D], if they are small and the same for every row
    pattern: Tensor | None  # 1 where that matrix is not 0

    @staticmethod
    def of(rows: Affine, metric: Tensor) -> System:
        size = metric.shape[1]
        lengths = Affine(rows.index, rows.weight.square(), torch.zeros_like(rows.offset))(metric)
        overlapping = bool(rows.pattern().transposed(torch.ones_like(rows.offset), size).max() > 1)
        shared = len(rows.index) == len(rows.weight) == 1
        matrix = (
            rows.dense(size)[0] if shared and rows.offset.shape[1] * size <= _SMALL_MATRIX else None
        )
        pattern = None if matrix is None else (matrix != 0).to(matrix.dtype)
        return System(rows, lengths.reciprocal().nan_to_num_(0, 0, 0), overlapping, matrix, pattern)

    def take(self, rows: Rows) -> System:
        return self._replace(rows=self.rows.take(rows), gain=self.gain[rows])

    def __call__(self, points: Tensor) -> Tensor:
        if self.matrix is None:
            return self.rows(points)
        return torch.addmm(self.rows.offset, points, self.matrix.T)

    def transposed(self, values: Tensor, size: int) -> Tensor:
        return self.rows.transposed(values, size) if self.matrix is None else values @ self.matrix

    def undo(self, points: Tensor, excess: Tensor, metric: Tensor) -> Tensor:
        """Take each excess away, averaging the corrections that fall on the same coordinate."""
        shift = self.transposed(excess * self.gain, points.shape[1])
        if self.overlapping:
            active = excess.sign().abs_()
            if self.pattern is None:
                shift /= self.rows.pattern().transposed(active, points.shape[1]).clamp_min_(1)
            else:
                shift /= (active @ self.pattern).clamp_min_(1)
        return torch.addcmul(points, shift, metric, value=-1)


class Projector(NamedTuple):
    """Tensors lead with the rows of the piece, or with 1."""

    scale: Tensor  # the unit length of each coordinate; 0 where it is fixed
    metric: Tensor  # its square
    magnitude: Tensor  # [rows, 1]: the size of the numbers in the constraints, for rounding
    cuts: System | None
    equalities: System | None
    gram_inverse: Tensor | None  # of the equalities, if they overlap
    balls: tuple[System, ...]

    @staticmethod
    def of(piece: Piece) -> Projector:
        scale = (piece.upper - piece.lower) / 2
        for _, entries, _ in piece.balls[:1]:  # units in which the ball is round
            sizes = entries._replace(weight=entries.weight.square())
            stretch = sizes.transposed(torch.ones_like(entries.offset), scale.shape[1]).sqrt()
            reach = (scale * stretch).amax(1, keepdim=True)
            scale = torch.where((stretch > 0) & (scale > 0), reach / stretch, scale)
        metric, extent = scale.square(), torch.maximum(piece.lower.abs(), piece.upper.abs())
        linear = [rows for rows in (piece.cuts, piece.equalities) if rows is not None]
        magnitude = torch.cat([extent, *(rows.spread(extent) for rows in linear)], 1)
        cuts, equalities = (
            rows and System.of(rows, metric) for rows in (piece.cuts, piece.equalities)
        )
        inverse = None
        if equalities and equalities.overlapping:
            matrix = equalities.rows.dense(scale.shape[1]).double() * scale[:, None]
            inverse = torch.linalg.pinv(matrix @ matrix.mT, hermitian=True).to(scale.dtype)
        balls = tuple(System.of(ball.map, metric) for ball in piece.balls)
        return Projector(
            scale, metric, magnitude.amax(1, keepdim=True), cuts, equalities, inverse, balls
        )

    def take(self, rows: Rows) -> Projector:
        return Projector(
            self.scale[rows],
            self.metric[rows],
            self.magnitude[rows],
            self.cuts and self.cuts.take(rows),
            self.equalities and self.equalities.take(rows),
            None if self.gram_inverse is None else take_rows(self.gram_inverse, rows),
            tuple(ball.take(rows) for ball in self.balls),
        )

    def sweep(
        self, balls: tuple[Ball, ...], points: Tensor, margins: Tensor | None = None
    ) -> Tensor:
        """Project onto each kind of constraint in turn. The box is left to the caller."""
        for system, ball in zip(self.balls, balls, strict=True):
            entries = system(points)
            points = system.undo(points, entries - _onto_ball(ball, entries), self.metric)
        if self.cuts is not None:
            excess = self.cuts(points) if margins is None else self.cuts(points) + margins
            points = self.cuts.undo(points, excess.relu_(), self.metric)
        return self.onto_equalities(points)

    def onto_equalities(self, points: Tensor) -> Tensor:
        if self.equalities is None:
            return points
        residuals = self.equalities(points)
        if self.gram_inverse is None:
            return self.equalities.undo(points, residuals, self.metric)
        multipliers = (self.gram_inverse * residuals[:, None]).sum(-1)
        return points - self.metric * self.equalities.transposed(multipliers, points.shape[1])


def _onto_ball(ball: Ball, entries: Tensor) -> Tensor:
    radius = ball.radius[:, None]
    if ball.order == 2:
        norm: Tensor = entries.norm(dim=1, keepdim=True)
        return entries * torch.where(norm > radius, radius / norm, 1)
    # Soft thresholding (Duchi et al., 2008): the threshold is the largest of these averages.
    totals = entries.abs().sort(1, descending=True).values.cumsum(1)
    counts = torch.arange(1, entries.shape[1] + 1, device=entries.device)
    threshold = ((totals - radius) / counts).amax(1, keepdim=True).relu()
    return entries.sign() * (entries.abs() - threshold).relu()
