"""Functions of one variable: their values, their ranges and the lines that enclose them.

NaN stands for "no bound". It is what a curve gives where it may be undefined.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor


class Box(NamedTuple):
    lower: Tensor  # [S, 1, n]
    upper: Tensor

    @property
    def centre(self) -> Tensor:
        return self.lower.lerp(self.upper, 0.5)

    @property
    def width(self) -> Tensor:
        return self.upper - self.lower

    @property
    def magnitude(self) -> Tensor:
        return torch.maximum(-self.lower, self.upper)

    def meet(self, other: Box) -> Box:
        """The intersection of two enclosures of the same values."""
        return Box(self.lower.fmax(other.lower), self.upper.fmin(other.upper))


class Line(NamedTuple):
    slope: Tensor
    intercept: Tensor | None  # None is zero


class Kink(NamedTuple):
    """max(x, leak * x) for a leak below 1: ReLU at 0, the absolute value at -1."""

    leak: float

    def value(self, x: Tensor) -> Tensor:
        return torch.nn.functional.leaky_relu(x, self.leak) if self.leak else x.relu()

    def interval(self, box: Box) -> Box:
        at_lower, at_upper = self.value(box.lower), self.value(box.upper)
        if self.leak >= 0:
            return Box(at_lower, at_upper)
        nearest_zero = box.lower.relu() - (-box.upper).relu()
        return Box(self.value(nearest_zero), torch.maximum(at_lower, at_upper))

    def bends(self, box: Box) -> Tensor:
        return ~((box.lower >= 0) | (box.upper <= 0))

    def lines(self, box: Box) -> tuple[Line, Line]:
        """The chord above, and below it the branch that covers more of the box (CROWN)."""
        left, right = (-box.lower).relu(), box.upper.relu()
        width = left + right
        share = right / torch.where(width == 0, 1, width)
        below, above, height = (share > 0.5).to(share.dtype), share, share * left
        if self.leak:
            rise = 1 - self.leak
            below, above, height = self.leak + rise * below, self.leak + rise * above, rise * height
        return Line(below, None), Line(above, height)


class Smooth(NamedTuple):
    """A curve that is differentiable wherever it is defined.

    On an interval, `value(x) - slope * x` is extreme at an end or at one of `turns(slope)`. That
    gives the best intercept for any slope, so soundness does not rest on how slopes are chosen.
    """

    value: Callable[[Tensor], Tensor]
    turns: Callable[[Tensor], tuple[Tensor, ...]]
    pole: bool = False  # whether the curve is unbounded around 0

    def interval(self, box: Box) -> Box:
        heights, _ = self._heights(box, torch.zeros_like(box.lower))
        return Box(heights.amin(0), heights.amax(0))

    def bends(self, box: Box) -> Tensor:
        return box.lower != box.upper

    def lines(self, box: Box) -> tuple[Line, Line]:
        """On each side, the candidate that is nearest to the curve at the middle of the box."""
        lower, upper = box
        middle, reach = (lower + upper) / 2, (upper - lower) / 32
        chord = self._secant(lower, upper)
        tangent = self._secant(middle - reach, middle + reach)
        heights, places = self._heights(box, chord)
        sides = []
        for sign in (-1, 1):
            # An S-shaped curve is best met by a line through one end that touches it inside.
            touch = places.gather(0, (sign * heights).argmax(0, keepdim=True)).squeeze(0)
            through_ends = self._secant(lower, touch), self._secant(touch, upper)
            slopes = torch.stack([chord, tangent, *through_ends])
            intercepts = sign * (sign * self._heights(box, slopes)[0]).amax(0)
            best = (sign * (slopes * middle + intercepts)).argmin(0, keepdim=True)
            sides.append(Line(slopes.gather(0, best)[0], intercepts.gather(0, best)[0]))
        return sides[0], sides[1]

    def _secant(self, start: Tensor, end: Tensor) -> Tensor:
        width = end - start
        return (self.value(end) - self.value(start)) / torch.where(width == 0, 1, width)

    def _heights(self, box: Box, slope: Tensor) -> tuple[Tensor, Tensor]:
        """The curve less the line through 0, at every place where that may be extreme."""
        turns = [turn.nan_to_num().clamp(*box) for turn in self.turns(slope.detach())]
        places = torch.stack(torch.broadcast_tensors(*box, *turns))
        heights = self.value(places) - slope * places
        if self.pole:
            heights = torch.where((box.lower <= 0) & (box.upper >= 0), torch.nan, heights)
        return heights, places


class Step:
    """1 where x > 0, and 0 elsewhere."""

    def value(self, x: Tensor) -> Tensor:
        return torch.where(x.isnan(), x, x > 0)

    def interval(self, box: Box) -> Box:
        return Box(self.value(box.lower), self.value(box.upper))

    def bends(self, box: Box) -> Tensor:
        return ~((box.lower > 0) | (box.upper <= 0))

    def lines(self, box: Box) -> tuple[Line, Line]:
        lower, upper = self.interval(box)
        return Line(torch.zeros_like(lower), lower), Line(torch.zeros_like(upper), upper)


type Curve = Kink | Smooth | Step


def _either_sign(x: Tensor) -> tuple[Tensor, Tensor]:
    return -x, x


def _tanh_turn(slope: Tensor) -> Tensor:
    return slope.clamp(0, 1).rsqrt().acosh()


def power(exponent: float) -> Smooth:
    """x ** exponent, for an exponent other than 0 and 1."""
    return Smooth(
        lambda x: x**exponent,
        lambda slope: _either_sign((slope / exponent).abs() ** (1 / (exponent - 1))),
        pole=exponent < 0,
    )


RELU = Kink(0.0)
ABS = Kink(-1.0)
STEP = Step()
EXP = Smooth(torch.exp, lambda slope: (slope.log(),))
LOG = Smooth(torch.log, lambda slope: (1 / slope,))
TANH = Smooth(torch.tanh, lambda slope: _either_sign(_tanh_turn(slope)))
SIGMOID = Smooth(torch.sigmoid, lambda slope: _either_sign(2 * _tanh_turn(4 * slope)))
SOFTPLUS = Smooth(lambda x: x.logaddexp(x.new_zeros(())), lambda slope: (slope.logit(),))
ERF = Smooth(torch.erf, lambda slope: _either_sign((-(slope * torch.pi**0.5 / 2).log()).sqrt()))
