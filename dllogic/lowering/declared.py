"""A logic that a spec declares, run by the same machine as its properties."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import torch
from torch import Tensor

from dllogic.core import build
from dllogic.core.graph import Node, Shape, Variable
from dllogic.logics import Logic
from dllogic.lowering.context import Context
from dllogic.lowering.scopes import POINT, Frame, Scope, Step
from dllogic.lowering.values import value
from dllogic.source import Span
from dllogic.typecheck.signatures import Sort

#: The step of one field of the logic, applied to operands of these shapes.
type Fields = Callable[[str, tuple[Shape, ...]], Step]


def compiled_fields(
    root: Scope, span: Span, apply: Callable[[str, Sequence[Node]], Node]
) -> Fields:
    @cache
    def step(name: str, shapes: tuple[Shape, ...]) -> Step:
        variables = [
            Variable(k, "operand", Sort.REAL, shape, span) for k, shape in enumerate(shapes)
        ]
        node = apply(name, [build.bound(variable) for variable in variables])
        return Scope(root.target, root, (), variables).step(value, node)

    return step


@dataclass(frozen=True)
class DeclaredLogic(Logic):
    """Smaller is truer, so a value is its own loss."""

    name = "declared in the spec"

    fields: Fields = field(repr=False)
    context: Context = field(repr=False)

    def less_equal(self, left: Tensor, right: Tensor) -> Tensor:
        return self._pointwise("pointwiseLessEqualThan", left, right)

    def less(self, left: Tensor, right: Tensor) -> Tensor:
        return self._pointwise("pointwiseLessThan", left, right)

    def greater_equal(self, left: Tensor, right: Tensor) -> Tensor:
        return self._pointwise("pointwiseGreaterEqualThan", left, right)

    def greater(self, left: Tensor, right: Tensor) -> Tensor:
        return self._pointwise("pointwiseGreaterThan", left, right)

    def equal(self, left: Tensor, right: Tensor) -> Tensor:
        return self._pointwise("pointwiseEqual", left, right)

    def not_equal(self, left: Tensor, right: Tensor) -> Tensor:
        return self._pointwise("pointwiseNotEqual", left, right)

    def conjunction(self, values: Tensor) -> Tensor:
        return self._connective("Conjunction", values)

    def disjunction(self, values: Tensor) -> Tensor:
        return self._connective("Disjunction", values)

    def loss(self, value: Tensor) -> Tensor:
        return value

    def _pointwise(self, name: str, left: Tensor, right: Tensor) -> Tensor:
        return self._run(name, ((), ()), torch.stack(torch.broadcast_tensors(left, right), -1))

    def _connective(self, kind: str, values: Tensor) -> Tensor:
        if values.shape[-1] == 2:
            return self._run(f"pointwise{kind}", ((), ()), values)
        return self._run(f"reduce{kind}", ((values.shape[-1],),), values)

    def _run(self, name: str, shapes: tuple[Shape, ...], operands: Tensor) -> Tensor:
        points = operands.reshape(-1, operands.shape[-1])
        frame = Frame(self.context, len(points), Frame(self.context))
        frame.values[POINT] = points
        result: Tensor = frame[self.fields(name, shapes)]
        return result.expand(len(points)).reshape(operands.shape[:-1])


def with_declared_logic(context: Context, fields: Fields) -> Context:
    return replace(context, logic=DeclaredLogic(fields, context))
