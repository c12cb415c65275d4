"""Findings about a quantifier over texts, from its neighbourhood's own search."""

import time
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from dllogic.core.graph import QUANTIFIERS
from dllogic.core.traverse import postorder
from dllogic.lowering.quantifiers import highest_per_case
from dllogic.lowering.scopes import Frame
from dllogic.lowering.texts import TextQuantifier
from dllogic.samplers.neighbours import NeighbourSampler, attack_sampler
from dllogic.verification.attack import Round
from dllogic.verification.findings import NOT_FINITE, Effort, Findings

_ROWS_AT_ONCE = 256


class TextFindings(Findings):
    quantifier: TextQuantifier

    def __init__(self, quantifier: TextQuantifier, frame: Frame, effort: Effort) -> None:
        super().__init__(quantifier, frame, effort)
        self.asked = torch.zeros_like(self.wanted)
        if (relevant := quantifier.relevant(frame)) is not None:
            self.empty, self.barren = ~relevant, ~relevant
        if any(node.op in QUANTIFIERS for node in postorder(quantifier.body)):
            self.asked = ~self.asked
            self.give_up("a quantifier inside one over texts cannot be decided")

    def search(self, rounds: Sequence[Round]) -> Iterator[None]:
        """A neighbourhood has one search, so each case is asked once, whatever the rounds."""
        neighbourhood = self.quantifier.neighbourhood(self.frame)
        sampler = attack_sampler(neighbourhood, self.effort.proving, self.effort.seed)
        for batch in (self.open & ~self.asked).nonzero()[:, 0].split(_ROWS_AT_ONCE):
            cases = batch[self.open[batch]]
            if len(cases) and time.monotonic() <= self.effort.deadline:
                self.asked[cases] = True
                self._ask(sampler, cases)
                yield

    def _ask(self, sampler: NeighbourSampler, cases: Tensor) -> None:
        found, objective = self.quantifier.sample(self.frame, sampler, cases)
        places = [place for place, items in enumerate(found.items) for _ in items]
        items = [item for options in found.items for item in options]
        scores, settles = objective.judge(places, items)
        # Witnesses rank first, and then NaN, which must not hide behind a finite score.
        ranks = torch.where(settles, scores.nan_to_num(), scores.isnan().to(scores.dtype) - 2)
        best = {places[k]: k for k in highest_per_case(cases[places], ranks).tolist()}
        for place, case in enumerate(cases.tolist()):
            k = best.get(place)
            if k is not None and settles[k]:
                self.witness(case, {self.quantifier.variables[0].name: items[k]}, "search")
            elif k is not None and scores[k].isnan():
                self.notes[case] = NOT_FINITE
            elif found.complete[place]:
                self.notes[case] = "enumeration"
                self.barren[case], self.empty[case] = True, k is None
            elif found.exhausted[place]:
                self.notes[case] = "the query budget ran out"
            elif self.effort.proving and time.monotonic() <= self.effort.deadline:
                self.notes[case] = "there are too many neighbours to enumerate"
