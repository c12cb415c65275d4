"""Bounds on every layer of a program: intervals forwards, then linear bounds backwards.

The backward pass is CROWN (Zhang et al. 2018) on a general graph (Xu et al. 2020).
"""

import copy
from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from dllogic.bounds import rounding
from dllogic.bounds.curves import Box
from dllogic.bounds.graph import INPUT, Program, ancestry
from dllogic.bounds.layers import Boxes, Linear, Planes, total
from dllogic.bounds.maps import dot
from dllogic.bounds.support import constraints, maximum
from dllogic.bounds.tape import map_tensors
from dllogic.geometry.pieces import Piece, take_rows

# The most coefficients that one backward pass holds, summed over the layers.
PASS_ELEMENTS = 2**22


class Form(NamedTuple):
    """A linear function of the point that lies above what was asked for."""

    coefficients: Tensor  # [S, Q, D]
    offset: Tensor  # [S, Q]
    allowance: Tensor | None  # the part of the offset that covers rounding
    weights: dict[int, Tensor]  # the coefficients that each nonlinear layer was given


# From a relaxation and coefficients [S, Q, n] on one layer, to upper bounds [S, Q].
type Solver = Callable[[Relaxation, int, Tensor], Tensor]


def crown(relaxation: Relaxation, name: int, seed: Tensor) -> Tensor:
    return relaxation.maximum(relaxation.substitute({name: seed}))


