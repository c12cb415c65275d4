"""What a logic is: a reading of comparisons and connectives, and a map from truth to loss."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from math import isfinite
from typing import ClassVar

from torch import Tensor

from dllogic.errors import InputError


@dataclass(frozen=True)
class Logic(ABC):
    """A differentiable logic. Its fields are its options.

    Operands are float32 or float64 tensors that broadcast. How a truth value is represented is
    the logic's own affair, since only `loss` reads it. There is no negation: the compiler pushes
    it into the comparisons.
    """

    name: ClassVar[str] = ""
    #: Whether a worse operand never lowers the loss. Only then do bounds give a sound loss.
    monotone: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, float):
                self.require(isfinite(value), f"`{field.name}` must be finite")

    def require(self, condition: bool, message: str) -> None:
        """Refuse an option's value."""
        if not condition:
            raise InputError(f"in the logic {self!r}, {message}")

    @abstractmethod
    def less_equal(self, left: Tensor, right: Tensor) -> Tensor: ...

    @abstractmethod
    def equal(self, left: Tensor, right: Tensor) -> Tensor: ...

    @abstractmethod
    def not_equal(self, left: Tensor, right: Tensor) -> Tensor: ...

    def less(self, left: Tensor, right: Tensor) -> Tensor:
        return self.less_equal(left, right)

    def greater_equal(self, left: Tensor, right: Tensor) -> Tensor:
        return self.less_equal(right, left)

    def greater(self, left: Tensor, right: Tensor) -> Tensor:
        return self.less(right, left)

    @abstractmethod
    def conjunction(self, values: Tensor) -> Tensor:
        """Reduce the last axis, which holds at least two operands."""

    @abstractmethod
    def disjunction(self, values: Tensor) -> Tensor:
        """Reduce the last axis, which holds at least two operands."""

    def implication(self, premise: Tensor, conclusion: Tensor) -> Tensor:
        """Override this to read `a => b` as something other than `not a or b`."""
        raise NotImplementedError

    @property
    def defines_implication(self) -> bool:
        return type(self).implication is not Logic.implication

    @abstractmethod
    def loss(self, value: Tensor) -> Tensor:
        """What training descends, element by element: lower is truer."""
