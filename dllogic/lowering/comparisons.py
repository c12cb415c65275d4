"""The comparisons of a quantifier's body as one plain torch function, which can be bounded."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod

import torch
from torch import Tensor

from dllogic.bounds import Unsupported
from dllogic.core.graph import QUANTIFIERS, Node, Op, Relation
from dllogic.core.traverse import postorder
from dllogic.lowering.layout import joined
from dllogic.lowering.margins import margin
from dllogic.lowering.quantifiers import Quantifier
from dllogic.lowering.scopes import POINT, Frame, imports
from dllogic.typecheck.signatures import Sort

#: The relations that need a margin below 0, and not just at most 0.
STRICT = (Relation.less, Relation.greater, Relation.not_equal)


class Comparisons:
    """The margins of the comparisons that depend on the variables, one column for each."""

    def __init__(self, quantifier: Quantifier) -> None:
        scope, variables = quantifier.inner, quantifier.variables
        inside = postorder(quantifier.body, enter=lambda node: node.mentions(variables))
        if any(node.op in QUANTIFIERS and node.mentions(variables) for node in inside):
            raise Unsupported("a quantifier inside another cannot be bounded")
        if any(node.sort is Sort.TEXT and node.mentions(variables) for node in inside):
            raise Unsupported("a choice between texts cannot be bounded")
        skeleton = postorder(quantifier.body, enter=lambda node: node.op is not Op.COMPARE)
        self.nodes = [n for n in skeleton if n.op is Op.COMPARE and n.mentions(variables)]
        self.shapes = [tuple(axis.size for axis in scope.axes(node)) for node in self.nodes]
        self._steps = [scope.step(margin, node) for node in self.nodes]
        self._imports = imports(self._steps)

    def data(self, frame: Frame) -> list[Tensor]:
        """Everything the comparisons need beside the point and the networks."""
        return [frame[step] for step in self._imports]

    def function(self, frame: Frame) -> Callable[..., Tensor]:
        """`function(points, *data)`, from [rows, D] to [rows, columns]."""
        context = replace(frame.context, inputs={}, tracing=True)

        def function(points: Tensor, *data: Tensor) -> Tensor:
            inner = Frame(context, points.shape[0])
            inner.values = {POINT: points, **dict(zip(self._imports, data, strict=True))}
            shaped = zip(self._steps, self.shapes, strict=True)
            columns = [inner[step].reshape(-1, prod(shape)) for step, shape in shaped]
            return joined(columns, 1) if columns else torch.zeros_like(points[:, :0])

        return function

    def split(self, columns: Tensor) -> Sequence[tuple[Node, Tensor]]:
        """Each comparison with its columns, in its own layout."""
        parts = columns.split([prod(shape) for shape in self.shapes], 1)
        shaped = zip(self.nodes, parts, self.shapes, strict=True)
        return [(node, part.reshape(-1, *shape)) for node, part, shape in shaped]
