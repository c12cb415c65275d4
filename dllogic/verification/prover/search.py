"""Branch and bound, in batches that span rows, clauses and subproblems."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from dllogic.bounds.curves import Box
from dllogic.bounds.duals import Dual
from dllogic.bounds.graph import INPUT, Program
from dllogic.bounds.relaxation import Form, Relaxation, crown
from dllogic.bounds.tape import map_tensors
from dllogic.geometry.pieces import Piece
from dllogic.verification.prover import branching, hunting, leaves
from dllogic.verification.prover.frontier import Frontier, Subproblems
from dllogic.verification.prover.ledger import Ledger
from dllogic.verification.prover.query import Outcome

_BATCH_ELEMENTS = 2**19  # small enough for the processor's cache
_LARGEST_BATCH = 512
_ROOT_STEPS, _NEURON_STEPS, _INPUT_STEPS = 30, 10, 3  # of descent on the dual
_CLIMB_EVERY, _CLIMBERS, _CLIMB_STEPS = 8, 16, 12
_MOST_REFUSALS = 10  # levels of splits

_TOO_CLOSE = "the worst case is within rounding of the boundary, or its witness does not replay"


class Problem(NamedTuple):
    """Some rows of a query. Within it, they are numbered from 0."""

    rows: Tensor  # their numbers in the query
    program: Program
    piece: Piece
    columns: Tensor  # [C, W]


class Search:
    """Splits inputs if `across_inputs`, and otherwise the operands of nonlinear layers."""

    def __init__(
        self, problem: Problem, root: Relaxation, ledger: Ledger, *, across_inputs: bool
    ) -> None:
        self.problem, self.ledger, self.across_inputs = problem, ledger, across_inputs
        self.kinked = branching.operands(problem.program)
        self.method = "input splits" if across_inputs else "neuron splits"
        self.batches = 0
        pending = ledger.open_clauses[problem.rows] & ledger.pending[problem.rows, None]
        row, clause = pending.nonzero().unbind(1)
        boxes = {name: root.boxes[name] for name in self.kinked}
        sides = {name: torch.zeros_like(box.lower, dtype=torch.int8) for name, box in boxes.items()}
        if across_inputs:
            boxes[INPUT], sides = root.boxes[INPUT], {}
        seed = self._seed(clause[:1])
        choices = Dual(root, problem.program.output, seed, sides, mixed=True).start()
        state = map_tensors(lambda tensor: tensor[row], (boxes, sides, choices))
        promise = problem.piece.lower.new_full(row.shape, torch.inf)
        self.frontier = Frontier(Subproblems(row, clause, torch.zeros_like(row), promise, *state))
        self.branched = torch.zeros_like(problem.rows, dtype=torch.bool)

    def run(self, seconds: float) -> Iterator[Outcome]:
        """Goes on until each row is decided or has had this much more time."""
        ledger, rows, program = self.ledger, self.problem.rows, self.problem.program
        limits = ledger.spent[rows] + seconds
        size = max(2, min(_LARGEST_BATCH, _BATCH_ELEMENTS // program.width))
        while len(ledger.in_time(rows)):
            active = ledger.pending[rows] & (ledger.spent[rows] < limits)
            if not active.any():
                break
            self.frontier.keep(active)
            items = self.frontier.pop(size, ledger.spent[rows])
            self.branched[items.row[items.depth > 0]] = True
            with ledger.charging(rows[items.row]):
                self._step(items)
            remaining = self.frontier.clauses(ledger.open_clauses[rows])
            ledger.open_clauses[rows[active]] = remaining[active]
            ledger.conclude(rows[~self.branched], "optimised slopes")
            ledger.conclude(rows, self.method)
            yield from ledger.drain()
        yield from ledger.drain()

    def _seed(self, clauses: Tensor) -> Tensor:
        program, columns = self.problem.program, self.problem.columns[clauses]
        seed = self.problem.piece.lower.new_zeros(*columns.shape, program.size(program.output))
        return seed.scatter_(2, columns[..., None], 1.0)

    def _step(self, items: Subproblems) -> None:
        program, piece = self.problem.program.take(items.row), self.problem.piece.take(items.row)
        solver = self.ledger.timed(crown) if self.across_inputs else None
        relaxation = Relaxation(program, piece, solver, items.boxes, rounded=True)
        dual = Dual(relaxation, program.output, self._seed(items.clause), items.sides, mixed=True)
        steps = _INPUT_STEPS if self.across_inputs else _NEURON_STEPS
        steps = steps if items.depth.all() else _ROOT_STEPS
        choices, points = dual.improve(items.choices, steps, self.ledger.expired, enough=0)
        bound, form = dual.certify(choices)
        columns = self.problem.columns[items.clause]
        intervals = relaxation.boxes[program.output].upper[:, 0].gather(1, columns)
        bound = _finite(torch.cat([bound, intervals], 1)).amin(1)
        boxes = {name: relaxation.boxes[name] for name in items.boxes}
        if self.across_inputs:
            boxes[INPUT] = _clipped(dual, form)
            scores = {INPUT: branching.input_scores(relaxation, form, boxes[INPUT], items.depth)}
        else:
            scores = branching.neuron_scores(relaxation, form)
        live = bound >= 0
        for box in boxes.values():
            live &= ~(box.lower > box.upper).any(-1)[:, 0]
        if not live.any():
            return
        assert form.allowance is not None
        allowance = form.allowance[:, 0].nan_to_num(0, 0)
        items = items._replace(boxes=boxes, choices=choices)
        promise, inside = self._hunt(items, relaxation, points, live, allowance)
        # No split helps where a point all but attains the bound, or violations keep being refused.
        refused = (promise > allowance) & (items.depth >= _MOST_REFUSALS)
        exhausted = live & inside & ((bound - promise <= 4 * allowance) | refused)
        self._doubt(items.row[exhausted])
        divisible = torch.zeros_like(live)
        for score in scores.values():
            divisible |= (score > 0).any(-1)[:, 0]
        for index in (live & ~exhausted & ~divisible).nonzero():
            self._settle(items.take(index), dual, index)
        if (split := live & ~exhausted & divisible).any():
            scores = {name: score[split] for name, score in scores.items()}
            parents = items._replace(promise=promise).where(split)
            self.frontier.push(
                branching.bisect(parents, scores, {} if self.across_inputs else self.kinked)
            )

    def _hunt(
        self,
        items: Subproblems,
        relaxation: Relaxation,
        points: Tensor,
        live: Tensor,
        allowance: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Tries a point of each subproblem. Returns its margin, and whether it is in the region."""
        program, columns = relaxation.program, self.problem.columns[items.clause]
        box = relaxation.boxes[INPUT]
        points = points.to(box.lower).nan_to_num().clamp(*box)
        margins = hunting.margins(program, columns, points)[:, 0]
        if self.batches % _CLIMB_EVERY == 0 and not self.ledger.expired():
            count = min(int(live.sum()), _CLIMBERS)
            best = margins.masked_fill(~live, -torch.inf).topk(count).indices
            walkers, around = (
                (program.take(best), columns[best]),
                Box(box.lower[best], box.upper[best]),
            )
            points[best] = hunting.climb(*walkers, around, points[best], _CLIMB_STEPS)
            margins[best] = hunting.margins(*walkers, points[best])[:, 0]
        self.batches += 1
        promise = margins
        inside = torch.ones_like(live)
        for constraint in relaxation.constraints:
            excess = constraint.excess(points)[:, 0]
            promise, inside = (
                promise.minimum(-excess).where(excess > 0, promise),
                inside & (excess <= 0),
            )
        suspects = live & (margins >= -allowance)
        rows = self.problem.rows[items.row[suspects]]
        self.ledger.accuse(rows, points[suspects, 0], "guided search")
        return promise, inside

    def _settle(self, item: Subproblems, dual: Dual, index: Tensor) -> None:
        row = self.problem.rows[item.row]
        if not self.ledger.pending[row]:
            return
        leaf = Dual(dual.relaxation.take(index), dual.name, dual.seed[index], item.sides)
        proved, point = leaves.settle(leaf, self.ledger.expired)
        if proved:
            return
        self.ledger.accuse(row, point[None], "linear program")
        if self.ledger.expired():
            self.frontier.push(item)
        else:
            self._doubt(item.row)

    def _doubt(self, rows: Tensor) -> None:
        self.ledger.doubts.update(dict.fromkeys(self.problem.rows[rows].tolist(), _TOO_CLOSE))


def _finite(bounds: Tensor) -> Tensor:
    return bounds.where(bounds.isfinite(), torch.inf)


def _clipped(dual: Dual, form: Form) -> Box:
    """The part of the input box in which every column of the clause may still fail."""
    relaxation = dual.relaxation
    box = relaxation.boxes[INPUT]
    forms = [form[:2], relaxation.substitute({dual.name: dual.seed})[:2]]
    forms += [constraint.forms(box.centre) for constraint in relaxation.constraints]
    for coefficients, offset in forms * 2:
        box = branching.clip(box, coefficients, offset)
    return box
