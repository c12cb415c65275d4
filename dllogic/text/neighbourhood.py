"""What the built-in neighbourhoods share: a budget, a seed, and the choice of sampler."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from random import Random
from typing import ClassVar

import regex

from dllogic.errors import InputError
from dllogic.samplers.neighbours import Item
from dllogic.samplers.text import Draw, Greedy
from dllogic.samplers.text.edits import Site, at_most, edited, every_neighbour, parts

#: Letters with their accents, and the apostrophes between them.
WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*(?:['\u2019]\p{L}[\p{L}\p{M}]*)*")
#: One letter as a reader sees it, however many code points it takes.
LETTER = regex.compile(r"(?=\p{L})\X")

#: The most neighbours of one text that are listed, or scored for a proof.
LARGEST_LISTING = 20_000


@dataclass(kw_only=True, eq=False, repr=False)
class Neighbourhood(ABC):
    """The texts that replace between one site and a budget of sites, each by a candidate.

    The budget is `edits`, or the share `rate` of the text, or the smaller of the two. In a
    sentence pair it is shared, and `only` confines the edits to one sentence (0 or 1).
    `falsify` scores at most `queries` neighbours of a text.
    """

    name: ClassVar[str]

    edits: int | None = None
    rate: float | None = None
    only: int | None = None
    queries: int = 2000
    seed: int = field(default=0, repr=False)
    reflexive: bool = field(default=False, init=False, repr=False)

    def __post_init__(self) -> None:
        if self.edits is None and self.rate is None:
            self.edits = 1
        for option in ("edits", "only"):
            value = getattr(self, option)
            whole = value is None or (isinstance(value, int) and value >= 0)
            self.require(whole, f"`{option}` must be a whole number, 0 or more")
        self.require(self.rate is None or 0 <= self.rate <= 1, "`rate` must be from 0 to 1")
        self.require(self.queries >= 1, "`queries` must be at least 1")
        self.random = Random(self.seed)

    def require(self, condition: bool, message: str) -> None:
        """Refuse an option's value."""
        if not condition:
            raise InputError(f"in the neighbourhood `{self.name}`, {message}")

    @abstractmethod
    def sites(self, item: Item) -> Sequence[Site]:
        """The places that can be edited. Each has at least one candidate."""

    @abstractmethod
    def candidates(self, site: Site) -> Sequence[str]:
        """What may replace the text of a site, without that text itself."""

    def pick(self, site: Site, random: Random) -> str:
        return random.choice(self.candidates(site))

    def length(self, item: Item) -> int:
        """The size that `rate` is a share of."""
        return sum(len(WORD.findall(text)) for _, text in self.editable(item))

    def editable(self, item: Item) -> list[tuple[int, str]]:
        texts = parts(item)
        if self.only is None:
            return list(enumerate(texts))
        self.require(self.only < len(texts), f"`only` is {self.only}, but a row has no such text")
        return [(self.only, texts[self.only])]

    def words(self, item: Item) -> Iterator[Site]:
        for part, text in self.editable(item):
            before, end = "", 0
            for match in WORD.finditer(text):
                adjacent = text[end : match.start()].isspace()
                yield Site(part, match.start(), match.end(), match[0], before if adjacent else "")
                before, end = match[0], match.end()

    def budget(self, item: Item, sites: Sequence[Site]) -> int:
        limits = [len(sites)] if self.edits is None else [len(sites), self.edits]
        if self.rate is not None:
            # A short text still gets its one edit.
            limits.append(max(1, round(self.rate * self.length(item))) if self.rate else 0)
        return min(limits)

    def has_neighbours(self, item: Item) -> bool:
        return self.reflexive or self.budget(item, self.sites(item)) > 0

    def draw(self, item: Item, random: Random | None = None) -> Item:
        """A new neighbour that spends the whole budget, or `item` if it has none."""
        random = random or self.random
        sites = self.sites(item)
        chosen = random.sample(sites, self.budget(item, sites))
        return edited(item, {site: self.pick(site, random) for site in chosen})

    def __call__(self, item: Item) -> list[Item]:
        """Every neighbour."""
        self.require(
            at_most(self, item, LARGEST_LISTING),
            f"a text has over {LARGEST_LISTING:,} neighbours; draw from it or search it instead",
        )
        return list(dict.fromkeys(every_neighbour(self, item)))

    def default_sampler(self) -> Draw:
        return Draw()

    def attack_sampler(self, exhaustive: bool, seed: int = 0) -> Greedy:
        return Greedy(self.queries, exhaust=LARGEST_LISTING if exhaustive else None, seed=seed)

    def __repr__(self) -> str:
        """The name with the budget and every option that is not at its default."""
        shown = (f for f in fields(self) if f.repr and getattr(self, f.name) != f.default)
        return f"{self.name}({', '.join(f'{f.name}={getattr(self, f.name)!r}' for f in shown)})"


def in_case_of(model: str, word: str) -> str:
    """`word` in capitals, or with a capital first, if `model` is so."""
    if model.isupper() and len(model) > 1:
        return word.upper()
    return word[:1].upper() + word[1:] if model[:1].isupper() else word
