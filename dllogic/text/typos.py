"""Neighbourhoods of typing errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from random import Random
from string import ascii_lowercase

import regex

from dllogic.samplers.neighbours import Item
from dllogic.samplers.text.edits import Site
from dllogic.text.neighbourhood import LETTER, Neighbourhood
from dllogic.text.wordnet import stop_words

_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_KEYS = {key: (y, x + y / 2) for y, row in enumerate(_ROWS) for x, key in enumerate(row)}
_NEAR = {
    key: [k for k, (v, u) in _KEYS.items() if k != key and abs(v - y) <= 1 and abs(u - x) <= 1]
    for key, (y, x) in _KEYS.items()
}
_LATIN = regex.compile(r"\p{Latin}")
_CHARACTER = regex.compile(r"\X")
# Scripts without spaces have no short words, so long runs are cut into sites of this length.
_LONGEST_SITE = 24

# What may replace the letter at an index, with the count of letters that it replaces.
_Kind = Callable[[Sequence[str], int, Sequence[str]], tuple[int, Sequence[str]]]
_KINDS: dict[str, _Kind] = {
    "swap": lambda word, i, _: (2, ["".join(reversed(word[i : i + 2]))]),
    "delete": lambda word, i, _: (1, [""]),
    "insert": lambda word, i, alphabet: (0, alphabet),
    "key": lambda word, i, _: (1, _NEAR.get(word[i].lower(), ())),
    "replace": lambda word, i, alphabet: (1, alphabet),
}


@dataclass(kw_only=True, eq=False, repr=False)
class Noise(Neighbourhood):
    """Letters overwritten by random ones. `rate` is a share of all the text's characters."""

    name = "noise"

    alphabet: str = ascii_lowercase

    def __post_init__(self) -> None:
        if self.edits is None and self.rate is None:
            self.rate = 0.1
        super().__post_init__()
        letters = list(dict.fromkeys(_CHARACTER.findall(self.alphabet.lower())))
        self.require(len(letters) > 1, "`alphabet` needs at least two letters")
        self._letters = letters

    def length(self, item: Item) -> int:
        return sum(len(text) for _, text in self.editable(item))

    def sites(self, item: Item) -> list[Site]:
        return [
            Site(part, match.start(), match.end(), match[0])
            for part, text in self.editable(item)
            for match in LETTER.finditer(text)
        ]

    def candidates(self, site: Site) -> list[str]:
        letters = map(str.upper, self._letters) if site.text.isupper() else self._letters
        return [letter for letter in letters if letter != site.text]


@dataclass(kw_only=True, eq=False, repr=False)
class Typos(Neighbourhood):
    """One slip in each edited word: a swap, a deletion, an insertion or a neighbouring key.

    The kind `replace` (any letter) can be added. `inner` spares first and last letters,
    `shortest` spares shorter words, and `skip_stop_words` spares English stop words.
    """

    name = "typos"

    kinds: tuple[str, ...] = ("swap", "delete", "insert", "key")
    inner: bool = False
    shortest: int = 2
    skip_stop_words: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.kinds = (self.kinds,) if isinstance(self.kinds, str) else tuple(self.kinds)
        known = bool(self.kinds) and set(self.kinds) <= set(_KINDS)
        self.require(known, f"`kinds` are some of {', '.join(_KINDS)}")
        self.require(self.shortest >= 2, "`shortest` must be at least 2")
        self._spared = stop_words() if self.skip_stop_words else frozenset()

    def sites(self, item: Item) -> list[Site]:
        words = (word for word in self.words(item) if word.text.lower() not in self._spared)
        pieces = chain.from_iterable(map(_pieces, words))
        return [site for site in pieces if _can_slip(site.text, *self._options)]

    def candidates(self, site: Site) -> Sequence[str]:
        return _all_slips(site.text, self.kinds, self.inner)

    def pick(self, site: Site, random: Random) -> str:
        # Kinds are equally likely, or insertions would drown out the rest.
        letters = _CHARACTER.findall(site.text)
        while True:
            kind = random.choice(self.kinds)
            slips = _slips(letters, kind, random.randint(0, len(letters)), self.inner)
            if slips:
                return random.choice(slips)

    @property
    def _options(self) -> tuple[tuple[str, ...], bool, int]:
        return self.kinds, self.inner, self.shortest


def _pieces(word: Site) -> list[Site]:
    if len(word.text) <= _LONGEST_SITE:
        return [word]
    return [
        Site(word.part, word.start + match.start(), word.start + match.end(), match[0])
        for match in regex.finditer(rf"\X{{1,{_LONGEST_SITE}}}", word.text)
    ]


def _slips(letters: Sequence[str], kind: str, at: int, inner: bool) -> list[str]:
    """The words that one kind of slip makes at one index."""
    if at == len(letters) and kind != "insert":
        return []
    word = "".join(letters)
    alphabet = ascii_lowercase if _LATIN.match(word) else list(dict.fromkeys(letters))
    width, replacements = _KINDS[kind](letters, at, alphabet)
    if at < inner or at + width > len(letters) - inner:
        return []
    if word.isupper() or (width == 1 and letters[at].isupper()):
        replacements = [replacement.upper() for replacement in replacements]
    head, tail = "".join(letters[:at]), "".join(letters[at + width :])
    return [slip for middle in replacements if (slip := head + middle + tail) != word]


@lru_cache(maxsize=1 << 15)
def _can_slip(word: str, kinds: tuple[str, ...], inner: bool, shortest: int) -> bool:
    letters = _CHARACTER.findall(word)
    places = range(len(letters) + 1 if len(letters) >= shortest else 0)
    return any(_slips(letters, kind, at, inner) for kind in kinds for at in places)


@lru_cache(maxsize=1 << 10)
def _all_slips(word: str, kinds: tuple[str, ...], inner: bool) -> tuple[str, ...]:
    letters = _CHARACTER.findall(word)
    groups = (_slips(letters, kind, at, inner) for kind in kinds for at in range(len(letters) + 1))
    return tuple(dict.fromkeys(chain.from_iterable(groups)))
