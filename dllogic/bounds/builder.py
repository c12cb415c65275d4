"""The primitives into which traced operators are decomposed.

Each takes tensors of the running function and returns a stand-in of the right shape. They run
under the tracer, so any torch call that they make on constants lands on the tape.
"""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dllogic.bounds import curves
from dllogic.bounds.graph import INPUT, Node
from dllogic.bounds.layers import Activation, Layer, Linear, Merge, Product
from dllogic.bounds.maps import Convolution, Dense, Place, Scale, Select
from dllogic.bounds.tape import Slot, Unsupported, instances, substitute

type Operand = Tensor | float


def _flat(constant: Tensor) -> Tensor:
    return constant.reshape(len(constant), 1, -1)


class Builder:
    """What each tensor of a running function stands for: a node, or a slot on the tape."""

    def __init__(self, point: Tensor) -> None:
        self.nodes = [Node(point.numel(), (), (), None, None)]
        self.precision = point.dtype  # of the operator that is being decomposed
        self.device = point.device
        self.outsiders: list[Tensor] = []
        # Holding each tensor keeps its id from being reused. None marks an outdated view.
        self.meanings: dict[int, tuple[Tensor, int | Slot | None]] = {id(point): (point, INPUT)}

    def define(self, tensor: Tensor, meaning: int | Slot | None) -> None:
        self.meanings[id(tensor)] = tensor, meaning

    def meaning(self, tensor: Tensor) -> int | Slot:
        """A tensor that the function did not make is a parameter, to be read afresh each time."""
        if id(tensor) not in self.meanings:
            self.outsiders.append(tensor)
            self.define(tensor, Slot(tensor))
        _, meaning = self.meanings[id(tensor)]
        if meaning is None:
            raise Unsupported(
                "the function reads an index of a maximum, or a view that was written in place"
            )
        return meaning

    def varies(self, operand: object) -> bool:
        return isinstance(operand, Tensor) and isinstance(self.meaning(operand), int)

    def node(self, tensor: Tensor) -> int:
        meaning = self.meaning(tensor)
        if not isinstance(meaning, int):
            raise Unsupported("only its first operand may depend on the point")
        return meaning

    def slot(self, tensor: Tensor) -> Slot:
        meaning = self.meaning(tensor)
        if not isinstance(meaning, Slot):
            raise Unsupported("its weights or indices depend on the point")
        return meaning

    def constant(self, value: Operand) -> Tensor:
        if not isinstance(value, Tensor):
            return torch.tensor(value, dtype=self.precision, device=self.device)
        return value if value.is_floating_point() else value.to(self.precision)

    def nonnegative(self, operand: Operand) -> bool:
        if not isinstance(operand, Tensor):
            return operand >= 0
        meaning = self.meaning(operand)
        if isinstance(meaning, int):
            return self.nodes[meaning].nonnegative
        return meaning.fixed and bool((operand >= 0).all())

    def emit(
        self,
        shape: Sequence[int],
        parents: Sequence[int],
        build: Callable[..., Layer],
        *constants: Tensor | None,
        exact: bool = False,
        nonnegative: bool = False,
    ) -> Tensor:
        slots = tuple(None if tensor is None else self.slot(tensor) for tensor in constants)
        precision = None if exact else self.precision
        size = math.prod(shape)
        self.nodes.append(Node(size, tuple(parents), slots, build, precision, nonnegative))
        return self._stand_in(shape, len(self.nodes) - 1)

    def _stand_in(self, shape: Sequence[int], name: int) -> Tensor:
        tensor = torch.zeros(tuple(shape), dtype=self.precision, device=self.device)
        self.define(tensor, name)
        return tensor

    def tether(self, constant: Tensor) -> Tensor:
        """A constant, as a node."""
        inputs = self.nodes[INPUT].size

        def build(bias: Tensor) -> Layer:
            zeros = bias.new_zeros(1, math.prod(bias.shape[1:]), inputs)
            return Linear(((INPUT, Dense(zeros)),), _flat(bias))

        return self.emit(constant.shape, [INPUT], build, self.constant(constant), exact=True)

    def move(self, arrange: Callable[[Any], Any], operands: Any) -> Any:
        """An operator that only copies elements: running it on their positions tells which."""
        sources = list({id(tensor): tensor for tensor in instances(operands, Tensor)}.values())
        ends = list(accumulate(tensor.numel() for tensor in sources))
        positions = {
            id(tensor): torch.arange(end - tensor.numel(), end, device=self.device).view(
                tensor.shape
            )
            for tensor, end in zip(sources, ends, strict=True)
        }
        joined = sources[0] if len(sources) == 1 else self._join(sources, ends)
        picked = arrange(substitute(operands, Tensor, lambda tensor: positions[id(tensor)]))
        return substitute(picked, Tensor, lambda chosen: self._select(joined, chosen))

    def _join(self, sources: Sequence[Tensor], ends: Sequence[int]) -> Tensor:
        terms = tuple(
            (self.node(tensor), Place(end - tensor.numel(), ends[-1] - end))
            for tensor, end in zip(sources, ends, strict=True)
            if self.varies(tensor) and tensor.numel()
        )
        bias = None
        if not all(map(self.varies, sources)):
            parts = [
                self.constant(0).expand(x.shape) if self.varies(x) else self.constant(x)
                for x in sources
            ]
            bias = torch.cat([part.reshape(-1) for part in parts])
        return self.emit(
            ends[-1:],
            [parent for parent, _ in terms],
            lambda bias: Linear(terms, None if bias is None else _flat(bias)),
            bias,
            exact=True,
            nonnegative=all(map(self.nonnegative, sources)),
        )

    def _select(self, x: Tensor, positions: Tensor) -> Tensor:
        parent, size = self.node(x), x.numel()
        in_order = torch.arange(size, device=self.device)
        if self.slot(positions).fixed and torch.equal(positions.flatten(), in_order):
            return self._stand_in(positions.shape, parent)
        return self.emit(
            positions.shape,
            [parent],
            lambda positions: Linear(((parent, Select(_flat(positions), size)),)),
            positions.contiguous(),
            exact=True,
            nonnegative=self.nonnegative(x),
        )

    def broadcast(self, *operands: Operand) -> list[Tensor]:
        tensors = [
            x if isinstance(x, Tensor) and self.varies(x) else self.constant(x) for x in operands
        ]
        # torch.broadcast_shapes would import sympy, which takes longer than most proofs.
        shape = np.broadcast_shapes(*(x.shape for x in tensors))
        return [x if x.shape == shape else x.expand(shape) for x in tensors]

    def add(self, left: Operand, right: Operand, sign: float = 1.0) -> Tensor:
        """left + sign * right, for a sign of 1 or -1."""
        a, b = self.broadcast(left, right)
        signed = (a, 1.0), (b, sign)
        terms = tuple((self.node(x), Scale(factor)) for x, factor in signed if self.varies(x))
        bias = next((x if s > 0 else -x for x, s in signed if not self.varies(x)), None)
        return self.emit(
            a.shape,
            [parent for parent, _ in terms],
            lambda bias: Linear(terms, None if bias is None else _flat(bias)),
            bias,
            nonnegative=sign > 0 and self.nonnegative(a) and self.nonnegative(b),
        )

    def multiply(self, left: Operand, right: Operand, *, exact: bool = False) -> Tensor:
        a, b = self.broadcast(*((left, right) if self.varies(left) else (right, left)))
        parent, nonnegative = self.node(a), self.nonnegative(a) and self.nonnegative(b)
        if not self.varies(b):
            return self.emit(
                a.shape,
                [parent],
                lambda factor: Linear(((parent, Scale(_flat(factor))),)),
                b,
                exact=exact,
                nonnegative=nonnegative,
            )
        if self.node(b) == parent:
            return self.curve(curves.power(2), a, nonnegative=True)
        layer = Product(parent, self.node(b))
        return self.emit(a.shape, layer.parents, lambda: layer, nonnegative=nonnegative)

    def copy(self, x: Tensor) -> Tensor:
        """The same values, rounded to the current precision."""
        layer = Linear(((self.node(x), Scale(1.0)),))
        return self.emit(x.shape, layer.parents, lambda: layer, nonnegative=self.nonnegative(x))

    def curve(self, curve: curves.Curve, x: Tensor, *, nonnegative: bool = False) -> Tensor:
        layer = Activation(curve, self.node(x))
        exact = curve in (curves.RELU, curves.ABS, curves.STEP)
        nonnegative = nonnegative or exact
        return self.emit(
            x.shape, layer.parents, lambda: layer, exact=exact, nonnegative=nonnegative
        )

    def merge(
        self,
        function: Callable[[Tensor, Tensor], Tensor],
        curve: curves.Curve,
        left: Operand,
        right: Operand,
    ) -> Tensor:
        a, b = self.broadcast(*((left, right) if self.varies(left) else (right, left)))
        nonnegative = self.nonnegative(a) or self.nonnegative(b)
        if self.varies(b):
            gap = self.add(a, b, -1.0)
            # The function never computes this difference, so it does not round it either.
            self.nodes[-1] = self.nodes[-1]._replace(precision=None)
            layer = Merge(function, curve, self.node(a), self.node(b), self.node(gap))
            exact = curve is curves.RELU
            return self.emit(
                a.shape, layer.parents, lambda: layer, exact=exact, nonnegative=nonnegative
            )
        return self.add(self.curve(curve, self.add(a, b, -1.0), nonnegative=True), b)

    def dense(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        """`x @ weight.T + bias`."""
        parent, shape = self.node(x), (*x.shape[:-1], len(weight))
        return self.emit(
            shape,
            [parent],
            lambda w, b: Linear(((parent, Dense(w)),), None if b is None else _flat(b)),
            weight,
            bias if bias is None or bias.numel() == math.prod(shape) else bias.expand(shape),
            nonnegative=bias is None and self.nonnegative(x) and self.nonnegative(weight),
        )

    def convolve(
        self, x: Tensor, weight: Tensor, bias: Tensor | None, shape: Sequence[int], *options: Any
    ) -> Tensor:
        """`options` are the stride, padding, dilation and groups."""
        if self.slot(weight).per_row:
            raise Unsupported("its kernel depends on the data")
        parent, axes = self.node(x), weight.ndim - 1
        images = tuple(x.shape[-axes:]), tuple(shape[-axes:])

        def build(w: Tensor, b: Tensor | None) -> Layer:
            term = parent, Convolution(w, *images, *options)
            return Linear((term,), None if b is None else _flat(b))

        spread = None if bias is None else bias.view(-1, *[1] * (axes - 1)).expand(tuple(shape))
        return self.emit(shape, [parent], build, weight, spread)
