"""The methods from cheap to dear, each on all the rows that the last one left open."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from dllogic.bounds import Graph, Unsupported, trace
from dllogic.bounds.duals import Dual
from dllogic.bounds.graph import INPUT
from dllogic.bounds.relaxation import Relaxation, Solver, crown
from dllogic.bounds.rounding import exact_upper
from dllogic.geometry.pieces import Piece, take_rows
from dllogic.verification.prover import branching, strategies
from dllogic.verification.prover.ledger import Ledger
from dllogic.verification.prover.query import Clauses, Outcome, Query, Replay, as_clauses
from dllogic.verification.prover.search import Problem, Search

_GROUP_ELEMENTS = 2**22  # rows are taken in groups of about this many values
_FIRST_SECONDS = 1.0
_TIGHTENING_STEPS, _TIGHTENING_SHARE = 20, 0.25


@torch.inference_mode(False)
@torch.no_grad()
def prove(
    query: Query, *, replay: Replay, timeout: float = math.inf, deadline: float | None = None
) -> Iterator[Outcome]:
    """One outcome for each row, as soon as it is known.

    Only `replay` can establish "violated". `timeout` is in seconds for each row, and `deadline` is
    a value of `time.monotonic()` for all of them.
    """
    clauses, piece = as_clauses(query), query.piece
    rows = torch.arange(len(piece.lower), device=piece.lower.device)
    if not len(rows):
        return
    unproved = rows.new_ones(len(rows), len(clauses.columns), dtype=torch.bool)
    ledger = Ledger(unproved, replay, timeout, deadline)
    if not len(clauses.columns):
        ledger.conclude(rows, "intervals")
        yield from ledger.drain()
        return
    try:
        graph = trace(clauses.function, (piece.lower + piece.upper) / 2, clauses.data)
    except Unsupported as error:
        ledger.give_up(rows, str(error))
    else:
        cascade = _Cascade(graph, clauses, piece, ledger)
        size = max(1, _GROUP_ELEMENTS // (graph.width * graph.nodes[graph.output].size or 1))
        for stage in (cascade.intervals, cascade.first_search, cascade.last_search):
            for group in rows[ledger.pending].split(size):
                if len(group := ledger.in_time(group)):
                    yield from stage(group)
                yield from ledger.drain()
    yield from ledger.drain()


class _Cascade:
    def __init__(self, graph: Graph, clauses: Clauses, piece: Piece, ledger: Ledger) -> None:
        self.graph, self.clauses, self.piece, self.ledger = graph, clauses, piece, ledger

    def _relax(self, rows: Tensor, solver: Solver | None) -> tuple[Problem, Relaxation]:
        piece = self.piece.take(rows)
        data = [take_rows(tensor, rows) for tensor in self.clauses.data]
        program = self.graph.bind(data, piece.lower, for_reuse=True)
        timed = solver and self.ledger.timed(solver)
        relaxation = Relaxation(program, piece, timed, rounded=True)
        return Problem(rows, program, piece, self.clauses.columns), relaxation

    def _close(self, rows: Tensor, upper: Tensor, method: str) -> None:
        holds = torch.where(self.clauses.strict, upper < 0, upper <= 0) & upper.isfinite()
        self.ledger.open_clauses[rows] &= ~holds[:, self.clauses.columns].any(-1)
        self.ledger.conclude(rows, method)

    def intervals(self, rows: Tensor) -> Iterator[Outcome]:
        with self.ledger.charging(rows):
            problem, relaxation = self._relax(rows, None)
            values = problem.program.values(relaxation.boxes[INPUT].centre).values()
            finite = torch.stack([value.isfinite().all(-1)[:, 0] for value in values]).all(0)
            self.ledger.give_up(rows[~finite], "a value is not finite (NaN or infinity)")
            exact = exact_upper(problem.program, relaxation.boxes)
            self._close(rows, relaxation.upper(None).fmin(exact), "intervals")
        yield from self.ledger.drain()

    def first_search(self, rows: Tensor) -> Iterator[Outcome]:
        """CROWN, then a short search, so that no easy row waits for a hard one."""
        with self.ledger.charging(rows):
            problem, root = self._relax(rows, crown)
            self._close(rows, root.upper(self.ledger.timed(crown)), "CROWN")
        yield from self.ledger.drain()
        others_wait = self.ledger.pending.sum() > self.ledger.pending[rows].sum()
        seconds = _FIRST_SECONDS if others_wait or _worth_tightening(root) else math.inf
        yield from self._search(problem, root, seconds)

    def last_search(self, rows: Tensor) -> Iterator[Outcome]:
        """Starts afresh from boxes that optimised slopes have tightened, and runs to the end."""
        with self.ledger.charging(rows):
            problem, root = self._relax(rows, crown)
        if _worth_tightening(root):
            with self.ledger.charging(rows, _TIGHTENING_SHARE):
                solver = self.ledger.timed(self._optimised)
                root = Relaxation(problem.program, problem.piece, solver, root.boxes, rounded=True)
        yield from self._search(problem, root, math.inf)

    def _search(self, problem: Problem, root: Relaxation, seconds: float) -> Iterator[Outcome]:
        if len(self.ledger.in_time(problem.rows)):
            yield from Search(problem, root, self.ledger).run(seconds)

    def _optimised(self, relaxation: Relaxation, name: int, seed: Tensor) -> Tensor:
        dual = Dual(relaxation, name, seed)
        choices, _ = dual.improve(dual.start(), _TIGHTENING_STEPS, self.ledger.expired)
        return dual.certify(choices)[0]


def _worth_tightening(root: Relaxation) -> bool:
    """Splitting inputs tightens boxes as it goes, but splitting neurons keeps those of the root."""
    operands = branching.operands(root.program)
    loose = root.constraints or not all(map(root.program.is_first, operands))
    return bool(operands and loose) and not strategies.choose(root).tightens
