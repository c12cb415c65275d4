"""The text of a query as s-expressions that know their place."""

from __future__ import annotations

import gzip
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken

from dllogic.errors import SpecError
from dllogic.formats.limits import MAX_QUERY_BYTES, MAX_QUERY_DEPTH, reading
from dllogic.source import Source, Span, shipped


class Form(NamedTuple):
    """A list in round brackets."""

    start_pos: int
    items: list[Item]

    @property
    def head(self) -> str:
        return self.items[0] if self.items and isinstance(self.items[0], Token) else ""


class Sizes(NamedTuple):
    """A list of numbers in square brackets."""

    start_pos: int
    numbers: list[Token]


Item = Form | Sizes | Token


def span_of(source: Source, item: Item) -> Span:
    start = item.start_pos or 0
    return Span(source, start, start + (len(item) if isinstance(item, Token) else 1))


def read_text(path: Path) -> Source:
    """A query's text. A name ending in `.gz` is unpacked."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with (
        reading(path, "VNN-LIB", MAX_QUERY_BYTES),
        opener(path, "rt", encoding="utf-8-sig") as file,
    ):
        text = file.read(MAX_QUERY_BYTES + 1)
        if len(text) > MAX_QUERY_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {MAX_QUERY_BYTES:,} bytes")
    return Source(str(path), text)


def parse(source: Source) -> list[Form]:
    parser = _parser().parse_interactive(source.text)
    opened: list[Token] = []
    try:
        for token in parser.iter_parse():
            if token.type == "OPEN":
                opened.append(token)
                if len(opened) > MAX_QUERY_DEPTH:
                    message = f"brackets are nested deeper than the limit of {MAX_QUERY_DEPTH}"
                    raise SpecError(message, span_of(source, token))
            elif token.type == "RPAR" and opened:
                opened.pop()
        if opened:
            hint = "the file may be cut short"
            raise SpecError("this bracket is never closed", span_of(source, opened[0]), hint)
        forms: list[Form] = parser.feed_eof()
    except UnexpectedInput as error:
        start = error.pos_in_stream or 0
        found = error.token if isinstance(error, UnexpectedToken) else source.text[start]
        hint = None if opened else "a query is a list of commands in round brackets"
        span = Span(source, start, start + len(found))
        raise SpecError(f"unexpected {str(found)[:40]!r}", span, hint) from None
    return forms


class _Forms(Transformer[Token, Any]):
    def start(self, children: list[Any]) -> list[Any]:
        return children

    def form(self, children: list[Any]) -> Form:
        return Form(children[0].start_pos, children[1:])

    def sizes(self, children: list[Any]) -> Sizes:
        return Sizes(children[0].start_pos, children[1:])


@cache
def _parser() -> Lark:
    grammar = (shipped("grammars") / "vnnlib.lark").read_text("utf-8")
    return Lark(grammar, parser="lalr", lexer="basic", transformer=_Forms())
