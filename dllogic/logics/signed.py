"""Logics whose value is a signed violation: negative where a formula holds."""

from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.functional import softplus

from dllogic.logics.base import Logic


@dataclass(frozen=True)
class Signed(Logic):
    """`a <= b` is a - b, and `or` is the dual of `and`.

    The loss is the value, which has no floor. With a `margin` it is max(0, value + margin), so
    that rows which hold by that much stop pulling on the network.
    """

    margin: float | None = field(default=None, kw_only=True)

    def less_equal(self, left: Tensor, right: Tensor) -> Tensor:
        return left - right

    def equal(self, left: Tensor, right: Tensor) -> Tensor:
        return (left - right).abs()

    def not_equal(self, left: Tensor, right: Tensor) -> Tensor:
        return -(left - right).abs()

    def disjunction(self, values: Tensor) -> Tensor:
        return -self.conjunction(-values)

    def loss(self, value: Tensor) -> Tensor:
        return value if self.margin is None else (value + self.margin).relu()


@dataclass(frozen=True)
class Vehicle(Signed):
    """Vehicle's own logic, with `==` and `!=` the right way round: `and` is the maximum."""

    name = "vehicle"
    monotone = True

    def conjunction(self, values: Tensor) -> Tensor:
        return values.amax(-1)


@dataclass(frozen=True)
class QLL(Signed):
    """Quantitative linear logic (arXiv 2605.13845): `and` is logsumexp(p x) / p."""

    name = "qll"
    monotone = True

    p: float = 5.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.p > 0, "`p` must be positive")

    def conjunction(self, values: Tensor) -> Tensor:
        return values.logsumexp(-1) if self.p == 1 else (self.p * values).logsumexp(-1) / self.p


@dataclass(frozen=True)
class CrossEntropy(QLL):
    """QLL under a softplus. On "the label beats every other class" it is the cross-entropy."""

    name = "cross-entropy"

    p: float = 1.0

    def loss(self, value: Tensor) -> Tensor:
        return softplus(value + self.margin if self.margin else value, beta=self.p)


@dataclass(frozen=True)
class STL(Signed):
    """The smooth robustness of Varnai and Dimarogonas (2020), whose sign is always the truth."""

    name = "stl"

    nu: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.nu > 0, "`nu` must be positive")

    def conjunction(self, values: Tensor) -> Tensor:
        worst = values.amax(-1, keepdim=True)
        # How much better each operand is than the worst, in units of the worst: at most 0.
        slack = (values - worst) / worst.abs().clamp(min=1e-12)
        effective = torch.where(worst > 0, worst * slack.exp(), values)
        return (effective * (self.nu * slack).softmax(-1)).sum(-1)
