"""State a quantifier as queries for a prover: ours, or another through VNN-LIB."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dllogic.bounds import Unsupported
from dllogic.core import build
from dllogic.core.graph import Axis, Node, Op
from dllogic.lowering.comparisons import STRICT, Comparisons
from dllogic.lowering.connectives import CONJUNCTIONS
from dllogic.lowering.covers import Patch
from dllogic.lowering.layout import joined
from dllogic.lowering.margins import margin
from dllogic.lowering.reals import RealQuantifier
from dllogic.lowering.scopes import Frame
from dllogic.lowering.values import value
from dllogic.verification.prover import AllOf, AnyOf, Query

type Indices = Mapping[Axis, int]
_MOST_COLUMNS = 2**18


def unfold(
    node: Node, indices: Indices, asserted: bool, leaf: Callable[[Node, Indices], Any]
) -> Any:
    """A formula, or its negation, as a tree of `AllOf` and `AnyOf` without any axes.

    `leaf` is asked first about every part, and returns None for one that is to be opened.
    """
    if (found := leaf(node, indices)) is not None:
        return found
    axes: Any = node.binds
    operands = [
        unfold(operand, {**indices, **dict(zip(axes, values, strict=True))}, asserted, leaf)
        for values in product(*(range(axis.size) for axis in axes))
        for operand in node.args
    ]
    kind = AllOf if (node.op in CONJUNCTIONS) == asserted else AnyOf
    return operands[0] if len(operands) == 1 else kind(tuple(operands))


def flat_position(axes: Sequence[Axis], indices: Indices) -> int:
    position = 0
    for axis in axes:
        position = position * axis.size + indices[axis]
    return position


class _Column(NamedTuple):
    """One comparison, unless `fact` decides it: to true if `granted`, and otherwise to false."""

    comparison: int
    strict: bool
    fact: int | None = None
    granted: bool | None = None  # None if the fact is the whole column


class QueryBuilder:
    """Queries whose claim is that no point refutes a `forall`, or establishes an `exists`."""

    def __init__(self, quantifier: RealQuantifier) -> None:
        self.quantifier, self.comparisons = quantifier, Comparisons(quantifier)
        self._starts, self._width = {}, 0
        for node, shape in zip(self.comparisons.nodes, self.comparisons.shapes, strict=True):
            self._starts[node], self._width = self._width, self._width + torch.Size(shape).numel()
        self._facts: dict[Node, int] = {}  # parts that do not depend on the variables
        self._facts_width = 0
        self._columns: dict[_Column, int] = {}
        self.formula = unfold(quantifier.body, {}, quantifier.universal, self._leaf)

    def _leaf(self, node: Node, indices: Indices) -> int | None:
        variables = self.quantifier.variables
        varying = [arg for arg in node.args if arg.mentions(variables)]
        if not node.mentions(variables):
            column = _Column(0, False, self._fact(node, indices))
        elif node.op is Op.COMPARE:
            column = self._comparison(node, indices)
        elif node.op in (Op.AND, Op.OR) and [arg.op for arg in varying] == [Op.COMPARE]:
            rest = build.connective(node.op, (arg for arg in node.args if arg is not varying[0]))
            granted = (node.op is Op.OR) == self.quantifier.universal
            column = self._comparison(varying[0], indices)
            column = column._replace(fact=self._fact(rest, indices), granted=granted)
        else:
            return None
        if len(self._columns) > _MOST_COLUMNS:
            raise Unsupported(f"the property has more than {_MOST_COLUMNS:,} comparisons")
        return self._columns.setdefault(column, len(self._columns))

    def _comparison(self, node: Node, indices: Indices) -> _Column:
        strict = node.data in STRICT
        position = self._starts[node] + flat_position(self.quantifier.inner.axes(node), indices)
        return _Column(position, strict == self.quantifier.universal)

    def _fact(self, node: Node, indices: Indices) -> int:
        axes = self.quantifier.inner.axes(node)
        if node not in self._facts:
            self._facts[node] = self._facts_width
            self._facts_width += torch.Size(axis.size for axis in axes).numel()
        return self._facts[node] + flat_position(axes, indices)

    def __call__(self, frame: Frame, patch: Patch) -> Query:
        inner = self.quantifier.frame(frame, patch.owner)
        margins, universal = self.comparisons.function(inner), self.quantifier.universal
        picked = [column.comparison for column in self._columns]
        index = torch.tensor(picked, device=self.quantifier.scope.target.device)

        def function(points: Tensor, *data: Tensor) -> Tensor:
            columns = margins(points, *data) if self._width else 0 * points[:, :1]
            columns = columns if picked == list(range(self._width)) else columns[:, index]
            return columns if universal else -columns

        data, strict = self.comparisons.data(inner), [column.strict for column in self._columns]
        return Query(
            function, data, patch.region.piece, self.formula, strict, self._decided(inner, index)
        )

    def _decided(self, inner: Frame, index: Tensor) -> Tensor:
        if not self._facts:
            return torch.zeros_like(index, dtype=torch.int8)[None]
        scope, tables = self.quantifier.inner, []
        for node in self._facts:
            in_favour = inner[scope.step(value, node)] == self.quantifier.universal
            in_favour = in_favour & ~inner[scope.step(margin, node)].isnan()
            tables.append(in_favour.reshape(len(in_favour), -1))
        facts = joined(tables, 1)[:, [column.fact or 0 for column in self._columns]]
        if_true = [
            column.fact is not None and column.granted is not False for column in self._columns
        ]
        if_false = [-(column.fact is not None and not column.granted) for column in self._columns]
        return torch.where(facts, index.new_tensor(if_true), index.new_tensor(if_false)).to(
            torch.int8
        )
