"""What an editor asks about one version of a spec. Positions are offsets into its text."""

from bisect import bisect_right

from dllogic.source import Source, Span
from dllogic.typecheck import analyse
from dllogic.typecheck.symbols import Use
from dllogic.typecheck.types import TYPE, resolve, show


class Document:
    def __init__(self, name: str, text: str) -> None:
        self.checked = analyse(Source(name, text))
        uses = (use for use in self.checked.facts.uses.values() if use.symbol.kind != "broken")
        self._uses = sorted(uses, key=lambda use: use.span.start)

    def use_at(self, offset: int) -> Use | None:
        """The name under the cursor, or just before it."""
        after = bisect_right(self._uses, offset, key=lambda use: use.span.start)
        return self._uses[after - 1] if after and offset <= self._uses[after - 1].span.end else None

    def describe(self, use: Use) -> str:
        """A name with its type at this use, as a spec would declare it."""
        symbol = use.symbol
        if symbol.name in self.checked.resources and symbol.kind == "resource":
            return f"@{self.checked.resources[symbol.name].kind}\n{symbol.name} : {show(use.type)}"
        if symbol.body and symbol.meaning and resolve(symbol.type) is TYPE:
            return f"type {symbol.name} = {show(symbol.meaning)}"
        return f"{symbol.name} : {show(use.type)}"

    def occurrences(self, use: Use) -> list[Span]:
        return [other.span for other in self._uses if other.symbol is use.symbol]
