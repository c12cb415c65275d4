"""What is known of each case of one quantifier, and the work that finds out more."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Generator, Tensor

from dllogic.bounds import Unsupported
from dllogic.geometry.witnesses import candidates
from dllogic.lowering.covers import Patch
from dllogic.lowering.quantifiers import Quantifier, highest_per_case
from dllogic.lowering.reals import RealQuantifier
from dllogic.lowering.scopes import Frame
from dllogic.lowering.texts import TextQuantifier
from dllogic.samplers.neighbours import attack_sampler
from dllogic.verification.attack import QUICK, Attack, Round
from dllogic.verification.prover import prove
from dllogic.verification.queries import QueryBuilder

#: Whether a quantifier's body is surely true, and surely false, at the points of its frame.
Judge = Callable[[Quantifier, Frame], tuple[Tensor, Tensor]]
_TEXT_ROWS_AT_ONCE = 256


class Effort(NamedTuple):
    proving: bool
    timeout: float  # seconds per row
    deadline: float  # of `time.monotonic`
    generator: Generator
    seed: int
    precision: torch.dtype  # of the networks, and so of searches and witnesses


class Findings:
    """A case is `witnessed` if a point refutes `forall` or establishes `exists` there, and
    `barren` if no point can. The work methods pause often, and skip cases not `wanted`."""

    def __init__(self, quantifier: Quantifier, frame: Frame, effort: Effort) -> None:
        self.quantifier, self.frame, self.effort = quantifier, frame, effort
        device = quantifier.scope.target.device
        self.witnessed = torch.zeros(quantifier.cases(frame), dtype=torch.bool, device=device)
        self.barren, self.empty = self.witnessed.clone(), self.witnessed.clone()
        self.wanted = ~self.witnessed
        self.witnesses: dict[int, dict[str, Any]] = {}
        self.notes: dict[int, str] = {}  # the method that decided a case, or why none did

    @property
    def open(self) -> Tensor:
        return self.wanted & ~self.witnessed & ~self.barren

    def search(self, rounds: Sequence[Round]) -> Iterator[None]:
        yield from ()

    def prove(self) -> Iterator[None]:
        yield from ()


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
            while True:
                yield
                attack.open &= self.open[cases]
                if next(steps, self) is self:
                    break
            for case in cases[attack.origin.isnan().any(1) & attack.open].tolist():
                self.notes[case] = "a value is not finite (NaN or infinity)"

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
        self.witnessed[cases] = True
        values = dict(self.quantifier.unpacked(points.to(self.effort.precision)))
        for place, case in enumerate(cases.tolist()):
            self.witnesses[case] = {name: tensor[place] for name, tensor in values.items()}
            self.notes[case] = method

    def prove(self) -> Iterator[None]:
        try:
            builder = QueryBuilder(self.quantifier)
        except Unsupported as error:
            self.notes |= dict.fromkeys(self.open.nonzero()[:, 0].tolist(), str(error))
            return
        for whole in self.patches:
            patch, cases = self._open_part(whole)
            if not len(cases):
                continue
            replay, numbers = partial(self._replay, patch, cases), cases.tolist()
            query, (_, timeout, deadline, *_) = builder(self.frame, patch), self.effort
            for outcome in prove(query, replay=replay, timeout=timeout, deadline=deadline):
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
                yield


class TextFindings(Findings):
    quantifier: TextQuantifier

    def __init__(
        self, quantifier: TextQuantifier, frame: Frame, effort: Effort, nested: bool
    ) -> None:
        super().__init__(quantifier, frame, effort)
        self.nested, self.asked = nested, torch.zeros_like(self.wanted)
        if (relevant := quantifier.relevant(frame)) is not None:
            self.empty, self.barren = ~relevant, ~relevant

    def search(self, rounds: Sequence[Round]) -> Iterator[None]:
        neighbourhood = self.quantifier.neighbourhood(self.frame)
        sampler = attack_sampler(neighbourhood, self.effort.proving, self.effort.seed)
        for cases in (self.open & ~self.asked).nonzero()[:, 0].split(_TEXT_ROWS_AT_ONCE):
            if time.monotonic() > self.effort.deadline or not len(cases := cases[self.open[cases]]):
                continue
            self.asked[cases] = True
            found, objective = self.quantifier.sample(self.frame, sampler, cases)
            places = [place for place, items in enumerate(found.items) for _ in items]
            items = [item for options in found.items for item in options]
            scores, settles = objective.judge(places, items)
            owner = cases[places]
            # A NaN score ranks first, so that it cannot hide behind a finite one.
            ranks = torch.where(
                settles, scores.nan_to_num(), torch.where(scores.isnan(), -1.0, -2.0)
            )
            best = {places[k]: k for k in highest_per_case(owner, ranks).tolist()}
            for place, case in enumerate(cases.tolist()):
                k = best.get(place)
                if k is not None and (self.nested or scores[k].isnan()):
                    self.notes[case] = (
                        "a quantifier inside another cannot be enumerated"
                        if self.nested
                        else "a value is not finite (NaN or infinity)"
                    )
                elif k is not None and settles[k]:
                    self.witnessed[case], self.notes[case] = True, "search"
                    self.witnesses[case] = {self.quantifier.variables[0].name: items[k]}
                elif found.complete[place]:
                    self.barren[case], self.empty[case], self.notes[case] = (
                        True,
                        k is None,
                        "enumeration",
                    )
                elif found.exhausted[place]:
                    self.notes[case] = "the query budget ran out"
                elif self.effort.proving:
                    self.notes[case] = "there are too many neighbours to enumerate"
            yield
