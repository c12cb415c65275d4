"""The errors that users see, and their one renderer."""

from collections.abc import Iterable, Sequence

from dllogic.source import Span

_EXCERPT_WIDTH = 120


class InputError(Exception):
    """Bad input of any kind: a file, an option, a spec. The message names the cause and place."""


class SpecError(InputError):
    """A fault of a spec or of a binding, at a place in the spec.

    `others` holds the further faults that the same run found.
    """

    def __init__(
        self, message: str, span: Span, hint: str | None = None, others: Sequence[SpecError] = ()
    ) -> None:
        super().__init__(message, span, hint, tuple(others))
        self.message = message
        self.span = span
        self.hint = hint
        self.others = tuple(others)

    @property
    def file(self) -> str:
        return self.span.source.name

    @property
    def line(self) -> int:
        return self.span.line

    @property
    def column(self) -> int:
        return self.span.column

    def __str__(self) -> str:
        faults = (self, *self.others)
        return "\n\n".join(render("error", e.message, e.span, e.hint) for e in faults)


class BindingError(SpecError):
    """A network, data set or parameter does not fit its declaration."""


class RegionError(SpecError):
    """A quantified variable has no bounded, non-empty region."""


def render(severity: str, message: str, span: Span, hint: str | None = None) -> str:
    """`file:line:column: severity: message`, then the source line, a caret and the hint."""
    offset = span.column - 1
    line = span.source.text[span.start - offset :].partition("\n")[0].rstrip("\r")
    skipped = max(0, offset - _EXCERPT_WIDTH // 2) if len(line) > _EXCERPT_WIDTH else 0
    line, offset = line[skipped : skipped + _EXCERPT_WIDTH], offset - skipped
    indent = "".join(c if c == "\t" else " " for c in line[:offset])
    carets = "^" * max(1, min(span.end - span.start, len(line) - offset))
    lines = [f"{span!r}: {severity}: {message}", f"    {line}", f"    {indent}{carets}"]
    return "\n".join([*lines, f"  hint: {hint}"] if hint else lines)


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    """A hint that offers the known name nearest to a misspelt one, if any is near."""
    from difflib import get_close_matches

    by_folded = {candidate.casefold(): candidate for candidate in known}
    close = get_close_matches(name.casefold(), by_folded, n=1)
    return f"did you mean `{by_folded[close[0]]}`?" if close else None
