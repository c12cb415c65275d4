"""Branch and bound, in batches that span rows, clauses and subproblems."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from dllogic.bounds.duals import Dual
from dllogic.bounds.graph import INPUT, Program
from dllogic.bounds.relaxation import Relaxation, crown
from dllogic.bounds.tape import map_tensors
from dllogic.geometry.pieces import Piece
from dllogic.verification.prover import branching, hunting, leaves, strategies
from dllogic.verification.prover.frontier import Frontier, Subproblems
from dllogic.verification.prover.ledger import Ledger
from dllogic.verification.prover.query import Outcome

_BATCH_ELEMENTS = 2**19  # small enough for the processor's cache
_LARGEST_BATCH = 512
_ROOT_STEPS = 30  # of descent on the dual
_CLIMB_EVERY, _CLIMBERS, _CLIMB_STEPS = 8, 16, 12
_MOST_REFUSALS = 10  # levels of splits

_HUNTING = "guided search"
_TOO_CLOSE = "the worst case is within rounding of the boundary, or its witness does not replay"


class Problem(NamedTuple):
    """Some rows of a query. Within it, they are numbered from 0."""

    rows: Tensor  # their numbers in the query
    program: Program
    piece: Piece
    columns: Tensor  # [C, W]


class Search:
    """The open clauses of some rows, from their root relaxation to their verdicts."""

    def __init__(self, problem: Problem, root: Relaxation, ledger: Ledger) -> None:
        self.problem, self.ledger = problem, ledger
        self.strategy = strategy = strategies.choose(root)
        self.kinks = strategy.kinks(root)
        self.batches = 0
        self.generator = torch.Generator().manual_seed(0)
        pending = ledger.open_clauses[problem.rows] & ledger.pending[problem.rows, None]
        row, clause = pending.nonzero().unbind(1)
        kept = branching.operands(root.program) | self.kinks
        boxes = {name: root.boxes[name] for name in kept}
        enforced = () if strategy.tightens else self.kinks
        sides = {name: torch.zeros_like(boxes[name].lower, dtype=torch.int8) for name in enforced}
        seed = self._seed(clause[:1])
        choices = Dual(root, problem.program.output, seed, sides, mixed=True).start()
        self.size = max(
            2, min(_LARGEST_BATCH, _BATCH_ELEMENTS // (root.program.width + seed.numel()))
        )
        state = map_tensors(lambda tensor: tensor[row], (boxes, sides, choices))
        promise = problem.piece.lower.new_full(row.shape, torch.inf)
        self.frontier = Frontier(Subproblems(row, clause, torch.zeros_like(row), promise, *state))
        self.branched = torch.zeros_like(problem.rows, dtype=torch.bool)

    def run(self, seconds: float) -> Iterator[Outcome]:
        """Goes on until each row is decided or has had this much more time."""
        ledger, rows = self.ledger, self.problem.rows
        limits = ledger.spent[rows] + seconds
        while len(ledger.in_time(rows)):
            active = ledger.pending[rows] & (ledger.spent[rows] < limits)
            if not active.any():
                break
            self.frontier.keep(active)
            items = self.frontier.pop(self.size, ledger.spent[rows], explore=self.batches % 2 == 1)
            self.branched[items.row[items.depth > 0]] = True
            with ledger.charging(rows[items.row]):
                self._step(items)
                remaining = self.frontier.clauses(ledger.open_clauses[rows])
            self.batches += 1
            ledger.open_clauses[rows[active]] = remaining[active]
            ledger.conclude(rows[~self.branched], "optimised slopes")
            ledger.conclude(rows, self.strategy.name)
            yield from ledger.drain()
        yield from ledger.drain()

    def _seed(self, clauses: Tensor) -> Tensor:
        program, columns = self.problem.program, self.problem.columns[clauses]
        seed = self.problem.piece.lower.new_zeros(*columns.shape, program.size(program.output))
        return seed.scatter_(2, columns[..., None], 1.0)

    def _step(self, items: Subproblems) -> None:
        """Bounds a batch, hunts in what stays open, and puts its halves back."""
        program, piece = self.problem.program.take(items.row), self.problem.piece.take(items.row)
        solver = self.ledger.timed(crown) if self.strategy.tightens else None
        relaxation = Relaxation(program, piece, solver, items.boxes, rounded=True)
        dual = Dual(relaxation, program.output, self._seed(items.clause), items.sides, mixed=True)
        steps = self.strategy.descent_steps if items.depth.all() else _ROOT_STEPS
        choices, points = dual.improve(items.choices, steps, self.ledger.expired, enough=0)
        certified, form = dual.certify(choices)
        narrowed, bounds, scores = self.strategy.analyse(dual, form, items.depth)
        columns = self.problem.columns[items.clause]
        intervals = relaxation.boxes[program.output].upper[:, 0].gather(1, columns)
        candidates = torch.cat([certified, intervals, *bounds], 1)
        bound = candidates.where(candidates.isfinite(), torch.inf).amin(1)
        boxes = relaxation.boxes | narrowed
        items = items._replace(boxes={name: boxes[name] for name in items.boxes}, choices=choices)
        live = (bound >= 0) & ~_anywhere((box.width < 0 for box in items.boxes.values()), bound)
        if not live.any():
            return

        assert form.allowance is not None
        allowance = form.allowance[:, 0].nan_to_num(0, 0)
        hunt = hunting.Hunt(program, columns, boxes[INPUT])
        points, margins = self._hunt(hunt, points, live)
        suspects = live & (margins >= -allowance)
        self.ledger.accuse(self.problem.rows[items.row[suspects]], points[suspects, 0], _HUNTING)
        promise, inside = margins, live
        for constraint in relaxation.constraints:
            excess = constraint.excess(points)[:, 0]
            promise = promise.minimum(-excess).where(excess > 0, promise)
            inside = inside & (excess <= 0)

        # No split helps where a point all but attains the bound, or violations keep being refused.
        refused = (promise > allowance) & (items.depth >= _MOST_REFUSALS)
        attained = (promise >= -1.25 * allowance) & (bound - promise <= 2.5 * allowance)
        exhausted = inside & (attained | refused)
        self._doubt(items.row[exhausted])
        live &= ~exhausted
        divisible = _anywhere((score > 0 for score in scores.values()), bound)
        for index in (live & ~divisible).nonzero():
            self._settle(items.take(index), dual, index)
        if (split := live & divisible).any():
            parents = items._replace(promise=promise).where(split)
            scores = {name: score[split] for name, score in scores.items()}
            self.frontier.push(branching.bisect(parents, scores, self.kinks))

    def _hunt(self, hunt: hunting.Hunt, starts: Tensor, live: Tensor) -> tuple[Tensor, Tensor]:
        """A good point of each subproblem, and its margin. Now and then the best ones climb."""
        # The first batches are small, and their boxes large, so each box gets more points.
        scattered = self.strategy.random_points * self.size // len(starts)
        points, margins = hunt.scatter(starts, scattered, self.generator)
        if self.batches % _CLIMB_EVERY == 0 and not self.ledger.expired():
            count = min(int(live.sum()), _CLIMBERS)
            best = margins.masked_fill(~live, -torch.inf).topk(count).indices
            points[best], margins[best] = hunt.take(best).climb(points[best], _CLIMB_STEPS)
        return points, margins

    def _settle(self, item: Subproblems, dual: Dual, index: Tensor) -> None:
        row = self.problem.rows[item.row]
        if not self.ledger.pending[row]:
            return
        if self.ledger.expired():
            self.frontier.push(item)
            return
        leaf = Dual(dual.relaxation.take(index), dual.name, dual.seed[index], item.sides)
        proved, point = leaves.settle(leaf, self.ledger.seconds_left)
        if proved:
            return
        self.ledger.accuse(row, point[None], "linear program")
        if self.ledger.expired():
            self.frontier.push(item)
        else:
            self._doubt(item.row)

    def _doubt(self, rows: Tensor) -> None:
        self.ledger.doubts.update(dict.fromkeys(self.problem.rows[rows].tolist(), _TOO_CLOSE))


def _anywhere(masks: Iterable[Tensor], like: Tensor) -> Tensor:
    """For each subproblem, whether any of the masks [S, 1, n] has a true element."""
    found = torch.zeros_like(like, dtype=torch.bool)
    for mask in masks:
        found |= mask.any(-1)[:, 0]
    return found
