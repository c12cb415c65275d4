"""From constraints to a region: tighten the box, find the empty rows, and find a point inside."""

import torch
from torch import Tensor

from dllogic.geometry.pieces import Affine, Piece
from dllogic.geometry.programs import deepest_point, implied_box
from dllogic.geometry.projection import Projector
from dllogic.geometry.regions import CutRegion

#: Bounds that cross by no more than this share of their size, or of 1, differ only by rounding.
CLASH_TOLERANCE = 4 * torch.finfo(torch.float32).eps
_PROPAGATION_ROUNDS = 3
# Ever thinner margins, as shares of a constraint's range, that an anchor is asked to keep.
_MARGINS = (0.25, 0.03, 0.002)
_SWEEPS_PER_MARGIN = 24


def clashes(lower: Tensor, upper: Tensor) -> Tensor:
    """Which coordinates have no value, rounding aside."""
    size = torch.minimum(lower.abs(), upper.abs()).clamp(1, torch.finfo(lower.dtype).max)
    return ~(lower - upper <= CLASH_TOLERANCE * size)


def tightened(piece: Piece) -> Piece:
    """The same set, in the smaller box that its linear constraints imply."""
    linear = [] if piece.cuts is None else [piece.cuts]
    if (equal := piece.equalities) is not None:
        linear += [equal, Affine(equal.index, -equal.weight, -equal.offset)]
    lower, upper, open_sides, rounds = piece.lower, piece.upper, -1, 0
    while linear:
        for rows in linear:
            lower, upper = _propagate(rows, lower, upper)
        before, open_sides = open_sides, int(lower.isinf().sum() + upper.isinf().sum())
        rounds += 1
        if rounds >= _PROPAGATION_ROUNDS and open_sides in (0, before):
            break
    piece = piece._replace(lower=lower, upper=upper)
    if open_sides > 0:
        unbounded = (upper - lower).isposinf().any(1) & ~clashes(lower, upper).any(1)
        for row in unbounded.nonzero()[:, 0].tolist():
            lower[row], upper[row] = implied_box(piece.take(slice(row, row + 1)))
            if (upper[row] - lower[row]).isposinf().any():
                break
    return piece


def _propagate(cuts: Affine, lower: Tensor, upper: Tensor) -> tuple[Tensor, Tensor]:
    """Bound each term of a cut by what is left when the others are at their least."""
    index = cuts.index.flatten(1).expand(len(lower), -1)
    weight = cuts.weight
    low, high = (
        side.gather(1, index).unflatten(1, cuts.index.shape[1:]) for side in (lower, upper)
    )
    least = torch.where(weight == 0, 0, weight * torch.where(weight > 0, low, high))
    infinite = ~least.isfinite()
    least = least.masked_fill(infinite, 0)
    known = infinite.sum(-1, keepdim=True) == infinite
    room = least - least.sum(-1, keepdim=True) - cuts.offset[..., None]
    size = least.abs().sum(-1, keepdim=True) + cuts.offset.abs()[..., None]
    limit = (room + 2 * torch.finfo(room.dtype).eps * size) / weight  # rounded outwards
    highs = torch.where(known & (weight > 0), limit, torch.inf).flatten(1)
    lows = torch.where(known & (weight < 0), limit, -torch.inf).flatten(1)
    # A row that is already empty keeps the bounds that show why.
    keep = clashes(lower, upper).any(1, keepdim=True)
    return (
        torch.where(keep, lower, lower.scatter_reduce(1, index, lows, "amax")),
        torch.where(keep, upper, upper.scatter_reduce(1, index, highs, "amin")),
    )


def anchored(piece: Piece, skipped: Tensor) -> tuple[CutRegion, Tensor]:
    """The region of a piece with a finite box, and which of the rows not skipped are empty."""
    projector = Projector.of(piece)
    half = (piece.upper - piece.lower) / 2
    anchor = piece.lower + half
    found = skipped
    for margin in _MARGINS:
        target, enough = _shrunk(piece, half, margin), _shrunk(piece, half, margin / 16)
        if margin == _MARGINS[0]:  # the best anchor of a ball is its own centre
            target = target._replace(
                balls=tuple(b._replace(radius=_centre(b.radius)) for b in piece.balls)
            )
        points, margins = anchor, piece.cuts and margin * piece.cuts.spread(half)
        for _ in range(_SWEEPS_PER_MARGIN):
            points = projector.sweep(
                target.balls, points.clamp(target.lower, target.upper), margins
            )
            if piece.equalities is None:
                points = points.clamp(target.lower, target.upper)
            boxed = points.clamp(enough.lower, enough.upper)
            good = enough.satisfies(boxed) & ~found
            anchor, found = torch.where(good[:, None], boxed, anchor), found | good
            if found.all():
                return CutRegion(piece, anchor, projector), ~found
    empty = torch.zeros_like(found)
    for row in (~found).nonzero()[:, 0].tolist():
        alone = piece.take(slice(row, row + 1))
        point = deepest_point(alone)
        if point is None or _out_of_reach(alone):
            empty[row] = True
        else:
            anchor[row] = boxed[row] if piece.balls else point
    return CutRegion(piece, anchor, projector), empty


def _centre(radius: Tensor) -> Tensor:
    return radius.masked_fill(radius.isfinite(), 0)


def _shrunk(piece: Piece, half: Tensor, margin: float) -> Piece:
    cuts = piece.cuts
    inset = margin * half * (piece.equalities is not None)
    return Piece(
        piece.lower + inset,
        piece.upper - inset,
        cuts and cuts._replace(offset=cuts.offset + margin * cuts.spread(half)),
        piece.equalities,
        tuple(ball._replace(radius=ball.radius * (1 - margin)) for ball in piece.balls),
    )


def _out_of_reach(row: Piece) -> bool:
    """Whether some ball misses the box altogether."""
    centre, half = (row.lower + row.upper) / 2, (row.upper - row.lower) / 2
    return any(
        (entries(centre).abs() - entries.spread(half)).relu().norm(order)
        > radius + CLASH_TOLERANCE * radius.clamp_min(1)
        for order, entries, radius in row.balls
    )
