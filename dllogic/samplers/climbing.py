"""Gradient ascent on an objective, with a fixed step or with Auto-PGD's."""

import time
from collections.abc import Callable
from math import ceil, inf

import torch
from torch import Tensor

from dllogic.samplers.search import Objective, Search

# The temperature of the smoothing, as a share of the typical size of the parts at the start.
_SOFTNESS = 0.15


def weighted_gradient(
    objective: Objective, points: Tensor, weigh: Callable[[Tensor], Tensor | None]
) -> tuple[Tensor, Tensor]:
    """The parts, and the gradient of their sum under the weights that `weigh` gives them."""
    if not torch.is_grad_enabled():
        with torch.enable_grad():
            return weighted_gradient(objective, points, weigh)
    points = points.detach().requires_grad_()
    climbed = objective.parts(points)
    parts, gradient = climbed.detach(), None
    weights = weigh(parts)
    if climbed.requires_grad:
        # Passing the weights as `grad_outputs` would import sympy, which takes half a second.
        total = climbed.sum() if weights is None else (climbed * weights).sum()
        (gradient,) = torch.autograd.grad(total, points, allow_unused=True)
    return parts, torch.zeros_like(points) if gradient is None else gradient.contiguous()


class Slope:
    """Scores with the gradient of their smoothing.

    The smoothing weighs the parts by a softmax whose temperature scales with them, so that a
    search does the same on a network whose outputs are a thousand times larger.
    """

    def __init__(
        self,
        objective: Objective,
        targets: Tensor | None = None,
        softness: float | Tensor = _SOFTNESS,
    ) -> None:
        self.objective, self.targets, self.softness = objective, targets, softness
        self.sharpness: Tensor | None = None
        self._extremum = torch.amax if objective.any_part else torch.amin

    def __call__(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The exact scores and the values being climbed, both [rows, 1], and the gradient."""
        parts, gradient = weighted_gradient(self.objective, points, self._weights)
        heights = self._scores if self.targets is None else parts.gather(1, self.targets[:, None])
        return self._scores, heights, gradient

    def _weights(self, parts: Tensor) -> Tensor | None:
        """Only their ratios matter. The floor keeps gradients clear of slow subnormal numbers."""
        self._scores = parts if parts.shape[1] == 1 else self._extremum(parts, 1, keepdim=True)
        if self.targets is not None:
            return torch.zeros_like(parts).scatter_(1, self.targets[:, None], 1)
        if parts.shape[1] == 1:
            return None
        if self.sharpness is None:
            size = parts.nan_to_num(0, 0, 0).abs_().mean(1, keepdim=True).clamp_min_(1e-20)
            self.sharpness = (1 if self.objective.any_part else -1) / self.softness / size
        return (parts - self._scores).mul_(self.sharpness).clamp_min_(-30).exp_()


class Record:
    """The highest-scoring point of each row so far, and its score as [rows, 1]."""

    def __init__(self, points: Tensor, scores: Tensor) -> None:
        self.points, self._better = points.clone(), points.new_empty(points.shape[0], 1)
        self.scores = scores.nan_to_num(-torch.inf, torch.inf, -torch.inf)

    def update(self, points: Tensor, scores: Tensor) -> None:
        # At the weights 0 and 1 `lerp` is exact, and several times faster than `where`.
        self.points.lerp_(points, torch.gt(scores, self.scores, out=self._better))
        self.scores = torch.fmax(scores, self.scores)


def climb(
    search: Search, points: Tensor, steps: int, step: float, ranked: bool
) -> tuple[Record | None, Tensor]:
    """Projected gradient ascent: the best point, if points are `ranked`, and the last."""
    slope, record = Slope(search.objective), None
    for remaining in range(steps, -1 if ranked else 0, -1):
        if remaining:
            scores, _, gradient = slope(points)
        else:
            scores = search.objective(points)[:, None]
        if record is not None:
            record.update(points, scores)
        elif ranked:
            record = Record(points, scores)
        if remaining:
            points = search.region.ascend(points, gradient, step)
    return record, points


def auto_climb(
    search: Search,
    points: Tensor,
    steps: int,
    slope: Slope,
    step: float | Tensor = 2.0,
    deadline: float = inf,
) -> tuple[Record, Record]:
    """Auto-PGD (Croce and Hein, 2020): momentum, and a step that halves when progress stalls.

    Returns the best points by exact score, and by the value that was climbed.
    """
    region, checkpoints = search.region, _checkpoints(steps)
    scores, heights, gradient = slope(points)
    record, summit = Record(points, scores), Record(points, heights)
    summit_gradient, previous = Record(gradient.nan_to_num(0, 0, 0), heights), points
    stride = step * torch.ones_like(points[:, :1])
    rises, since = torch.zeros_like(scores), 0
    halved, summit_then = torch.ones_like(scores, dtype=torch.bool), summit.scores
    for number in range(1, steps + 1):
        if time.monotonic() > deadline:
            break
        ahead = region.ascend(points, gradient, stride)
        if number > 1:
            ahead = region.project(ahead.lerp_(torch.lerp(previous, points, 2.0), 0.25))
        previous, points, before = points, ahead, heights
        scores, heights, gradient = slope(points)
        record.update(points, scores)
        summit_gradient.update(gradient.nan_to_num_(0, 0, 0), heights)
        summit.update(points, heights)
        rises += heights > before
        if number in checkpoints:
            no_higher = ~halved & (summit.scores <= summit_then)
            stalled = no_higher | (rises <= 0.75 * (number - since))
            stride = torch.where(stalled, stride / 2, stride)
            points = torch.where(stalled, summit.points, points)
            gradient = torch.where(stalled, summit_gradient.points, gradient)
            rises, since = torch.zeros_like(rises), number
            halved, summit_then = stalled, summit.scores
    return record, summit


def _checkpoints(steps: int) -> set[int]:
    shares, gap = [0.22], 0.22
    while shares[-1] < 1:
        gap = max(gap - 0.03, 0.06)
        shares.append(shares[-1] + gap)
    return {ceil(share * steps) for share in shares}