class Relaxation:
    """The boxes and planes of a program's layers over one piece for each row.

    `solver` tightens the boxes on which planes depend; without one they are plain intervals.
    `known` holds boxes that are already established. If `rounded`, all bounds allow for rounding.
    """

    def __init__(
        self,
        program: Program,
        piece: Piece,
        solver: Solver | None = None,
        known: Boxes | None = None,
        *,
        rounded: bool = False,
    ) -> None:
        self.program = program
        self.constraints = constraints(piece)
        self.boxes = {INPUT: Box(piece.lower[:, None], piece.upper[:, None])}
        if known and INPUT in known:
            self.boxes[INPUT] = self.boxes[INPUT].meet(known[INPUT])
        self.allowances: dict[int, Tensor] = {}
        self._planes: dict[int, Planes] = {}
        for name, layer in program.layers.items():
            if not isinstance(layer, Linear):
                for parent, bends in (
                    layer.bends(self.boxes).items() if solver or self.constraints else ()
                ):
                    if chosen := self._solver_for(parent, solver):
                        self._tighten(parent, bends, chosen)
            box = layer.interval(self.boxes)
            if rounded:
                box = self._widen(name, box)
            if program.graph.nodes[name].nonnegative and (rounded or isinstance(layer, Linear)):
                box = Box(box.lower.relu(), box.upper)
            self.boxes[name] = box.meet(known[name]) if known and name in known else box

    def _widen(self, name: int, box: Box) -> Box:
        allowance = (
            rounding.linear_allowance(self.program, name, self.boxes)
            if name in self.program.origins
            else rounding.nonlinear_allowance(self.program, name, box)
        )
        if allowance is None:
            return box
        self.allowances[name] = allowance
        return Box(box.lower - allowance, box.upper + allowance)

    def _solver_for(self, name: int, solver: Solver | None) -> Solver | None:
        layers = self.program.layers
        if name == INPUT:
            return None
        if self.program.is_first(name):
            # Its intervals are exact over a box, but blind to what cuts the box.
            return (solver or crown) if self.constraints else None
        if ancestry([name], layers) <= {INPUT, *self.program.origins}:
            return solver or crown
        return solver

    def _tighten(self, name: int, wanted: Tensor, solver: Solver) -> None:
        """Solves for both bounds of the wanted elements. Rows that want as many share a pass."""
        counts, order = wanted.sum(-1)[:, 0].sort(descending=True)
        if not counts[0]:
            return
        for ancestor in ancestry([name], self.program.layers) - {INPUT, *self.program.origins}:
            self.planes(ancestor)  # once for all passes
        passes, start = [], 0
        while start < len(order):
            count = max(1, int(counts[start]))
            rows = order[start : start + max(1, self._vectors // (2 * count))]
            passes.append(self.take(rows)._solve(name, wanted[rows], count, solver))
            start += len(rows)
        back = order.argsort()
        self.boxes[name] = Box(*(torch.cat(ends)[back] for ends in zip(*passes, strict=True)))

    def _solve(self, name: int, wanted: Tensor, count: int, solver: Solver) -> Box:
        box = self.boxes[name]
        chosen = wanted.to(torch.uint8).topk(count, sorted=False).indices
        found = []
        for part in chosen.split(max(1, self._vectors // 2), -1):
            seed = box.lower.new_zeros(len(part), 2, part.shape[-1], wanted.shape[-1])
            seed[:, :1].scatter_(3, part[..., None], -1.0)
            seed[:, 1:].scatter_(3, part[..., None], 1.0)
            found.append(solver(self, name, seed.flatten(1, 2)).unflatten(1, (2, -1)))
        below, above = torch.cat(found, -1).split(1, 1)
        solved = Box(box.lower.scatter(2, chosen, -below), box.upper.scatter(2, chosen, above))
        ends = zip(box.meet(solved), box, strict=True)
        return Box(*(new.where(wanted, old) for new, old in ends))

    @property
    def _vectors(self) -> int:
        """How many vectors one backward pass may carry."""
        return PASS_ELEMENTS // self.program.width

    def planes(self, name: int) -> Planes:
        if name not in self._planes:
            layer = self.program.layers[name]
            assert not isinstance(layer, Linear)
            self._planes[name] = layer.planes(self.boxes)
        return self._planes[name]

    def substitute(
        self, seeds: Mapping[int, Tensor], planes: Mapping[int, Planes] | None = None
    ) -> Form:
        """Bounds the sum of `seeds[name] . value[name]` from above, perhaps with other planes."""
        pending, weights = dict(seeds), {}
        offsets: list[Tensor] = []
        allowances: list[Tensor] = []
        for name, layer in reversed(self.program.layers.items()):
            if name not in pending:
                continue
            weight = pending.pop(name)
            if name in self.allowances:
                allowances.append(dot(weight.abs(), self.allowances[name]))
            if isinstance(layer, Linear):
                if layer.bias is not None:
                    offsets.append(dot(weight, layer.bias))
                pulled = [(parent, map_.pull(weight)) for parent, map_ in layer.terms]
            else:
                weights[name] = weight
                slopes, below, above = (
                    planes[name] if planes and name in planes else self.planes(name)
                )
                # The plane below, corrected to the one above wherever the weight is positive.
                rising = weight.relu()
                if below is not None:
                    offsets.append(dot(weight, below))
                offsets.append(dot(rising, above if below is None else above - below))
                pulled = [
                    (p, weight * low if low is up else (weight * low).addcmul_(rising, up - low))
                    for p, low, up in slopes
                ]
            for parent, part in pulled:
                pending[parent] = total([pending.get(parent), part])
        coefficients = pending[INPUT]
        allowance = total(allowances) if allowances else None
        offset = total([coefficients.new_zeros(coefficients.shape[:2]), *offsets, allowance])
        return Form(coefficients, offset, allowance, weights)

    def follow(
        self, form: Form, points: Tensor, planes: Mapping[int, Planes] | None = None
    ) -> dict[int, Tensor]:
        """The layers' values at points, with each nonlinear one on the plane that `form` used."""
        values = {INPUT: points}
        for name, layer in self.program.layers.items():
            if name in form.weights:
                slopes, below, above = (planes or {}).get(name) or self.planes(name)
                low = total([*(slope * values[parent] for parent, slope, _ in slopes), below])
                high = total([*(slope * values[parent] for parent, _, slope in slopes), above])
                values[name] = low.lerp(high, form.weights[name].sign().relu_())
            elif isinstance(layer, Linear) and values.keys() >= set(layer.parents):
                values[name] = layer.value(values)
        return values

    def transformed(self, function: Callable[[Tensor], Tensor]) -> Relaxation:
        """A copy with `function` applied to every tensor."""
        other = copy.copy(self)
        layers = map_tensors(function, self.program.layers)
        other.program = Program(self.program.graph, layers, self.program.origins)
        other.constraints, other.boxes, other.allowances, other._planes = map_tensors(
            function, (self.constraints, self.boxes, self.allowances, self._planes)
        )
        return other

    def take(self, rows: Tensor) -> Relaxation:
        return self.transformed(lambda tensor: take_rows(tensor, rows))

    def maximum(self, form: Form) -> Tensor:
        return maximum(form.coefficients, self.boxes[INPUT], self.constraints) + form.offset

    def upper(self, solver: Solver | None = crown) -> Tensor:
        """The outputs' upper bounds [S, K]: the better of the intervals and the solver's."""
        output = self.program.output
        upper = self.boxes[output].upper[:, 0]
        solver = self._solver_for(output, solver) if output != INPUT else crown
        if solver is None:
            return upper
        rows, size = upper.shape
        found = []
        step = max(1, self._vectors // rows)
        for part in torch.arange(size, device=upper.device).split(step):
            seed = upper.new_zeros(1, len(part), size).scatter_(2, part[None, :, None], 1.0)
            found.append(solver(self, output, seed))
        return upper.fmin(torch.cat(found, 1))
