"""The Gödel and product logics, with the implications compared by van Krieken et al. (2022).

A value is the logarithm of a truth in (0, 1]. The truth itself would round to 0 for a bad
violation, and take the gradient with it.
"""

from dataclasses import dataclass
from math import log, sinh

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

from dllogic.logics.base import Logic


@dataclass(frozen=True)
class Fuzzy(Logic):
    """`a <= b` has truth sigmoid(sharpness * (b - a)), and truth t has loss -log t."""

    monotone = True

    sharpness: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.sharpness > 0, "`sharpness` must be positive")

    def less_equal(self, left: Tensor, right: Tensor) -> Tensor:
        return logsigmoid(self.sharpness * (right - left))

    def equal(self, left: Tensor, right: Tensor) -> Tensor:
        return -self.sharpness * (left - right).abs()

    def not_equal(self, left: Tensor, right: Tensor) -> Tensor:
        return logsigmoid(self.sharpness * (left - right).abs())

    def loss(self, value: Tensor) -> Tensor:
        return -value


@dataclass(frozen=True)
class Godel(Fuzzy):
    """`and` is the minimum and `or` the maximum, so `=>` is Kleene and Dienes's."""

    name = "godel"

    def conjunction(self, values: Tensor) -> Tensor:
        return values.amin(-1)

    def disjunction(self, values: Tensor) -> Tensor:
        return values.amax(-1)


@dataclass(frozen=True)
class Product(Fuzzy):
    """`and` is the product and `or` the probabilistic sum, so `=>` is Reichenbach's."""

    name = "product"

    def conjunction(self, values: Tensor) -> Tensor:
        return values.sum(-1)

    def disjunction(self, values: Tensor) -> Tensor:
        # t1 + (1 - t1) t2 + ...: unlike 1 - prod(1 - t), this sum has no cancellation.
        earlier_fail = pad(_complement(values[..., :-1]).cumsum(-1), (1, 0))
        return (values + earlier_fail).logsumexp(-1).clamp(max=0)


@dataclass(frozen=True)
class GodelResiduum(Godel):
    """`a => b` is true where b is at least as true as a, and is b elsewhere."""

    name = "godel-residuum"
    monotone = False  # a truer premise raises the loss

    def implication(self, premise: Tensor, conclusion: Tensor) -> Tensor:
        return torch.where(premise <= conclusion, 0, conclusion)


@dataclass(frozen=True)
class Goguen(Product):
    """`a => b` is min(1, b / a), the residuum of the product."""

    name = "goguen"
    monotone = False

    def implication(self, premise: Tensor, conclusion: Tensor) -> Tensor:
        return (conclusion - premise).clamp(max=0)


@dataclass(frozen=True)
class Sigmoidal(Product):
    """Reichenbach's `=>` through a sigmoid about 1/2, rescaled to keep 0 and 1 in place."""

    name = "sigmoidal"
    monotone = False

    steepness: float = 9.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0 < self.steepness <= 80, "`steepness` must be above 0 and at most 80")

    def implication(self, premise: Tensor, conclusion: Tensor) -> Tensor:
        reichenbach = torch.logaddexp(_complement(premise), premise + conclusion)
        # With x = steepness * t / 2 and q = steepness / 4, the rescaled sigmoid of t is
        # sinh(x) / (2 sinh(q) cosh(x - q)). Taking t out as a factor keeps its logarithm exact.
        quarter = self.steepness / 4
        x = (2 * quarter * reichenbach.exp()).clamp(min=1e-8)
        factor = (x.sinh() / x / (x - quarter).cosh()).log() + log(quarter / sinh(quarter))
        return (reichenbach + factor).clamp(max=0)


def _complement(value: Tensor) -> Tensor:
    """log(1 - t) from log t, kept finite at t = 1."""
    return torch.where(value < 0, (-value.clamp(max=-1e-30).expm1()).log(), -1e30)
