"""How far rounding may move a layer's result. docs/bounds.md states the model."""

import math

import torch
from torch import Tensor

from dllogic.bounds.curves import Box
from dllogic.bounds.graph import Program
from dllogic.bounds.kernels import product_error
from dllogic.bounds.layers import Boxes, Merge, total
from dllogic.bounds.maps import Scale

# Bounds are computed in float64. This much on every layer covers their own rounding.
LEAST_UNIT = 2.0**-40

# Library functions such as exp are good to a few units in the last place.
_FUNCTION_ROUNDINGS = 8


def _error(magnitude: Tensor, precision: torch.dtype | None, roundings: float) -> Tensor:
    if precision is None:
        return magnitude * LEAST_UNIT
    limits = torch.finfo(precision)
    error = magnitude * max(roundings * limits.eps / 2, LEAST_UNIT) + limits.tiny
    return error.masked_fill_(magnitude >= limits.max, torch.inf)


def linear_allowance(program: Program, name: int, boxes: Boxes) -> Tensor:
    """Follows the layer as it was written, since multiplying it out hides cancellation."""
    run = program.origins[name]
    outside = {parent for layer in run.values() for parent in layer.parents} - set(run)
    # Magnitudes and errors travel together, as two vectors of one row.
    carried = {
        parent: torch.nn.functional.pad(boxes[parent].magnitude, (0, 0, 0, 1)) for parent in outside
    }
    for other, layer in run.items():
        magnitude, inherited = layer.reach(carried).split(1, 1)
        if layer.bias is not None:
            magnitude = magnitude + layer.bias.abs()
        roundings = max(2, math.sqrt(sum(map_.fan_in for _, map_ in layer.terms)))
        precision = program.graph.nodes[other].precision
        error = inherited + _error(magnitude, precision, roundings)
        if share := product_error(layer, precision, magnitude.device):
            error = error + share * magnitude
        carried[other] = torch.cat([magnitude.expand_as(error), error], 1)
    return carried[name][:, 1:]


def nonlinear_allowance(program: Program, name: int, box: Box) -> Tensor | None:
    precision = program.graph.nodes[name].precision
    if precision is None:
        return None
    # Log-add-exp ends in a sum with a term below 1, which may cancel.
    magnitude = box.magnitude + isinstance(program.layers[name], Merge)
    return _error(magnitude, precision, _FUNCTION_ROUNDINGS)


def exact_upper(program: Program, boxes: Boxes) -> Tensor:
    """The outputs' upper bounds [S, K] with no allowance, or NaN where one would be needed.

    Rounding preserves order. So where the last layers only copy, negate and add in float64, doing
    the same to the ends of the boxes is exact. That proves ties, such as `relu x >= 0`.
    """
    known = dict(boxes)
    for name, layer in program.origins.get(program.output, {}).items():
        precision = program.graph.nodes[name].precision
        adds = all(isinstance(m, Scale) and isinstance(m.factor, float) for _, m in layer.terms)
        parts = [[map_.apply(end) for end in known[parent]] for parent, map_ in layer.terms]
        lower = total([*(torch.minimum(*ends) for ends in parts), layer.bias])
        upper = total([*(torch.maximum(*ends) for ends in parts), layer.bias])
        exact = precision is None or (adds and precision == upper.dtype)
        known[name] = Box(lower, upper) if exact else Box(lower * torch.nan, upper * torch.nan)
    return known[program.output].upper[:, 0]
