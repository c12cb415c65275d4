"""English synonyms and antonyms from WordNet, in the part of speech and inflection of a word."""

from functools import cache, lru_cache
from typing import Any, Literal

from dllogic.errors import InputError

type Relation = Literal["synonyms", "antonyms"]

_PARTS_OF_SPEECH = {"NOUN": "n", "VERB": "v", "ADJ": "a", "ADV": "r"}
_BEFORE_VERBS = frozenset(
    "i we you he she they can could will would shall should may might must".split()  # noqa: SIM905
)
_NEVER_BEFORE_VERBS = frozenset(
    "a an the my your his its our their every of in on at with".split()  # noqa: SIM905
)
# NLTK's list lacks these, and WordNet reads some of them as nouns.
_MORE_STOP_WORDS = frozenset(["ca", "wo", "n't", "us", "one"])


def _corpus(name: str) -> Any:
    from nltk import corpus

    reader = getattr(corpus, name)
    try:
        reader.ensure_loaded()
    except LookupError:
        raise InputError(
            f"NLTK's corpus `{name}` is not installed; run "
            "`python -m nltk.downloader wordnet stopwords`, or point NLTK_DATA at a copy"
        ) from None
    return reader


@cache
def stop_words() -> frozenset[str]:
    return frozenset(_corpus("stopwords").words("english")).union(
        _MORE_STOP_WORDS, _BEFORE_VERBS, _NEVER_BEFORE_VERBS
    )


@cache
def wordnet() -> Any:
    return _corpus("wordnet")


def expects_verb(after: str) -> bool | None:
    """What the word before tells, if anything. Only stop words tell, and they are never edited."""
    return True if after in _BEFORE_VERBS else False if after in _NEVER_BEFORE_VERBS else None


@lru_cache(maxsize=1 << 17)
def related(word: str, verb: bool | None, relation: Relation, senses: int) -> tuple[str, ...]:
    """Single words related to the lower-case `word`."""
    found = () if word in stop_words() else _related(word, verb, relation, senses)
    if relation == "antonyms":
        return found
    # A synonym must lead back, or a reader would take it for another word ("think" as "thought").
    return tuple(other for other in found if word in _related(other, verb, relation, senses))


@lru_cache(maxsize=1 << 17)
def _related(word: str, verb: bool | None, relation: Relation, senses: int) -> tuple[str, ...]:
    reading = _reading(word, verb)
    if reading is None:
        return ()
    part, base = reading
    tags = [tag for tag, forms in _forms(base, part).items() if word in forms]
    # Where a form is both present and past, or both singular and plural, the plainer is likelier.
    tag = min(tags, key=lambda tag: (len(tag), tag), default="")
    found: list[str] = []
    for sense in _senses(base, part)[:senses]:
        if relation == "antonyms":
            names = [antonym.name() for antonym in sense.antonyms()]
        else:
            # The sense must be common for both words, or "man" would become "piece".
            names = [
                other.name()
                for other in sense.synset().lemmas()
                if other in _senses(other.name(), part)[:senses]
            ]
        for name in names:
            if name != base and name.isalpha() and name.islower():
                found += _forms(name, part).get(tag, ())[:1]
    return tuple(w for w in dict.fromkeys(found) if w != word and w not in stop_words())


def _forms(base: str, part: str) -> dict[str, tuple[str, ...]]:
    """The inflections of a base form, by Penn Treebank tag."""
    from lemminflect import getAllInflections

    return dict(getAllInflections(base, part)) or ({"JJ": (base,)} if part == "ADJ" else {})


def _reading(word: str, verb: bool | None) -> tuple[str, str] | None:
    """The likeliest part of speech and base form, by the counts of WordNet's tagged corpus."""
    from lemminflect import getAllLemmas

    readings = [
        (part, base)
        # That dictionary misses adjectives that are also verbs, such as "complete".
        for part, bases in sorted(({"ADJ": (word,)} | getAllLemmas(word)).items())
        for base in bases
        if part in _PARTS_OF_SPEECH and _senses(base, part)
    ]
    fitting = [reading for reading in readings if verb == (reading[0] == "VERB")] or readings
    if len(fitting) < 2:
        return fitting[0] if fitting else None
    return max(fitting, key=lambda r: sum(sense.count() for sense in _senses(r[1], r[0])[:3]))


@lru_cache(maxsize=1 << 17)
def _senses(base: str, part: str) -> list[Any]:
    """The senses of a base form, commonest first."""
    return [
        sense for sense in wordnet().lemmas(base, _PARTS_OF_SPEECH[part]) if sense.name() == base
    ]
