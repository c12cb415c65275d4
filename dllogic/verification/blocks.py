"""A search that needs no gradient, for networks that hide theirs.

It follows the Square attack (Andriushchenko et al., 2020): move a random block of elements to one
side of their box, and keep the change if the score rises.
"""

import time
from math import isqrt

import torch
from torch import Generator, Tensor

from dllogic.samplers.climbing import Record
from dllogic.samplers.search import Search

_FIRST_SIDE = 0.7  # of a block, as a share of the grid's


def block_search(search: Search, tries: int, generator: Generator, deadline: float) -> Tensor:
    """The best point of each row after so many tries."""
    region = search.region
    (rows, size), device = region.lower.shape, region.lower.device
    height, width = _grid(search)
    planes = -(-size // (height * width))
    down, across = (torch.arange(n, device=device) for n in (height, width))

    def below(limit: int, *shape: int) -> Tensor:
        return torch.randint(limit, (rows, *shape), generator=generator, device=device)

    def scored(fractions: Tensor) -> Tensor:
        return search.objective(region.at(fractions[:, :size]))[:, None]

    stripes = (
        below(2, planes, 1, width).expand(-1, -1, height, -1).flatten(1).to(region.lower.dtype)
    )
    best = Record(stripes, scored(stripes))
    for attempt in range(tries):
        if time.monotonic() > deadline:
            break
        share = _FIRST_SIDE * (1 - attempt / tries) ** 2
        tall, wide = (min(n, max(2, round(share * n))) for n in (height, width))
        top, left = below(height - tall + 1, 1), below(width - wide + 1, 1)
        in_rows = ((down >= top) & (down < top + tall)).to(stripes.dtype)
        in_columns = ((across >= left) & (across < left + wide)).to(stripes.dtype)
        block = in_rows[:, None, :, None] * in_columns[:, None, None, :]
        sides = below(2, planes, 1, 1).to(stripes.dtype)
        changed = best.points.view(rows, planes, height, width).lerp(sides, block).flatten(1)
        best.update(changed, scored(changed))
    return region.at(best.points[:, :size])


def _grid(search: Search) -> tuple[int, int]:
    """An image's own height and width. Any other point is folded into a square."""
    shape = [size for size in next(iter(search.variables.values())) if size > 1]
    if len(shape) < 2:
        side = isqrt(search.region.lower.shape[1] - 1) + 1
        return side, side
    if len(shape) == 3 and shape[2] < shape[0]:  # channels last
        return shape[0], shape[1] * shape[2]
    return shape[-2], shape[-1]
