"""Cut text into the terminals of the grammar."""

import re
from functools import cache
from typing import NamedTuple

from dllogic.source import Source, Span
from dllogic.syntax import tables


class Token(NamedTuple):
    span: Span
    kind: str
    text: str


@cache
def scanner() -> re.Pattern[str]:
    """Matches at every position, so that the parser reports whatever fits no terminal."""
    grammar = tables.load()
    symbols = sorted((s for s in grammar["literals"] if not s.isalpha()), key=len, reverse=True)
    groups = {
        **grammar["patterns"],
        "UNCLOSED_COMMENT": r"\{-[\s\S]*",
        "SYMBOL": "|".join(map(re.escape, symbols)),
        "OTHER": r"[\s\S]",
    }
    return re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in groups.items()))


def tokenize(source: Source) -> list[Token]:
    grammar = tables.load()
    literals, ignored = grammar["literals"], grammar["ignored"]
    tokens = []
    for match in scanner().finditer(source.text, source.text.startswith("\ufeff")):
        kind = match.lastgroup
        if kind and kind not in ignored:
            text = match[0]
            tokens.append(Token(Span(source, *match.span()), literals.get(text, kind), text))
    return tokens
