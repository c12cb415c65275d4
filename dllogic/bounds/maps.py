"""Linear maps between flat vectors.

Operands are [S, Q, n]: S rows or subproblems, Q vectors for each, n elements. Here and in the
rest of the package, a leading size of 1 stands for a value that all rows share.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from dllogic.convolution import is_grey, pulled_back


class Scale(NamedTuple):
    """Elementwise multiplication."""

    factor: Tensor | float  # [S, 1, n]

    def apply(self, x: Tensor) -> Tensor:
        return x if isinstance(self.factor, float) and self.factor == 1 else x * self.factor

    def pull(self, y: Tensor) -> Tensor:
        return self.apply(y)

    def absolute(self) -> Scale:
        return Scale(self.factor.abs() if isinstance(self.factor, Tensor) else abs(self.factor))

    @property
    def fan_in(self) -> int:
        return 1


class Dense(NamedTuple):
    """A matrix, applied to each consecutive block of n elements."""

    weight: Tensor  # [S, m, n]

    def apply(self, x: Tensor) -> Tensor:
        return _blockwise(x, self.weight.mT)

    def pull(self, y: Tensor) -> Tensor:
        return _blockwise(y, self.weight)

    def absolute(self) -> Dense:
        return Dense(self.weight.abs())

    @property
    def fan_in(self) -> int:
        return self.weight.shape[-1]


def _blockwise(x: Tensor, matrix: Tensor) -> Tensor:
    blocks = x.reshape(len(x), -1, matrix.shape[1])
    product = blocks @ (matrix.squeeze(0) if len(matrix) == 1 else matrix)
    return product.reshape(len(product), x.shape[1], -1)


_CONVOLVE = (functional.conv1d, functional.conv2d, functional.conv3d)
_TRANSPOSE = (functional.conv_transpose1d, functional.conv_transpose2d, functional.conv_transpose3d)


class Convolution(NamedTuple):
    """A convolution from images of shape `source` to images of shape `target`, channels first."""

    weight: Tensor  # [1, channels out, channels in, ...]
    source: tuple[int, ...]
    target: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    groups: int

    def apply(self, x: Tensor) -> Tensor:
        images = x.reshape(-1, *self.source)
        convolve = _CONVOLVE[len(self.stride) - 1]
        y = convolve(
            images, self.weight[0], None, self.stride, self.padding, self.dilation, self.groups
        )
        return y.reshape(*x.shape[:2], -1)

    def pull(self, y: Tensor) -> Tensor:
        images = y.reshape(-1, *self.target)
        if is_grey(self.weight[0], self.groups):
            window = self.stride, self.padding, self.dilation
            x = pulled_back(images, self.weight[0], self.source[1:], *window)
            return x.reshape(*y.shape[:2], -1)
        axes = self.source[1:], self.weight.shape[3:], self.stride, self.padding, self.dilation
        unread = [(n + 2 * p - d * (k - 1) - 1) % s for n, k, s, p, d in zip(*axes, strict=True)]
        transpose = _TRANSPOSE[len(self.stride) - 1]
        x = transpose(
            images,
            self.weight[0],
            None,
            self.stride,
            self.padding,
            unread,
            self.groups,
            self.dilation,
        )
        return x.reshape(*y.shape[:2], -1)

    def absolute(self) -> Convolution:
        return self._replace(weight=self.weight.abs())

    @property
    def fan_in(self) -> int:
        return math.prod(self.weight.shape[2:])


class Select(NamedTuple):
    """Picks elements, perhaps repeatedly, from a vector of `source` elements."""

    positions: Tensor  # [S, 1, m]
    source: int

    def apply(self, x: Tensor) -> Tensor:
        shape = max(len(x), len(self.positions)), x.shape[1], -1
        return x.expand(shape).gather(2, self.positions.expand(shape))

    def pull(self, y: Tensor) -> Tensor:
        y, positions = torch.broadcast_tensors(y, self.positions)
        return y.new_zeros(*y.shape[:2], self.source).scatter_add_(2, positions, y)

    def absolute(self) -> Select:
        return self

    @property
    def fan_in(self) -> int:
        return 1


class Place(NamedTuple):
    """Surrounds a vector with zeros. A sum of these is a concatenation."""

    before: int
    after: int

    def apply(self, x: Tensor) -> Tensor:
        return functional.pad(x, self)

    def pull(self, y: Tensor) -> Tensor:
        return y[..., self.before : y.shape[-1] - self.after]

    def absolute(self) -> Place:
        return self

    @property
    def fan_in(self) -> int:
        return 1


type LinearMap = Scale | Dense | Convolution | Select | Place


def dot(coefficients: Tensor, vector: Tensor) -> Tensor:
    """[S, Q, n] with [S, 1, n], to [S, Q]."""
    return _blockwise(coefficients, vector.mT).squeeze(-1)
