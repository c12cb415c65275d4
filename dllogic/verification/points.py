"""Findings about a quantifier over reals, from the attack and from the prover."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain

import torch
from torch import Tensor

from dllogic.bounds import Unsupported
from dllogic.geometry.witnesses import candidates
from dllogic.lowering.covers import Patch
from dllogic.lowering.quantifiers import Quantifier
from dllogic.lowering.reals import RealQuantifier
from dllogic.lowering.scopes import Frame
from dllogic.verification.attack import QUICK, Attack, Round
from dllogic.verification.findings import NOT_FINITE, Effort, Findings
from dllogic.verification.prover import prove
from dllogic.verification.queries import QueryBuilder

#: Whether a quantifier's body is surely true, and surely false, at the points of its frame.
type Judge = Callable[[Quantifier, Frame], tuple[Tensor, Tensor]]
_MOST_PAUSES = 200  # the caller looks at every row in each


class RealFindings(Findings):
    quantifier: RealQuantifier

    def __init__(
        self, quantifier: RealQuantifier, frame: Frame, effort: Effort, judge: Judge
    ) -> None:
        super().__init__(quantifier, frame, effort)
        self.judge = judge
        patches, empty = frame[quantifier.cover]
        every = torch.arange(len(self.wanted), device=self.wanted.device)
        self.patches = [p._replace(owner=every) if p.owner is None else p for p in patches]
        self.pieces_left = torch.zeros_like(every)
        for patch in self.patches:
            self.pieces_left += torch.bincount(patch.owner, minlength=len(every))
        self.empty = self.empty if empty is None else empty
        self.barren = self.empty.clone()
        self._attacks: dict[int, tuple[Attack, Tensor]] = {}

    def _open_part(self, patch: Patch) -> tuple[Patch, Tensor]:
        assert patch.owner is not None
        rows = self.open[patch.owner].nonzero()[:, 0]
        return Patch(patch.region.take(rows), patch.owner[rows]), patch.owner[rows]

    def search(self, rounds: Sequence[Round]) -> Iterator[None]:
        for number, whole in enumerate(self.patches):
            if number not in self._attacks:
                patch, cases = self._open_part(whole)
                if not len(cases):
                    continue
                coarse = patch._replace(region=patch.region.to(self.effort.precision))
                confirm = partial(self._confirm, patch, cases)
                search = self.quantifier.search(self.frame, coarse)
                self._attacks[number] = Attack(search, confirm, self.effort.generator), cases
            attack, cases = self._attacks[number]
            deadline, now = self.effort.deadline, time.monotonic()
            # A first look must leave time for bounds, which are what proves anything.
            hurried = self.effort.proving and rounds is QUICK
            steps = attack.run(rounds, now + (deadline - now) / 3 if hurried else deadline)
            for _ in chain([None], steps):
                yield
                attack.open &= self.open[cases]
            for case in cases[attack.origin.isnan().any(1) & attack.open].tolist():
                self.notes[case] = NOT_FINITE

    def _confirm(self, patch: Patch, cases: Tensor, rows: Tensor, points: Tensor) -> Tensor:
        confirmed, replayed = self._replay(patch, cases, rows, points)
        self._witness(cases[rows][confirmed], replayed[confirmed], "search")
        return confirmed

    def _replay(
        self, patch: Patch, cases: Tensor, rows: Tensor, points: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Which points are witnesses by the exact reading, once moved inside their region."""
        confirmed, replayed = torch.zeros_like(rows, dtype=torch.bool), points.double()
        inner = self.quantifier.frame(self.frame, cases[rows])
        for moved, inside in candidates(patch.region.take(rows), points, self.effort.precision):
            true, false = self.judge(self.quantifier, inner.at(moved))
            replayed = replayed.where(confirmed[:, None], moved)
            confirmed |= inside & (false if self.quantifier.universal else true)
            if confirmed.all():
                break
        return confirmed, replayed

    def _witness(self, cases: Tensor, points: Tensor, method: str) -> None:
        values = dict(self.quantifier.unpacked(points.to(self.effort.precision)))
        for place, case in enumerate(cases.tolist()):
            self.witness(case, {name: tensor[place] for name, tensor in values.items()}, method)

    def prove(self) -> Iterator[None]:
        try:
            builder = QueryBuilder(self.quantifier)
        except Unsupported as error:
            self.give_up(str(error))
            return
        for whole in self.patches:
            patch, cases = self._open_part(whole)
            if not len(cases):
                continue
            replay, numbers = partial(self._replay, patch, cases), cases.tolist()
            query, effort = builder(self.frame, patch), self.effort
            outcomes = prove(query, replay=replay, timeout=effort.timeout, deadline=effort.deadline)
            for count, outcome in enumerate(outcomes, 1):
                case = numbers[outcome.row]
                if self.witnessed[case]:
                    continue
                if outcome.witness is not None:
                    self._witness(cases[outcome.row, None], outcome.witness[None], outcome.method)
                elif outcome.verdict == "proved":
                    self.pieces_left[case] -= 1
                    if not self.pieces_left[case]:
                        self.barren[case], self.notes[case] = True, outcome.method
                else:
                    self.notes[case] = outcome.reason or ""
                if count % (1 + len(numbers) // _MOST_PAUSES) == 0:
                    yield
            yield
