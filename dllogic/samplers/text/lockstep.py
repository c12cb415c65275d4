"""Runs one search per case, in step, so that the queries of all cases share their batches."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf, isnan
from typing import NamedTuple

import torch

from dllogic.samplers.neighbours import Item, NeighbourSearch

_LARGEST_CALL = 4096


class Outcome(NamedTuple):
    """How a neighbour fared. The larger is the better find."""

    settles: bool
    margin: float


@dataclass
class Case:
    """The state of one search. Its plan reads `seen`, and sets `complete`."""

    item: Item
    queries: int
    seen: dict[Item, Outcome] = field(default_factory=dict)
    settled: bool = False
    complete: bool = False
    exhausted: bool = False

    def best(self) -> list[Item]:
        return [max(self.seen, key=self.seen.__getitem__)] if self.seen else []


#: Yields the neighbours that it wants scored, and resumes once they all are.
type Plan = Iterator[Sequence[Item]]


def run(search: NeighbourSearch, cases: Sequence[Case], plans: Mapping[int, Plan]) -> None:
    """Follow each plan until it ends, settles its case, or runs out of queries or time."""
    active = dict(plans)
    while active:
        asked: list[tuple[int, Item]] = []
        for index in list(active):
            if len(asked) >= _LARGEST_CALL:
                break
            # Moving a plan to the back gives every case its turn.
            plan = active.pop(index)
            if wanted := _next_queries(cases[index], plan):
                asked += [(index, item) for item in wanted]
                active[index] = plan
        if not asked:
            return
        with torch.no_grad():
            margins, settles = search.objective.judge(*map(list, zip(*asked, strict=True)))
        outcomes = zip(asked, margins.tolist(), settles.tolist(), strict=True)
        for (index, item), margin, settled in outcomes:
            # A NaN ranks highest, so that no proof can overlook it.
            cases[index].seen[item] = Outcome(settled, inf if isnan(margin) else margin)
            cases[index].settled |= settled
        if search.deadline is not None and time.monotonic() > search.deadline:
            return


def _next_queries(case: Case, plan: Plan) -> list[Item]:
    if case.settled or case.exhausted:
        return []
    for items in plan:
        if new := [item for item in dict.fromkeys(items) if item not in case.seen]:
            left = max(0, case.queries - len(case.seen))
            case.exhausted = len(new) > left
            return new[:left]
    return []
