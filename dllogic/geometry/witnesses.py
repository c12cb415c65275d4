"""Make a search's points fit to report: inside their region, in the network's own precision."""

from collections.abc import Iterator

import torch
from torch import Tensor

from dllogic.geometry.regions import Region

# Shares of the way to the region's centre, for a point that rounding leaves outside a cut.
_RETREATS = (1e-7, 1e-6, 1e-5, 1e-3, 1e-1)


def candidates(
    region: Region, points: Tensor, dtype: torch.dtype
) -> Iterator[tuple[Tensor, Tensor]]:
    """Versions of the points, safest first, each with whether it lies in the float64 region.

    They are values of `dtype`, but for a coordinate whose range holds no such value.
    """
    points = region.project(points.double().nan_to_num(0))
    lower, upper = _rounded_up(region.lower, dtype), -_rounded_up(-region.upper, dtype)
    roomless = lower > upper
    lower, upper = region.lower.where(roomless, lower), region.upper.where(roomless, upper)

    def snapped(values: Tensor) -> Tensor:
        return values.to(dtype).double().clamp(lower, upper)

    def inside(values: Tensor) -> tuple[Tensor, Tensor]:
        best = snapped(values)
        met = region.piece.satisfies(best)
        for retreat in _RETREATS:
            if met.all():
                break
            best = best.where(met[:, None], snapped(torch.lerp(values, region.centre, retreat)))
            met = region.piece.satisfies(best)
        return best, met

    if dtype == torch.float64:
        # The bounds were rounded at this very precision, so the guard may fail exactly on them.
        yield inside(torch.lerp(points, region.centre, 1e-11))
    yield inside(points)


def _rounded_up(values: Tensor, dtype: torch.dtype) -> Tensor:
    nearest = values.to(dtype)
    return nearest.where(
        nearest >= values, nearest.nextafter(nearest.new_tensor(torch.inf))
    ).double()
