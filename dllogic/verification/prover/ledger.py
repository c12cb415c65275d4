"""Where each row stands: its open clauses, the time it has used, and its outcome."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from dllogic.bounds.relaxation import Relaxation, Solver
from dllogic.verification.prover.query import Outcome, Replay


class Ledger:
    """Rows share batches, so each is charged its share of a batch's time."""

    def __init__(
        self, open_clauses: Tensor, replay: Replay, timeout: float, deadline: float | None
    ) -> None:
        self.open_clauses = open_clauses  # bool [R, C]
        self.pending = open_clauses.new_ones(len(open_clauses))
        self.spent = torch.zeros_like(self.pending, dtype=torch.float64)
        self.doubts: dict[int, str] = {}  # why a row can no longer be proved
        self.timeout = timeout
        self._replay = replay
        self._deadline = self._limit = math.inf if deadline is None else deadline
        self._outcomes: list[Outcome] = []

    @contextmanager
    def charging(self, rows: Tensor, share: float = 1.0) -> Iterator[None]:
        """Charges the block to rows, which may repeat. It may use a share of their time left."""
        start = time.monotonic()
        names, counts = rows.unique(return_counts=True)
        parts = counts / len(rows)
        affordable = float(((self.timeout - self.spent[names]) / parts).min())
        self._limit = start + share * min(affordable, self._deadline - start)
        yield
        self.spent[names] += parts * (time.monotonic() - start)
        self._limit = self._deadline

    def seconds_left(self) -> float:
        return self._limit - time.monotonic()

    def expired(self) -> bool:
        return self.seconds_left() <= 0

    def timed(self, solver: Solver) -> Solver:
        """The solver, but giving no bound once time is up."""

        def solve(relaxation: Relaxation, name: int, seed: Tensor) -> Tensor:
            if self.expired():
                return seed.new_full((len(relaxation.boxes[name].lower), seed.shape[1]), math.inf)
            return solver(relaxation, name, seed)

        return solve

    def in_time(self, rows: Tensor) -> Tensor:
        """Those of the rows that are pending and may go on. The others are given up."""
        if time.monotonic() >= self._deadline:
            self.give_up(rows, "the total time budget ran out")
        self.give_up(rows[self.spent[rows] >= self.timeout], f"timed out after {self.timeout:g} s")
        return rows[self.pending[rows]]

    def give_up(self, rows: Tensor, reason: str) -> None:
        for row in self._settle(rows):
            self._outcomes.append(
                Outcome(row, "unknown", "none", None, self.doubts.get(row, reason))
            )

    def conclude(self, rows: Tensor, method: str) -> None:
        """Ends those of the rows that have no open clause left."""
        for row in self._settle(rows[~self.open_clauses[rows].any(1)]):
            doubt = self.doubts.get(row)
            self._outcomes.append(
                Outcome(row, "unknown" if doubt else "proved", method, None, doubt)
            )

    def accuse(self, rows: Tensor, points: Tensor, method: str) -> None:
        """Replays points, and ends the rows that they violate."""
        if not len(rows):
            return
        violates, checked = self._replay(rows, points)
        for row, witness in zip(rows[violates], checked[violates], strict=True):
            for name in self._settle(row[None]):
                self._outcomes.append(Outcome(name, "violated", method, witness.clone()))

    def drain(self) -> list[Outcome]:
        outcomes, self._outcomes = self._outcomes, []
        return outcomes

    def _settle(self, rows: Tensor) -> list[int]:
        settled: list[int] = rows[self.pending[rows]].unique().tolist()
        self.pending[rows] = False
        return settled
