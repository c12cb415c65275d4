"""Source text, places in it, and the files that ship with the package."""

from pathlib import Path
from typing import NamedTuple


class Source:
    """A named text. Compared by identity, so that spans hash in constant time."""

    __slots__ = ("name", "text")

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text


class Span(NamedTuple):
    """The characters `start` to `end` of a source. Lines and columns count from 1."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    def __repr__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"


def shipped(folder: str) -> Path:
    """`grammars` or `specs`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    return (package if (package / folder).is_dir() else package.parent) / folder
