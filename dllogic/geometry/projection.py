"""Projections onto the constraints of a piece, in a metric that makes its box a cube."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from dllogic.geometry.pieces import Affine, Ball, Piece, Rows, take_rows


class Projector(NamedTuple):
    """What projections onto one piece have in common. Tensors lead with its rows, or with 1."""

    scale: Tensor  # the unit length of each coordinate; 0 where it is fixed
    magnitude: Tensor  # [rows, 1]: the size of the numbers in the constraints, for rounding
    gram_inverse: Tensor | None  # of the equalities, if any two of them share a coordinate

    @staticmethod
    def of(piece: Piece) -> Projector:
        scale = (piece.upper - piece.lower) / 2
        for _, entries, _ in piece.balls[:1]:  # units in which the ball is round
            sizes = entries._replace(weight=entries.weight.square())
            stretch = sizes.transposed(torch.ones_like(entries.offset), scale.shape[1]).sqrt()
            reach = (scale * stretch).amax(1, keepdim=True)
            scale = torch.where((stretch > 0) & (scale > 0), reach / stretch, scale)
        extent = torch.maximum(piece.lower.abs(), piece.upper.abs())
        linear = [rows for rows in (piece.cuts, piece.equalities) if rows is not None]
        magnitude = torch.cat([extent, *(rows.spread(extent) for rows in linear)], 1)
        inverse = None
        if piece.equalities is not None and _overlaps(piece.equalities, scale.shape[1]):
            matrix = piece.equalities.dense(scale.shape[1]).double() * scale[:, None]
            inverse = torch.linalg.pinv(matrix @ matrix.mT, hermitian=True).to(scale.dtype)
        return Projector(scale, magnitude.amax(1, keepdim=True), inverse)

    def take(self, rows: Rows) -> Projector:
        inverse = None if self.gram_inverse is None else take_rows(self.gram_inverse, rows)
        return Projector(self.scale[rows], self.magnitude[rows], inverse)

    def to(self, dtype: torch.dtype) -> Projector:
        inverse = None if self.gram_inverse is None else self.gram_inverse.to(dtype)
        return Projector(self.scale.to(dtype), self.magnitude.to(dtype), inverse)

    def sweep(self, piece: Piece, points: Tensor) -> Tensor:
        """Project onto each kind of constraint in turn. The box is left to the caller."""
        for ball in piece.balls:
            entries = ball.map(points)
            points = self._undo(ball.map, points, entries - _onto_ball(ball, entries))
        if piece.cuts is not None:
            points = self._undo(piece.cuts, points, piece.cuts(points).relu())
        return self.onto_equalities(piece, points)

    def onto_equalities(self, piece: Piece, points: Tensor) -> Tensor:
        if piece.equalities is None:
            return points
        residuals = piece.equalities(points)
        if self.gram_inverse is None:
            return self._undo(piece.equalities, points, residuals)
        multipliers = (self.gram_inverse * residuals[:, None]).sum(-1)
        shift = piece.equalities.transposed(multipliers, points.shape[1])
        return points - self.scale.square() * shift

    def _undo(self, rows: Affine, points: Tensor, excess: Tensor) -> Tensor:
        """Take each excess away, averaging the corrections that fall on the same coordinate."""
        size, metric = points.shape[1], self.scale.square()
        norms = Affine(rows.index, rows.weight.square(), torch.zeros_like(rows.offset))(metric)
        shift = rows.transposed(torch.where(norms > 0, excess / norms, 0), size)
        crowding = rows.pattern().transposed((excess != 0).to(points.dtype), size)
        return points - metric * shift / crowding.clamp_min(1)


def _overlaps(rows: Affine, size: int) -> bool:
    return bool(rows.pattern().transposed(torch.ones_like(rows.offset), size).max() > 1)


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
