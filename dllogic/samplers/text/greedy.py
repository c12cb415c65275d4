"""A black-box search: rank the sites, then edit them in that order, keeping what helps."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from math import ceil, inf
from random import Random
from typing import Any

from dllogic.errors import InputError
from dllogic.samplers.neighbours import Item, Neighbours, NeighbourSearch
from dllogic.samplers.text.edits import Editable, Site, at_most, edited, every_neighbour
from dllogic.samplers.text.lockstep import Case, Plan, run

_LISTED_AT_ONCE = 128
_MANY_EDITS = 4
_SMALLEST_WAVE = 16  # under a quota, fewer rows at once would waste the network's passes


@dataclass
class Greedy:
    """The worst neighbour found in at most `queries` texts per row, stopping at a witness.

    Where a row may take many edits, `shakes` queries first spend them all at random, which is the
    cheapest way to a witness. Then sites are edited one by one, most damaging first.

    The first pass tries `candidates` replacements at each site. Each further pass tries three
    times as many, at the more promising half of the sites. A neighbourhood of at most `exhaust`
    texts is then scored in full, whatever `queries` says, which can prove the row.

    With a `quota`, rows are attacked only until that share of them has a witness, and the others
    are left out of the loss, as in A2T (Yoo and Qi, 2021).
    """

    queries: int = 2000
    candidates: int = 4
    passes: int = 4
    shakes: int = 64
    exhaust: int | None = None  # by default, a quarter of `queries`
    quota: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for option in ("queries", "candidates", "passes"):
            if not isinstance(getattr(self, option), int) or getattr(self, option) < 1:
                raise InputError(f"in the sampler {self!r}, `{option}` must be at least 1")
        if self.quota is not None and not 0 < self.quota <= 1:
            raise InputError(f"in the sampler {self!r}, `quota` must be above 0 and at most 1")
        self.random = Random(self.seed)

    def neighbours(self, search: NeighbourSearch) -> Neighbours:
        cases = [Case(item, self.queries) for item in search.items]
        waiting = list(range(len(cases)))
        # A row's choices depend on its text and on the call, and not on the rest of the batch.
        salt = self.random.random()
        wanted = ceil((self.quota or 1) * len(cases))
        settled: list[int] = []
        while waiting and len(settled) < wanted:
            size = max(wanted - len(settled), _SMALLEST_WAVE)
            wave, waiting = waiting[:size], waiting[size:]
            orders = self.orders(search, wave)
            plans = {
                index: self._plan(search.neighbourhood, cases[index], order, salt)
                for index, order in zip(wave, orders, strict=True)
            }
            run(search, cases, plans)
            settled += [index for index in wave if cases[index].settled]
        kept = range(len(cases)) if self.quota is None else set(settled[:wanted])
        return Neighbours(
            [case.best() if index in kept else [] for index, case in enumerate(cases)],
            [case.complete and self.quota is None for case in cases],
            [case.exhausted and not case.settled for case in cases],
        )

    def orders(self, search: NeighbourSearch, cases: Sequence[int]) -> list[list[Site] | None]:
        """Each case's sites, most promising first, where that is known without any query."""
        return [None] * len(cases)

    def _plan(self, neighbourhood: Any, case: Case, order: list[Site] | None, salt: float) -> Plan:
        if not isinstance(neighbourhood, Editable):
            yield from _score_all(case, neighbourhood(case.item))
            return
        exhaust = self.queries // 4 if self.exhaust is None else self.exhaust
        if exhaust > case.queries and at_most(neighbourhood, case.item, exhaust):
            case.queries = exhaust
        if neighbourhood.reflexive:
            yield [case.item]
        random = Random(f"{salt}{case.item!a}")
        if order is None:
            yield from _shake(neighbourhood, case, self.shakes, random)
        yield from self._climb(neighbourhood, case, order, random)
        if at_most(neighbourhood, case.item, exhaust):
            yield from _score_all(case, every_neighbour(neighbourhood, case.item))

    def _climb(
        self, neighbourhood: Editable, case: Case, order: list[Site] | None, random: Random
    ) -> Plan:
        item = case.item
        sites = neighbourhood.sites(item)
        budget = neighbourhood.budget(item, sites)
        if budget == 0:
            return
        if order is None:
            # Ranked by real neighbours, not by deletions, so that these queries can succeed too.
            # Half of the queries are kept for the search itself.
            sites = random.sample(sites, min(len(sites), ceil(case.queries / 2)))
            probes = {s: edited(item, {s: neighbourhood.pick(s, random)}) for s in sites}
            yield list(probes.values())
            order = sorted(sites, key=lambda site: case.seen[probes[site]], reverse=True)
        edits: dict[Site, str] = {}
        gains: dict[Site, float] = {}
        best = -inf
        for depth in range(self.passes):
            reached: dict[Site, float] = {}
            for site in order:
                kept = dict(edits)
                if site not in kept and len(kept) == budget:
                    del kept[min(kept, key=gains.__getitem__)]
                words = _some(neighbourhood, site, self.candidates * 3**depth, random)
                trials = {word: edited(item, kept | {site: word}) for word in words}
                yield list(trials.values())
                reached[site], word = max((case.seen[t].margin, w) for w, t in trials.items())
                if reached[site] > best:
                    gains[site] = reached[site] - best + (gains[site] if site in kept else 0)
                    edits, best = kept | {site: word}, reached[site]
            order = sorted(order, key=reached.__getitem__, reverse=True)[: ceil(len(order) / 2)]


def _shake(neighbourhood: Editable, case: Case, steps: int, random: Random) -> Plan:
    """From a full set of random edits, redraw or undo ever fewer of them, and keep what helps."""
    sites = neighbourhood.sites(case.item)
    budget = neighbourhood.budget(case.item, sites)
    edits: dict[Site, str] = {}
    best = -inf
    for step in range(steps if budget >= _MANY_EDITS else 0):
        trial = dict(edits)
        touched = max(1, round(budget * 4 / (8 + step))) if edits else budget
        for site in random.sample(sites, touched):
            if trial.pop(site, None) is None or random.random() > 0.3 or not trial:
                trial[site] = neighbourhood.pick(site, random)
        trial = dict(list(trial.items())[-budget:])
        yield [text := edited(case.item, trial)]
        if case.seen[text].margin > best:
            edits, best = trial, case.seen[text].margin


def _some(neighbourhood: Editable, site: Site, count: int, random: Random) -> Sequence[str]:
    """All of a site's candidates if they are few, or else a draw in its own proportions."""
    words = neighbourhood.candidates(site)
    if len(words) <= count:
        return words
    picked = dict.fromkeys(neighbourhood.pick(site, random) for _ in range(count))
    picked.pop(site.text, None)
    return list(dict.fromkeys([*picked, *random.sample(words, count)]))[:count]


def _score_all(case: Case, neighbours: Iterable[Item]) -> Plan:
    remaining = iter(neighbours)
    while some := list(islice(remaining, _LISTED_AT_ONCE)):
        yield some
    case.complete = True
