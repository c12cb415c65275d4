"""Which names are visible, and which of them each function and declaration uses."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from dllogic.errors import SpecError, did_you_mean
from dllogic.source import Span
from dllogic.syntax import ast
from dllogic.typecheck.library import LIBRARY, LOGIC
from dllogic.typecheck.symbols import Facts, Symbol
from dllogic.typecheck.types import Record

_LONGEST_MISSPELLING = 100
_RENAMED = {
    "Int": "use `Real`, `Nat` or `Index n`",
    "Float": "write `Real`",
    "implies": "write `=>`",
}


class Scope:
    """Locals hide declarations, which hide fields, which hide the library."""

    def __init__(self, facts: Facts, declared: Mapping[str, Span]) -> None:
        self.globals: dict[str, Symbol] = {}
        self.fields: dict[str, Symbol] = {}
        self.records: dict[str, Record] = dict.fromkeys(LOGIC.fields, LOGIC)  # by field
        self._facts = facts
        self._declared = declared
        self.reset()

    def reset(self) -> None:
        self.resources: set[str] = set()
        self._locals: dict[str, Symbol | None] = {}
        self._hidden: list[tuple[str, Symbol | None]] = []
        self._captures: list[dict[Symbol, None]] = []

    def find(self, name: str) -> Symbol | None:
        return (
            self._locals.get(name)
            or self.globals.get(name)
            or self.fields.get(name)
            or LIBRARY.get(name)
        )

    def use(self, symbol: Symbol) -> None:
        self.resources |= symbol.resources
        if symbol.kind == "local" and symbol.depth < len(self._captures):
            self._captures[-1][symbol] = None

    def bind(self, name: str, symbol: Symbol) -> None:
        """Make a local visible until the enclosing block ends."""
        if symbol.kind == "local":
            symbol.depth = len(self._captures)
        self._hidden.append((name, self._locals.get(name)))
        self._locals[name] = symbol

    @contextmanager
    def block(self, closure: ast.Expr | None = None) -> Iterator[None]:
        """A region for locals. For a `closure`, note which outer locals it uses."""
        mark = len(self._hidden)
        if closure:
            self._captures.append({})
        yield
        while len(self._hidden) > mark:
            name, self._locals[name] = self._hidden.pop()
        if closure:
            captured = self._facts.captures[id(closure)] = tuple(self._captures.pop())
            for symbol in captured:
                self.use(symbol)

    def unknown(self, name: ast.Name) -> SpecError:
        if later := self._declared.get(name.text):
            if later.start < name.span.start:
                return SpecError(f"`{name.text}` cannot be defined by itself", name.span)
            hint = f"move its declaration, on line {later.line}, above this one"
            return SpecError(f"`{name.text}` is used before it is declared", name.span, hint)
        visible = [key for key, symbol in self._locals.items() if symbol]
        known = [*LIBRARY, *self.fields, *self.globals, *visible]
        advice = _RENAMED.get(name.text) or did_you_mean(name.text[:_LONGEST_MISSPELLING], known)
        advice = advice or "declare it above, or bind it with `forall` or `let`"
        return SpecError(f"unknown name `{name.text}`", name.span, advice)
