"""A convex piece of a region, for a batch of rows at once.

A point is flat: the elements of all the variables of a quantifier, side by side. Every tensor
leads with one entry per row, or with a single entry that all rows share.
"""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

type Rows = Tensor | slice
#: An equality of a guard holds if it is met to this share of the size of its terms, or of 1.
EQUALITY_TOLERANCE = 1e-6


def take_rows(tensor: Tensor, rows: Rows) -> Tensor:
    """Some rows of a tensor that has one entry per row, or one for all."""
    return tensor if len(tensor) == 1 else tensor[rows]


class Affine(NamedTuple):
    """M sparse affine functions: the m-th is sum_k weight[m, k] * point[index[m, k]] + offset[m].

    An index may repeat within one function.
    """

    index: Tensor  # type: ignore[assignment]  # [R or 1, M, K]
    weight: Tensor  # [R or 1, M, K]
    offset: Tensor  # [R or 1, M]

    def __call__(self, points: Tensor) -> Tensor:
        """[R, D] to [R, M]."""
        picked = points.gather(1, self.index.flatten(1).expand(len(points), -1))
        terms: Tensor = picked.unflatten(1, self.index.shape[1:]) * self.weight
        return terms.sum(-1) + self.offset

    def transposed(self, values: Tensor, size: int) -> Tensor:
        """The transpose of the linear part: [R, M] to [R, D]."""
        terms, index = (values[..., None] * self.weight).flatten(1), self.index.flatten(1)
        terms, index = torch.broadcast_tensors(terms, index)
        return values.new_zeros(len(terms), size).scatter_add_(1, index, terms)

    def spread(self, extent: Tensor) -> Tensor:
        """The most that each function moves when each coordinate moves by its `extent`."""
        return Affine(self.index, self.weight.abs(), torch.zeros_like(self.offset))(extent)

    def pattern(self) -> Affine:
        """The same functions, with every weight that is not 0 made 1."""
        return self._replace(weight=(self.weight != 0).to(self.weight.dtype))

    def dense(self, size: int) -> Tensor:
        """The linear part as a matrix, [R or 1, M, D]."""
        index, weight = torch.broadcast_tensors(self.index, self.weight)
        return self.weight.new_zeros(*weight.shape[:2], size).scatter_add_(2, index, weight)

    def take(self, rows: Rows) -> Affine:
        return Affine(*(take_rows(part, rows) for part in self))

    def to(self, dtype: torch.dtype) -> Affine:
        return Affine(self.index, self.weight.to(dtype), self.offset.to(dtype))


class Ball(NamedTuple):
    """The points at which the L1 or L2 norm of `map(point)` is at most `radius`."""

    order: Literal[1, 2]
    map: Affine
    radius: Tensor  # [R or 1]

    def take(self, rows: Rows) -> Ball:
        return Ball(self.order, self.map.take(rows), take_rows(self.radius, rows))

    def to(self, dtype: torch.dtype) -> Ball:
        return Ball(self.order, self.map.to(dtype), self.radius.to(dtype))


class Piece(NamedTuple):
    """A finite box, cut by `cuts(point) <= 0`, by `equalities(point) == 0` and by balls."""

    lower: Tensor  # [R, D]
    upper: Tensor  # [R, D]
    cuts: Affine | None = None
    equalities: Affine | None = None
    balls: tuple[Ball, ...] = ()

    @property
    def is_box(self) -> bool:
        return self.cuts is None and self.equalities is None and not self.balls

    def excess(self, points: Tensor) -> Tensor:
        """By how much each cut and each ball is exceeded, [R, constraints]."""
        parts = [points[:, :0] if self.cuts is None else self.cuts(points)]
        for order, entries, radius in self.balls:
            finite = radius.clamp_max(torch.finfo(radius.dtype).max)
            parts.append((entries(points).norm(order, dim=1) - finite)[:, None])
        return torch.cat(parts, 1)

    def satisfies(self, points: Tensor) -> Tensor:
        """Whether each point, which lies in the box, meets the other constraints too."""
        met = (self.excess(points) <= 0).all(1)
        if self.equalities is None:
            return met
        size = self.equalities.spread(points.abs()).clamp_min(1)
        return met & (self.equalities(points).abs() <= EQUALITY_TOLERANCE * size).all(1)

    def take(self, rows: Rows) -> Piece:
        """The piece of the given rows, which may repeat."""
        return Piece(
            self.lower[rows],
            self.upper[rows],
            self.cuts and self.cuts.take(rows),
            self.equalities and self.equalities.take(rows),
            tuple(ball.take(rows) for ball in self.balls),
        )

    def to(self, dtype: torch.dtype) -> Piece:
        return Piece(
            self.lower.to(dtype),
            self.upper.to(dtype),
            self.cuts and self.cuts.to(dtype),
            self.equalities and self.equalities.to(dtype),
            tuple(ball.to(dtype) for ball in self.balls),
        )
