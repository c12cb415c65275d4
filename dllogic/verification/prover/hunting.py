"""Looks for counterexamples near the points at which bounds are attained."""

from typing import NamedTuple

import torch
from torch import Tensor

from dllogic.bounds.curves import Box
from dllogic.bounds.graph import Program


class Hunt(NamedTuple):
    """A box and a clause for each subproblem. Searches give points [S, 1, D] and margins [S]."""

    program: Program
    columns: Tensor  # [S, W]
    box: Box

    def take(self, index: Tensor) -> Hunt:
        box = Box(self.box.lower[index], self.box.upper[index])
        return Hunt(self.program.take(index), self.columns[index], box)

    def margins(self, points: Tensor) -> Tensor:
        """By how much points [S, Q, D] break their clause: the value of its least column."""
        values = self.program.values(points)[self.program.output]
        least = values.take_along_dim(self.columns[:, None], 2).amin(-1)
        return least.nan_to_num(-torch.inf)

    def scatter(
        self, starts: Tensor, count: int, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """The best of the starts and some random points, many of them on the box's faces."""
        box, shape = self.box, (len(starts), count, starts.shape[-1])
        shares = 1.5 * torch.rand(shape, generator=generator).to(box.lower) - 0.25
        tried = torch.cat([starts.to(shares).nan_to_num(), box.lower + shares * box.width], 1)
        margins, best = self.margins(tried.clamp_(*box)).max(1)
        return tried.take_along_dim(best[:, None, None], 1), margins

    def climb(self, starts: Tensor, steps: int) -> tuple[Tensor, Tensor]:
        """The best of a walk up the margin's signed gradient, in shrinking steps."""
        points = best = starts
        highest = self.margins(starts)
        for step in range(steps):
            with torch.enable_grad():
                points = points.detach().requires_grad_()
                margins = self.margins(points)
                (gradient,) = torch.autograd.grad(margins.sum(), points)
            best = points.where((margins > highest)[..., None], best)
            highest = highest.fmax(margins)
            stride = self.box.width * 0.25 * 0.02 ** (step / steps)
            points = (points + stride * gradient.sign()).clamp(*self.box)
        return best, highest[:, 0]
