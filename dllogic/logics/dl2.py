"""DL2 (Fischer et al., 2019): a value is a cost, and zero is true."""

from dataclasses import dataclass
from math import log

import torch
from torch import Tensor

from dllogic.logics.base import Logic

# The range in which `or` is the plain product.
_SMALLEST, _LARGEST = 1e-12, 1e7


@dataclass(frozen=True)
class DL2(Logic):
    """`a <= b` costs max(0, a - b + margin); `and` sums and `or` multiplies."""

    name = "dl2"
    monotone = True

    margin: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.margin >= 0, "`margin` must not be negative")

    def less_equal(self, left: Tensor, right: Tensor) -> Tensor:
        excess = left - right
        return (excess + self.margin if self.margin else excess).relu()

    def equal(self, left: Tensor, right: Tensor) -> Tensor:
        return (left - right).abs()

    def not_equal(self, left: Tensor, right: Tensor) -> Tensor:
        return (self.margin - (left - right).abs()).relu() + (left == right)

    def conjunction(self, values: Tensor) -> Tensor:
        return values.sum(-1)

    def disjunction(self, values: Tensor) -> Tensor:
        # A long product overflows, or underflows to "true". Outside its range it is therefore
        # continued by increasing functions of its logarithm.
        holds = values == 0
        total = values.masked_fill(holds, 1).log().sum(-1)
        low, high = log(_SMALLEST), log(_LARGEST)
        product = total.clamp(low, high).exp() / (1 + (low - total).relu()) + (total - high).relu()
        return torch.where(holds.any(-1), 0, product)

    def loss(self, value: Tensor) -> Tensor:
        return value
