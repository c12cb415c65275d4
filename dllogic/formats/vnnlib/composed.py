"""One network that holds a whole property: its networks, its arithmetic and its region's cuts."""

from math import prod

import torch
from torch import Tensor, nn
from torch.nn import functional

from dllogic.bounds import curves, trace
from dllogic.bounds.graph import INPUT, Program
from dllogic.bounds.layers import Activation, Layer, Linear, Merge, total
from dllogic.bounds.maps import Convolution, Dense, LinearMap, Place, Scale, Select
from dllogic.geometry.pieces import take_rows
from dllogic.verification.prover import Query

# Verifiers read dense layers, so other linear maps are written as matrices, up to this size.
_LARGEST_MATRIX = 2**22
_CONVOLUTIONS = (functional.conv1d, functional.conv2d, functional.conv3d)


class Composed(nn.Module):
    """From the flat point to the margins, then to values that are at most 0 inside the piece."""

    def __init__(self, query: Query, row: int) -> None:
        super().__init__()
        piece = query.piece.take(slice(row, row + 1))
        data = [take_rows(tensor, slice(row, row + 1)) for tensor in query.data]

        def function(points: Tensor, *data: Tensor) -> Tensor:
            parts = [query.function(points, *data)]
            if piece.cuts:
                parts.append(piece.cuts(points))
            if piece.equalities:
                parts += [piece.equalities(points), -piece.equalities(points)]
            for ball in piece.balls:
                powers = ball.map(points).abs() if ball.order == 1 else ball.map(points).square()
                parts.append(powers.sum(1, keepdim=True) - ball.radius**ball.order)
            return torch.cat(parts, 1)

        graph = trace(function, piece.lower, data)
        self.program: Program = graph.bind(data, piece.lower.float().cpu(), for_reuse=True)
        self.outputs = self.program.size(self.program.output)

    def forward(self, points: Tensor) -> Tensor:
        values = {INPUT: points}
        for name, layer in self.program.layers.items():
            values[name] = _layer(layer, values, self.program.size(name))
        return values[self.program.output]


def _layer(layer: Layer, values: dict[int, Tensor], size: int) -> Tensor:
    """The layer's value, by the plainest operators that give it."""
    if isinstance(layer, Linear):
        bias = None if layer.bias is None else layer.bias.flatten().expand(size)
        return total(
            _term(map_, values[parent], size, None if number else bias)
            for number, (parent, map_) in enumerate(layer.terms)
        )
    if isinstance(layer, Activation) and layer.curve == curves.ABS:
        return values[layer.operand].relu() + (-values[layer.operand]).relu()
    if isinstance(layer, Merge) and layer.curve == curves.RELU:
        return values[layer.right] + values[layer.operand].relu()
    return layer.value(values)


def _term(map_: LinearMap, x: Tensor, size: int, bias: Tensor | None) -> Tensor:
    width = x.shape[1]
    if isinstance(map_, Dense) and map_.weight.shape[1:] == (size, width):
        return functional.linear(x, map_.weight[0], bias)
    if isinstance(map_, Scale):
        y = x * (map_.factor[0] if isinstance(map_.factor, Tensor) else map_.factor)
    elif isinstance(map_, Convolution) and prod(map_.source) == width:
        settings = map_.stride, map_.padding, map_.dilation, map_.groups
        convolve = _CONVOLUTIONS[len(map_.stride) - 1]
        y = convolve(x.reshape(-1, *map_.source), map_.weight, None, *settings).flatten(1)
    elif size * width <= _LARGEST_MATRIX:
        if size <= width:
            return functional.linear(x, map_.pull(torch.eye(size)[None])[0], bias)
        return functional.linear(x, map_.apply(torch.eye(width)[None])[0].T, bias)
    elif isinstance(map_, Select):
        y = x.index_select(1, map_.positions.flatten())
    else:
        y = map_.apply(x) if isinstance(map_, Place) else map_.apply(x[None])[0]
    return y if bias is None else y + bias
