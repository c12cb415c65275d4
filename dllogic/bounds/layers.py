"""The four kinds of layer, each with its value, its interval rule and its linear relaxation."""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from dllogic.bounds.curves import Box, Curve
from dllogic.bounds.maps import LinearMap

type Values = Mapping[int, Tensor]
type Boxes = Mapping[int, Box]


def total(terms: Iterable[Tensor | None]) -> Tensor:
    return reduce(torch.add, (term for term in terms if term is not None))


class Planes(NamedTuple):
    """Elementwise planes below and above a layer, as functions of its parents."""

    slopes: tuple[tuple[int, Tensor, Tensor], ...]  # a parent, its slope below, its slope above
    below: Tensor | None  # the intercept below; None is zero
    above: Tensor


class Linear(NamedTuple):
    """A sum of linear maps of its parents, plus a bias."""

    terms: tuple[tuple[int, LinearMap], ...]
    bias: Tensor | None = None  # [S, 1, n]

    @property
    def parents(self) -> tuple[int, ...]:
        return tuple(parent for parent, _ in self.terms)

    def value(self, values: Values) -> Tensor:
        return total([*(map_.apply(values[parent]) for parent, map_ in self.terms), self.bias])

    def reach(self, radii: Values) -> Tensor:
        """How far the value can move when each parent moves by its radius."""
        return total(map_.absolute().apply(radii[parent]) for parent, map_ in self.terms)

    def interval(self, boxes: Boxes) -> Box:
        centres = {parent: boxes[parent].centre for parent in self.parents}
        radii = {parent: boxes[parent].upper - centre for parent, centre in centres.items()}
        centre, radius = self.value(centres), self.reach(radii)
        return Box(centre - radius, centre + radius)


class Activation(NamedTuple):
    """A curve, applied to each element."""

    curve: Curve
    operand: int

    @property
    def parents(self) -> tuple[int, ...]:
        return (self.operand,)

    def value(self, values: Values) -> Tensor:
        return self.curve.value(values[self.operand])

    def interval(self, boxes: Boxes) -> Box:
        return self.curve.interval(boxes[self.operand])

    def bends(self, boxes: Boxes) -> dict[int, Tensor]:
        """The elements of each parent on whose bounds the planes depend."""
        return {self.operand: self.curve.bends(boxes[self.operand])}

    def planes(self, boxes: Boxes) -> Planes:
        below, above = self.curve.lines(boxes[self.operand])
        assert above.intercept is not None
        return Planes(((self.operand, below.slope, above.slope),), below.intercept, above.intercept)


class Merge(NamedTuple):
    """An increasing function of two parents that equals `right + curve(left - right)`.

    The maximum is one, with ReLU, and log-add-exp another, with softplus. Intervals come from the
    function itself, and planes from the curve.
    """

    function: Callable[[Tensor, Tensor], Tensor]
    curve: Curve
    left: int
    right: int
    operand: int  # left - right

    @property
    def parents(self) -> tuple[int, ...]:
        return self.left, self.right, self.operand

    def value(self, values: Values) -> Tensor:
        return self.function(values[self.left], values[self.right])

    def interval(self, boxes: Boxes) -> Box:
        return Box(*map(self.function, boxes[self.left], boxes[self.right], strict=True))

    def bends(self, boxes: Boxes) -> dict[int, Tensor]:
        return Activation(self.curve, self.operand).bends(boxes)

    def planes(self, boxes: Boxes) -> Planes:
        planes = Activation(self.curve, self.operand).planes(boxes)
        one = boxes[self.right].lower.new_ones(1, 1, 1)
        return planes._replace(slopes=(*planes.slopes, (self.right, one, one)))


class Product(NamedTuple):
    """The elementwise product of two parents."""

    left: int
    right: int

    @property
    def parents(self) -> tuple[int, ...]:
        return self.left, self.right

    def value(self, values: Values) -> Tensor:
        return values[self.left] * values[self.right]

    def interval(self, boxes: Boxes) -> Box:
        corners = torch.stack([a * b for a in boxes[self.left] for b in boxes[self.right]])
        return Box(corners.amin(0), corners.amax(0))

    def bends(self, boxes: Boxes) -> dict[int, Tensor]:
        varies = [boxes[parent].lower != boxes[parent].upper for parent in self.parents]
        return dict.fromkeys(self.parents, varies[0] & varies[1])

    def planes(self, boxes: Boxes) -> Planes:
        """The tangent plane at the centre, moved by the product of the radii.

        Each side is the mean of McCormick's two planes.
        """
        left, right = boxes[self.left], boxes[self.right]
        a, b, gap = left.centre, right.centre, left.width * right.width / 4
        return Planes(((self.left, b, b), (self.right, a, a)), -a * b - gap, gap - a * b)


type Nonlinear = Activation | Merge | Product
type Layer = Linear | Nonlinear
