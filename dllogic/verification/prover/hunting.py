"""Looks for counterexamples near the points at which bounds are attained."""

from __future__ import annotations

import torch
from torch import Tensor

from dllogic.bounds.curves import Box
from dllogic.bounds.graph import Program


def margins(program: Program, columns: Tensor, points: Tensor) -> Tensor:
    """By how much points [S, Q, D] break the clauses `columns` [S, W]: the least column's value."""
    values = program.values(points)[program.output]
    least = values.gather(2, columns[:, None].expand(-1, values.shape[1], -1)).amin(-1)
    return least.nan_to_num(-torch.inf)


def climb(program: Program, columns: Tensor, box: Box, starts: Tensor, steps: int) -> Tensor:
    """The best points [S, 1, D] on walks up the margin's signed gradient, in shrinking steps."""
    points = best = starts
    highest = starts.new_full(starts.shape[:2], -torch.inf)
    for step in range(steps):
        with torch.enable_grad():
            points = points.detach().requires_grad_()
            margin = margins(program, columns, points)
            (gradient,) = torch.autograd.grad(margin.sum(), points)
        best, highest = points.where((margin > highest)[..., None], best), highest.fmax(margin)
        stride = box.width * 0.25 * 0.02 ** (step / steps)
        points = (points + stride * gradient.sign()).clamp(*box)
    return best
