"""Yager's family of logics, whose first member is Łukasiewicz's.

A value is a falsity, 1 - truth. The textbook connectives are flat once it reaches 1, so it is
left to grow past 1: clipped to [0, 1], every value is the textbook's.
"""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from dllogic.logics.base import Logic


@dataclass(frozen=True)
class Yager(Logic):
    """`and` is the p-norm of the falsities, and `or` the p-norm of the truths."""

    name = "yager"
    monotone = True

    p: float = 2.0
    margin: float = 0.0
    sharpness: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.p >= 1, "`p` must be at least 1")
        self.require(self.margin >= 0, "`margin` must not be negative")
        self.require(self.sharpness > 0, "`sharpness` must be positive")

    def less_equal(self, left: Tensor, right: Tensor) -> Tensor:
        return self.sharpness * (left - right + self.margin).relu()

    def equal(self, left: Tensor, right: Tensor) -> Tensor:
        return self.sharpness * (left - right).abs()

    def not_equal(self, left: Tensor, right: Tensor) -> Tensor:
        return (1 - self.equal(left, right)).relu()

    def conjunction(self, values: Tensor) -> Tensor:
        return self._norm(values)

    def disjunction(self, values: Tensor) -> Tensor:
        least = values.amin(-1)
        return torch.where(least >= 1, least, (1 - self._norm((1 - values).relu())).relu())

    def loss(self, value: Tensor) -> Tensor:
        return value

    def _norm(self, values: Tensor) -> Tensor:
        if self.p == 1:
            return values.sum(-1)
        # Scaled by the largest operand, so that no power overflows.
        scale = values.detach().amax(-1).clamp(min=1e-12)
        norm: Tensor = torch.linalg.vector_norm(values / scale[..., None], self.p, dim=-1)
        return scale * norm


@dataclass(frozen=True)
class Lukasiewicz(Yager):
    """`and` is max(0, a + b - 1) and `or` is min(1, a + b)."""

    name = "lukasiewicz"

    p: float = field(default=1.0, init=False, repr=False)
