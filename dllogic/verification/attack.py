"""The search for witnesses: cheap rounds on every row, then dear ones where one seems near."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from dllogic.samplers.climbing import Slope, auto_climb, weighted_gradient
from dllogic.samplers.search import Search, highest, points_per_call
from dllogic.verification.blocks import block_search


class Round(NamedTuple):
    steps: int
    copies: int = 1
    #: Aim at single parts of the formula: at most this many per row, the most promising first.
    targets: int = 0
    #: Only aims that have less than this share of their way from the centre still to go.
    within: float = 1.0
    #: First look for starts without gradients, with this many tries.
    blind: int = 0


QUICK = (Round(8),)
THOROUGH = (
    Round(25),
    Round(12, targets=9, within=0.8),
    Round(15, blind=150),
    Round(40, 2, targets=3, within=0.5),
    Round(30, targets=1, within=0.45, blind=1000),
    Round(60, 4, targets=3, within=0.3),
    Round(30, 2, targets=1, within=0.25, blind=2000),
    Round(100, 12, targets=2, within=0.15),
)
# A network costs about as much on a few points as on one. So when there are few rows, and
# those are small, each gets more starts, and each start is the best of many draws.
_CHEAP_ELEMENTS, _MOST_STARTS, _DRAWS, _FEW_INPUTS = 2**13, 256, 32, 32
_SCATTER_STEPS, _POLISHING_STEP = 2, 0.4
# Where every row seems near, a round keeps to this much work, and spends it on the nearest aims.
_MOST_STEPS_PER_ROW, _AFFORDABLE_AIMS, _TRIES_PER_STEP = 200, 32, 3
_BATCHES_PER_BUDGET = 8  # small batches stay in the cache, and let settled rows drop out sooner


class Attack:
    """`confirm(rows, points)` replays candidates, and says which of the rows are now settled."""

    def __init__(
        self, search: Search, confirm: Callable[[Tensor, Tensor], Tensor], generator: Generator
    ) -> None:
        self.search, self.confirm, self.generator = search, confirm, generator
        self.size = search.region.lower.shape[1]
        self.few_inputs = self.size <= _FEW_INPUTS
        self.rows = torch.arange(len(search.region), device=search.region.lower.device)
        self.open = torch.ones_like(self.rows, dtype=torch.bool)
        self.origin = torch.cat([_targets(chunk, chunk.region.centre) for chunk in search.chunks()])
        self.heights = self.origin.clone()  # the highest that each target has been
        self._submit(self.rows, search.region.centre, self.origin.amax(1))

    def run(self, rounds: Sequence[Round], deadline: float) -> Iterator[None]:
        """Pauses after each batch, when the caller may close more rows."""
        for plan in rounds:
            if plan.blind and self.few_inputs:
                continue
            rows, targets = self._aims(plan)
            spare = min(_MOST_STARTS, _CHEAP_ELEMENTS // max(1, len(rows) * self.size))
            copies = max(plan.copies, spare)
            length = max(1, points_per_call(self.size) // _BATCHES_PER_BUDGET // copies)
            for batch in torch.arange(len(rows), device=rows.device).split(length):
                if time.monotonic() > deadline:
                    return
                if len(batch := batch[self.open[rows[batch]]]):
                    aims = None if targets is None else targets[batch].repeat_interleave(copies)
                    self._climb(rows[batch], copies, aims, plan, deadline)
                    yield

    def _aims(self, plan: Round) -> tuple[Tensor, Tensor | None]:
        """The rows to work on, each as often as it has targets, and those."""
        rows, choices = self.rows[self.open], self.heights.shape[1]
        if not plan.targets:
            return rows, None
        heights, targets = self.heights[rows].topk(min(plan.targets, choices), 1)
        shares = (heights / self.origin[rows].gather(1, targets)).nan_to_num(0)
        # The centre of a few wide inputs says little about the rest of them.
        near = heights.isfinite() & ((shares < plan.within) | self.few_inputs)
        cost = plan.copies * (plan.steps + plan.blind // _TRIES_PER_STEP)
        most = max(_AFFORDABLE_AIMS, _MOST_STEPS_PER_ROW * len(rows) // cost)
        if near.sum() > most:
            ranks = shares.masked_fill(~near, torch.inf).flatten().argsort().argsort()
            near &= ranks.view_as(near) < most
        aimed = choices > 1 and not plan.blind
        return rows[:, None].expand_as(near)[near], targets[near] if aimed else None

    def _climb(
        self, rows: Tensor, copies: int, targets: Tensor | None, plan: Round, deadline: float
    ) -> None:
        owners = rows.repeat_interleave(copies)
        search = self.search.take(owners)
        if self.few_inputs:
            starts, finest = self._best_draws(search, targets), 0.005
        elif plan.blind:
            starts, finest = block_search(search, plan.blind, self.generator, deadline), 0.1
        elif copies > 1:
            starts, finest = self._scattered(search), 0.1
        else:
            starts, finest = search.region.start(self.generator), 1
        # Copies differ in how soft their smoothing is, and in how far they first jump.
        soft, far = self._uniform(2, len(starts), 1)
        slope = Slope(search.objective, targets, 0.2 * 0.02**soft if copies > 1 else 0.15)
        first_step = _POLISHING_STEP if plan.blind else 2 * finest**far
        record, summit = auto_climb(search, starts, plan.steps, slope, first_step, deadline)
        reached = _targets(search, record.points)
        if targets is not None:
            reached = reached.scatter(1, targets[:, None], summit.scores)
        reached = reached.nan_to_num(-torch.inf, torch.inf, -torch.inf)
        self.heights.scatter_reduce_(0, owners[:, None].expand_as(reached), reached, "amax")
        self._submit(rows, *highest(record.points, record.scores, copies))

    def _scattered(self, search: Search) -> Tensor:
        """Starts that have gone a random way in the outputs first (Tashiro et al., 2020).

        In many dimensions all random points look alike to a network, and climb the same hill.
        """
        points, directions = search.region.start(self.generator), list[Tensor]()

        def weigh(parts: Tensor) -> Tensor:
            directions.append(torch.empty_like(parts).normal_(generator=self.generator))
            return directions[0]

        for _ in range(_SCATTER_STEPS):
            _, gradient = weighted_gradient(search.objective, points, weigh)
            points = search.region.ascend(points, gradient, 2.0)
        return points

    def _best_draws(self, search: Search, targets: Tensor | None) -> Tensor:
        many = search.repeated(_DRAWS)
        offsets = self._uniform(*many.region.lower.shape) - 0.5
        # Extremes tend to lie on faces, so stretch the draws until a share of them lands there.
        stretched = offsets / self._uniform(len(offsets), 1).clamp_min(0.3)
        points = many.region.at((stretched + 0.5).clamp(0, 1))
        if targets is None:
            return highest(points, many.objective(points), _DRAWS)[0]
        scores = many.objective.parts(points).gather(1, targets.repeat_interleave(_DRAWS)[:, None])
        return highest(points, scores, _DRAWS)[0]

    def _uniform(self, *shape: int) -> Tensor:
        return self.search.region.lower.new_empty(shape).uniform_(generator=self.generator)

    def _submit(self, rows: Tensor, points: Tensor, scores: Tensor) -> None:
        # At a score of exactly 0 it is the exact reading that decides.
        hopeful = scores >= 0
        if hopeful.any():
            self.open[rows[hopeful][self.confirm(rows[hopeful], points[hopeful])]] = False


def _targets(search: Search, points: Tensor) -> Tensor:
    """The scores of what can be aimed at: each part if any will do, and otherwise the whole."""
    parts = search.objective.parts(points)
    return parts if search.objective.any_part else parts.amin(1, keepdim=True)
