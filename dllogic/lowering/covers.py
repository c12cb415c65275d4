"""A quantifier's region for one call: convex, bounded, non-empty patches that cover it."""

from collections.abc import Iterator, Sequence
from math import inf, isfinite
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dllogic.core.graph import Node, Variable
from dllogic.core.regions import region
from dllogic.core.tables import tabulated
from dllogic.geometry.pieces import Piece
from dllogic.geometry.regions import Region
from dllogic.geometry.settling import anchored, clashes, tightened
from dllogic.lowering.pieces import PieceBuilder, Stated
from dllogic.lowering.region_errors import (
    empty_error,
    misshapen_bounds_error,
    nan_error,
    unbounded_error,
)
from dllogic.lowering.scopes import Frame, Scope


class Patch(NamedTuple):
    """Convex regions, each of which is one piece of one case."""

    region: Region
    owner: Tensor | None  # the case of each row of the region; None if they are all the cases
    piece: Tensor | int = 0  # which of its case's pieces each row is


class Cover(NamedTuple):
    patches: list[Patch]
    empty: Tensor | None  # the cases without any patch


class _Settled(NamedTuple):
    region: Region
    empty: Tensor | None
    tight: Piece  # before empty rows were given a stand-in


def samples_outer_variable(quantifier: Node) -> bool:
    guard = quantifier.args[1]
    return any(isinstance(binder, Variable) for binder in guard.free - set(quantifier.binds))


