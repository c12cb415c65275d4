"""Neighbours as edits: at most `budget` sites of a text, each replaced by one of its candidates."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product
from random import Random
from typing import NamedTuple, Protocol, runtime_checkable

from dllogic.samplers.neighbours import Item


class Site(NamedTuple):
    """The characters `start` to `end` of one text of an item. Sites never overlap."""

    part: int
    start: int
    end: int
    text: str
    #: The word before it, for neighbourhoods that read context.
    after: str = ""


@runtime_checkable
class Editable(Protocol):
    """What a sampler needs in order to draw from a neighbourhood, or to search it."""

    #: Whether an item is its own neighbour.
    reflexive: bool

    def sites(self, item: Item) -> Sequence[Site]: ...

    def candidates(self, site: Site) -> Sequence[str]: ...

    def pick(self, site: Site, random: Random) -> str: ...

    def budget(self, item: Item, sites: Sequence[Site]) -> int: ...

    def draw(self, item: Item, random: Random | None = None) -> Item: ...

    def has_neighbours(self, item: Item) -> bool: ...


def parts(item: Item) -> tuple[str, ...]:
    return (item,) if isinstance(item, str) else item


def edited(item: Item, edits: Mapping[Site, str]) -> Item:
    """`item` with each site replaced, and every other character as it was."""
    texts = list(parts(item))
    for site in sorted(edits, reverse=True):
        text = texts[site.part]
        texts[site.part] = text[: site.start] + edits[site] + text[site.end :]
    return texts[0] if isinstance(item, str) else tuple(texts)


def at_most(neighbourhood: Editable, item: Item, limit: int) -> bool:
    """Whether there are at most `limit` ways to edit `item`, found without listing them."""
    sites = neighbourhood.sites(item)
    budget = neighbourhood.budget(item, sites)
    ways = [1]  # by the number of edits, among the sites seen so far
    for site in sites:
        choices = len(neighbourhood.candidates(site))
        ways = [old + choices * new for old, new in zip([*ways, 0], [0, *ways], strict=True)]
        del ways[budget + 1 :]
        if sum(ways[1:]) + neighbourhood.reflexive > limit:
            return False
    return True


def every_neighbour(neighbourhood: Editable, item: Item) -> Iterator[Item]:
    """The neighbours one by one, fewest edits first. Two ways to one text yield it twice."""
    sites = neighbourhood.sites(item)
    if neighbourhood.reflexive:
        yield item
    for size in range(1, min(neighbourhood.budget(item, sites), len(sites)) + 1):
        for chosen in combinations(sites, size):
            for replacements in product(*map(neighbourhood.candidates, chosen)):
                yield edited(item, dict(zip(chosen, replacements, strict=True)))
