"""Queries on the user's own network, for properties that have the field's usual form.

That form is a box around the input of one network call, and comparisons of an output with a number
or with another output. It lets every row share one ONNX file, and leaves none of our arithmetic
inside it.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from math import prod
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from dllogic.bounds import Graph, Unsupported, trace
from dllogic.bounds.layers import Linear
from dllogic.core.graph import Shape
from dllogic.formats.vnnlib.write import Output
from dllogic.geometry.pieces import take_rows
from dllogic.verification.prover import Query

_TOLERANCE = 1e-9
_MOST_OUTPUTS = 2048

#: A comparison's margin as `first - second`.
type Difference = tuple[Output | float, Output | float]


class Call(NamedTuple):
    network: nn.Module
    input_shape: Shape
    output_shape: Shape


class Cut(NamedTuple):
    """The query without its network: from (point, output) to (network input, margins)."""

    call: Call
    graph: Graph


class DirectRow(NamedTuple):
    lower: Tensor
    upper: Tensor
    margins: list[Difference]


def cut_out_network(query: Query, networks: Sequence[nn.Module]) -> Cut | None:
    point, data = query.piece.lower[:1], [tensor[:1] for tensor in query.data]
    calls: list[tuple[nn.Module, Any, Any]] = []
    with ExitStack() as hooks:
        for module in networks:
            hooks.enter_context(module.register_forward_hook(lambda *call: calls.append(call)))
        query.function(point, *data)
    if len(calls) != 1 or not query.piece.is_box:
        return None
    network, (x, *others), y = calls[0]
    if others or not isinstance(y, Tensor) or x.shape[0] != 1 or x.numel() != point.numel():
        return None
    if y.shape[:1] != (1,) or y.numel() > _MOST_OUTPUTS:
        return None

    def function(joint: Tensor, *data: Tensor) -> Tensor:
        points, outputs = joint.split([x.numel(), y.numel()], 1)
        seen = []

        def divert(_: nn.Module, inputs: tuple[Tensor, ...]) -> Any:
            seen.append(inputs[0].reshape(len(joint), -1).to(joint.dtype))
            return x

        def stand_in(*_: Any) -> Any:
            return outputs.reshape(-1, *y.shape[1:]).to(y.dtype)

        with network.register_forward_pre_hook(divert), network.register_forward_hook(stand_in):
            margins = query.function(points, *data)
        return torch.cat([*seen, margins], 1)

    joint = torch.cat([point, y.reshape(1, -1).to(point)], 1).expand(len(query.piece.lower), -1)
    try:
        graph = trace(function, joint, query.data)
    except Unsupported:
        return None
    return Cut(Call(network, tuple(x.shape[1:]), tuple(y.shape[1:])), graph)


def direct_row(cut: Cut, query: Query, row: int) -> DirectRow | None:
    """None unless the input is the point, scaled and shifted, and the margins are differences."""
    inputs, outputs = prod(cut.call.input_shape), prod(cut.call.output_shape)
    lower, upper = (side[row].double() for side in query.piece[:2])
    program = cut.graph.bind([take_rows(x, slice(row, row + 1)) for x in query.data], lower)
    if not all(isinstance(layer, Linear) for layer in program.layers.values()):
        return None
    # The function is affine, so these probes give its coefficients, and a random one confirms that
    # it has no others.
    probes = lower.new_zeros(3 + outputs, inputs + outputs)
    probes[1] = torch.rand(inputs + outputs, generator=torch.Generator().manual_seed(0)) + 1
    probes[2, :inputs] = 1
    probes[3:, inputs:] = torch.eye(outputs)
    values = program.values(probes[None])[program.output][0]
    shift, offsets = values[0, :inputs], values[0, inputs:]
    slopes = values - values[0]
    scale, weights = slopes[2, :inputs], slopes[3:, inputs:].round()
    expected = torch.cat([probes[1, :inputs] * scale, probes[1, inputs:] @ weights])
    if not slopes[1].allclose(expected, _TOLERANCE, _TOLERANCE):
        return None
    margins = list(map(_difference, weights.T.tolist(), offsets.tolist(), strict=True))
    if None in margins:
        return None
    ends = lower * scale + shift, upper * scale + shift
    return DirectRow(torch.minimum(*ends), torch.maximum(*ends), list(filter(None, margins)))


def _difference(weights: list[float], offset: float) -> Difference | None:
    match sorted((weight, position) for position, weight in enumerate(weights) if weight):
        case []:
            return offset, 0.0
        case [(1, position)]:
            return Output(position), -offset
        case [(-1, position)]:
            return offset, Output(position)
        case [(-1, second), (1, first)] if offset == 0:
            return Output(first), Output(second)
    return None
