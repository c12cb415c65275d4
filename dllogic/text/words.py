"""Neighbourhoods that replace whole words."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import ClassVar

from dllogic.samplers.neighbours import Item
from dllogic.samplers.text.edits import Site
from dllogic.text import wordnet
from dllogic.text.neighbourhood import WORD, Neighbourhood, in_case_of
from dllogic.text.tables import read_word_table


@dataclass(kw_only=True, eq=False, repr=False)
class WordSwaps(Neighbourhood):
    """Words replaced by related ones, in the same letter case."""

    @abstractmethod
    def related(self, word: str, verb: bool | None) -> Sequence[str]:
        """The replacements of a lower-case word; `verb` is its context's hint, if it gives one."""

    def _related_at(self, site: Site) -> Sequence[str]:
        return self.related(site.text.lower(), wordnet.expects_verb(site.after.lower()))

    def sites(self, item: Item) -> list[Site]:
        return [site for site in self.words(item) if self._related_at(site)]

    def candidates(self, site: Site) -> list[str]:
        return [in_case_of(site.text, word) for word in self._related_at(site)]


@dataclass(kw_only=True, eq=False, repr=False)
class _FromWordNet(WordSwaps):
    relation: ClassVar[wordnet.Relation]

    senses: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.senses >= 1, "`senses` must be at least 1")
        # A missing corpus is reported now, and not in the middle of a run.
        wordnet.stop_words()
        wordnet.wordnet()

    def related(self, word: str, verb: bool | None) -> Sequence[str]:
        return wordnet.related(word, verb, self.relation, self.senses)


@dataclass(kw_only=True, eq=False, repr=False)
class Synonyms(_FromWordNet):
    """WordNet synonyms, in a sense that is among the `senses` commonest of both words."""

    name = relation = "synonyms"


@dataclass(kw_only=True, eq=False, repr=False)
class Antonyms(_FromWordNet):
    """WordNet antonyms of the `senses` commonest senses of a word."""

    name = relation = "antonyms"

    senses: int = 4


@dataclass(eq=False, repr=False)
class WordTable(WordSwaps):
    """Replacements from a mapping, or from a file with the columns `word` and `replacement`.

    A list of real misspellings is such a table; its columns may be `correct` and `misspelling`.
    """

    name = "table"

    table: str | Path | Mapping[str, Iterable[str]]

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.table, Mapping):
            lists = {w: [new] if isinstance(new, str) else new for w, new in self.table.items()}
            pairs = [(word, new) for word, replacements in lists.items() for new in replacements]
            self.table = f"{len(lists)} words"
        else:
            pairs = read_word_table(Path(self.table))
            self.table = Path(self.table).name
        found: dict[str, dict[str, None]] = {}
        for word, new in pairs:
            if new.lower() != word.lower():
                found.setdefault(word.lower(), {})[new.lower()] = None
        self._related = {word: tuple(replacements) for word, replacements in found.items()}

    def related(self, word: str, verb: bool | None) -> Sequence[str]:
        return self._related.get(word, ())


@dataclass(eq=False, repr=False)
class Redrawn(WordSwaps):
    """SAFER's perturbation (Ye, Gong and Liu, 2020): every word is redrawn from its own set.

    That set holds the word and all that chains of `swaps` reach, or the `size` nearest of them.
    """

    name = "redrawn"

    swaps: WordSwaps = field(default_factory=lambda: Synonyms(senses=1, rate=1))
    size: int = 100

    def __post_init__(self) -> None:
        whole = self.edits is None and self.rate is None
        self.require(whole, "every word is redrawn, so there is no `edits` or `rate`")
        super().__post_init__()
        self.require(isinstance(self.swaps, WordSwaps), "`swaps` must replace whole words")
        self.require(self.size >= 1, "`size` must be at least 1")
        self.edits, self.reflexive = None, True
        self._sets: dict[tuple[str, bool | None], list[str]] = {}

    def related(self, word: str, verb: bool | None) -> Sequence[str]:
        if (word, verb) not in self._sets and self.swaps.related(word, verb):
            reached = [word]
            for known in reached:
                if len(reached) >= self.size:
                    break
                further = self.swaps.related(known, verb)
                reached += [w for w in further if w not in reached and WORD.fullmatch(w)]
            self._sets[word, verb] = reached[1 : self.size]
        return self._sets.get((word, verb), ())

    def outcomes(self, site: Site) -> list[str]:
        """The equally likely results of redrawing a word."""
        return [site.text, *self.candidates(site)]

    def pick(self, site: Site, random: Random) -> str:
        return random.choice(self.outcomes(site))
