"""The text of a query as s-expressions that know their place."""

import gzip
import re
from pathlib import Path
from typing import NamedTuple

from dllogic.errors import SpecError
from dllogic.formats.limits import MAX_QUERY_BYTES, MAX_QUERY_DEPTH, reading
from dllogic.source import Source, Span

_TOKENS = re.compile(
    r"""(?P<open>\() | (?P<close>\)) | (?P<comment>;.*)
    | (?P<word> [^\s()\[\],;"]+ | "[^"\n]*" )
    | (?P<sizes> \[ \s*+ (?: [0-9]{1,12} \s*+ (?: , \s*+ [0-9]{1,12} \s*+ ){0,31} )? \] )
    | \S""",
    re.VERBOSE,
)


class Token(str):
    """A name, a number or a string."""

    __slots__ = ("start",)
    start: int


class Form(NamedTuple):
    """A list in round brackets."""

    start: int
    items: list[Item]

    @property
    def head(self) -> str:
        return self.items[0] if self.items and isinstance(self.items[0], Token) else ""


class Sizes(NamedTuple):
    """A list of numbers in square brackets."""

    start: int
    numbers: tuple[int, ...]


type Item = Form | Sizes | Token


def span_of(source: Source, item: Item) -> Span:
    start = item.start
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
    """One pass with a stack. Queries run to megabytes, where a parser generator is slow."""
    top = Form(0, [])
    opened = [top]

    def fault(message: str, start: int, end: int, hint: str | None = None) -> SpecError:
        return SpecError(message, Span(source, start, end), hint)

    for found in _TOKENS.finditer(source.text):
        kind, start = found.lastgroup, found.start()
        if kind == "open":
            if len(opened) > MAX_QUERY_DEPTH:
                message = f"brackets are nested deeper than the limit of {MAX_QUERY_DEPTH}"
                raise fault(message, *found.span())
            form = Form(start, [])
            opened[-1].items.append(form)
            opened.append(form)
        elif kind == "comment":
            continue
        elif len(opened) == 1:
            expected = "a query is a list of commands in round brackets"
            raise fault(f"unexpected {found[0][:40]!r}", *found.span(), expected)
        elif kind == "close":
            opened.pop()
        elif kind == "word":
            token = Token(found[0])
            token.start = start
            opened[-1].items.append(token)
        elif kind == "sizes":
            opened[-1].items.append(Sizes(start, tuple(map(int, re.findall("[0-9]+", found[0])))))
        else:
            hint = "write sizes and indices as in [1, 28]" if found[0] in "[]," else None
            raise fault(f"unexpected {found[0]!r}", *found.span(), hint)
    if len(opened) > 1:
        start = opened[1].start
        raise fault("this bracket is never closed", start, start + 1, "the file may be cut short")
    return [form for form in top.items if isinstance(form, Form)]