class CoverBuilder:
    def __init__(self, scope: Scope, quantifier: Node) -> None:
        self.scope, self.quantifier = scope, quantifier
        pieces = region(quantifier.args[1], quantifier.data.variables).pieces
        self.builders = [PieceBuilder(scope, quantifier, tabulated(piece)) for piece in pieces]
        self.pieces = sum(builder.count for builder in self.builders)
        self.steps = [step for builder in self.builders for step in builder.steps.values()]
        self._last: dict[PieceBuilder, tuple[list[Tensor], _Settled]] = {}

    def __call__(self, frame: Frame, cases: int, relevant: Tensor | None) -> Cover:
        """Cases that are not `relevant` are left out, whatever their region."""
        patches, first, settled = [], 0, []
        for builder in self.builders:
            rows = cases * builder.count
            wanted = None if relevant is None else relevant.repeat_interleave(builder.count)
            settled.append(self._settle(frame, builder, wanted))
            shape, empty, _ = settled[-1]
            if len(shape) == rows and empty is None and wanted is None and self.pieces == 1:
                return Cover([Patch(shape, None)], None)
            kept = torch.ones(rows, dtype=torch.bool, device=builder.device)
            for condition in (wanted, None if empty is None else ~empty):
                kept = kept if condition is None else kept & condition
            numbers = kept.nonzero()[:, 0]
            if len(numbers):
                owner, piece = numbers // builder.count, first + numbers % builder.count
                patches.append(Patch(shape.take(numbers % len(shape)), owner, piece))
            first += builder.count
        empty = torch.ones(cases, dtype=torch.bool, device=self.scope.target.device)
        for patch in patches:
            empty[patch.owner] = False
        # An inner region may well be empty at some of the points that an outer search tries.
        if not frame.context.allow_vacuous and not samples_outer_variable(self.quantifier):
            self._refuse_empty(frame, empty if relevant is None else empty & relevant, settled[0])
        return Cover(_boxes_merged(patches), empty)

    def _refuse_empty(self, frame: Frame, empty: Tensor, first_piece: _Settled) -> None:
        for case in empty.nonzero()[:1, 0].tolist():
            lower, upper, *_ = first_piece.tight
            row = case * self.builders[0].count % len(lower)
            box = lower[row], upper[row]
            raise empty_error(self.scope, self.quantifier, frame.context, case, box)

    def _settle(self, frame: Frame, builder: PieceBuilder, wanted: Tensor | None) -> _Settled:
        stated = builder(frame)
        if stated.piece.is_box:
            if stated.strict is None and stated.possible is None:
                box = Region(stated.piece)
                narrowest, widest = torch.stack(box.width.aminmax()).tolist()
                if narrowest >= 0 and isfinite(widest):
                    return _Settled(box, None, stated.piece)
            return self._work_out(frame, builder, stated, wanted)
        # A polytope takes work to settle, and is usually the same on every call.
        tensors = list(_tensors((stated, wanted)))
        before, settled = self._last.get(builder, ([], None))
        same = len(before) == len(tensors) and all(map(torch.equal, before, tensors, strict=True))
        if settled is None or not same:
            with torch.autocast(builder.device.type, enabled=False):
                settled = self._work_out(frame, builder, stated, wanted)
            self._last[builder] = [tensor.clone() for tensor in tensors], settled
        return settled

    def _work_out(
        self, frame: Frame, builder: PieceBuilder, stated: Stated, wanted: Tensor | None
    ) -> _Settled:
        tight = tightened(stated.piece)
        broken = (tight.lower.isnan() | tight.upper.isnan()).any(1)
        if (broken := broken if wanted is None else broken & wanted).any():
            raise nan_error(self.scope, self.quantifier, int(broken.nonzero()[0]) // builder.count)
        if (tight.upper - tight.lower).isposinf().any():
            tight = tightened(self._with_given_bounds(frame, builder, tight))
        lower, upper = tight.lower, tight.upper
        empty = clashes(lower, upper).any(1)
        if stated.possible is not None:
            empty |= ~stated.possible
        if stated.strict is not None:
            above, below = stated.strict
            empty |= ((above >= upper) | (lower >= below)).any(1)
        unbounded = (upper - lower).isposinf().any(1) & ~empty
        at_fault = unbounded if wanted is None else unbounded & wanted
        if at_fault.any():
            row = int(at_fault.nonzero()[0]) % len(lower)
            raise unbounded_error(self.quantifier, lower[row], upper[row])
        empty |= unbounded
        # Bounds that clash by rounding collapse to a point.
        lower, upper = lower.masked_fill(empty[:, None], 0), upper.masked_fill(empty[:, None], 0)
        upper = torch.maximum(lower, upper)
        if stated.strict is not None:
            lower = torch.maximum(lower, _nudged(above, 1)).minimum(upper)
            upper = torch.minimum(upper, _nudged(below, -1)).maximum(lower)
        piece = tight._replace(lower=lower, upper=upper)
        if piece.is_box:
            return _Settled(Region(piece), empty if empty.any() else None, tight)
        cut, unreachable = anchored(piece, skipped=empty)
        empty |= unreachable
        return _Settled(cut, empty if empty.any() else None, tight)

    def _with_given_bounds(self, frame: Frame, builder: PieceBuilder, piece: Piece) -> Piece:
        """Apply the caller's `bounds` to each variable that has an open side."""
        lower, upper = piece.lower.clone(), piece.upper.clone()
        for variable, start in builder.offsets.items():
            own = slice(start, start + builder.sizes[variable])
            given = frame.context.bounds.get(variable.name)
            if given is None or not (upper[:, own] - lower[:, own]).isposinf().any():
                continue
            try:
                low, high = (
                    torch.as_tensor(blank if side is None else side, dtype=lower.dtype)
                    .to(lower.device)
                    .expand(variable.shape)
                    .flatten()
                    for side, blank in zip(given, (-inf, inf), strict=True)
                )
            except (RuntimeError, TypeError, ValueError) as error:
                raise misshapen_bounds_error(variable) from error
            lower[:, own], upper[:, own] = lower[:, own].maximum(low), upper[:, own].minimum(high)
        return piece._replace(lower=lower, upper=upper)


def _nudged(bound: Tensor, direction: int) -> Tensor:
    gap = (bound.abs() * torch.finfo(bound.dtype).eps).clamp(1e-30, torch.finfo(bound.dtype).max)
    return bound + direction * gap


def _tensors(nested: Any) -> Iterator[Tensor]:
    if isinstance(nested, Tensor):
        yield nested
    elif isinstance(nested, tuple):
        for part in nested:
            yield from _tensors(part)


def _boxes_merged(patches: Sequence[Patch]) -> list[Patch]:
    """All the boxes of a union are searched in one batch."""
    boxes = [patch for patch in patches if patch.region.piece.is_box]
    if len(boxes) < 2:
        return list(patches)
    columns: Any = ((*box.region.piece[:2], box.owner, box.piece) for box in boxes)
    lower, upper, owner, piece = map(torch.cat, zip(*columns, strict=True))
    merged = Patch(Region(Piece(lower, upper)), owner, piece)
    return [merged, *(patch for patch in patches if not patch.region.piece.is_box)]
