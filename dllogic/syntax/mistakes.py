"""Say what went wrong in a user's terms, and notice what parses but is easily misread."""

from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import Any

from dllogic.errors import SpecError
from dllogic.source import Span
from dllogic.syntax import ast
from dllogic.syntax.layout import BRACKETS, match_brackets
from dllogic.syntax.limits import MAX_NESTING
from dllogic.syntax.tokens import Token

_HINTS = {
    "=": "compare with `==`, `<=` or `>=`, and start a new declaration in column 1",
    ":": "write `forall x . ...` or `forall (x : Real) . ...`, and start a "
    "new declaration in column 1",
    ",": "separate arguments and binders with spaces, as in `max a b` and `forall i j . ...`",
    ".": "a number has digits on both sides of its point, as in `0.5`",
    "*": "a power is written `a ^ b`",
    "&": "write `and`",
    "|": "write `or`, or `abs x` for an absolute value",
    "#": "a comment starts with `--`",
    "≤": "write `<=`",
    "≥": "write `>=`",
    "∀": "write `forall`",
    "∃": "write `exists`",
    "\N{MINUS SIGN}": "write `-`",
    "\ufffd": "this byte is not UTF-8; save the file as UTF-8",
}
_EXPECTED = {
    "EQUAL": "`=`",
    "DOT": "`.`",
    "COLON": "`:`",
    "WHERE": "`where`",
    "NAME": "a name",
}
_PARTNERS = (("if", "then"), ("then", "else"), ("let", "in"))


def unexpected(token: Token, declaration: list[Token], expected: Collection[str]) -> SpecError:
    """The error for a token that the parser cannot take."""
    if token.kind == "UNCLOSED_COMMENT":
        span = token.span._replace(end=token.span.start + 2)
        return SpecError("this comment is never closed", span, "end it with `-}`")
    if error := _unbalanced(token, declaration):
        return error
    hint = _HINTS.get(token.text) or _missing_partner(declaration) or _expectation(expected)
    if token.kind != "$END":
        shown = token.text if token.text.isprintable() else ascii(token.text)[1:-1]
        return SpecError(f"unexpected `{shown}`", token.span, hint)
    last = declaration[-1]
    if declaration[0].kind == "ANNOTATION" and {"NAME", "RECORD"} <= set(expected):
        hint = "follow it with a signature, such as `name : Bool`"
        return SpecError("this annotation has no declaration", declaration[0].span, hint)
    hint = f"{hint}; " if hint else ""
    hint += "indent a line that continues a declaration"
    return SpecError(f"the declaration ends too soon, after `{last.text}`", last.span, hint)


def subscript(call: ast.Apply) -> SpecError | None:
    """`x[0]` parses as a call of `x`, but is mostly meant as an index."""
    match call.arguments:
        case (ast.Operation(span, "[]", (_,)), *_) if span.start == call.function.span.end:
            hint = "index with `!`, as in `x ! 0`"
            return SpecError("square brackets build a vector, and do not index", span, hint)
    return None


def too_deep(span: Span) -> SpecError:
    hint = "name some of its parts in definitions of their own"
    return SpecError(f"this is nested more than {MAX_NESTING:,} deep", span, hint)


def _unbalanced(token: Token, declaration: list[Token]) -> SpecError | None:
    if token.kind != "$END" and token.text not in BRACKETS.values():
        return None
    before = [t for t in declaration if t.span.start < token.span.start]
    closed = match_brackets(before)
    unclosed = [t for at, t in enumerate(before) if t.text in BRACKETS and at not in closed]
    if not unclosed:
        hint = "remove it, or add the bracket that opens it"
        return SpecError(f"`{token.text}` closes nothing", token.span, hint) if token.text else None
    opener = unclosed[-1]
    if BRACKETS[opener.text] == token.text:
        return None
    hint = f"add the matching `{BRACKETS[opener.text]}`"
    return SpecError(f"this `{opener.text}` is never closed", opener.span, hint)


def _missing_partner(declaration: list[Token]) -> str | None:
    words = [token.text for token in declaration]
    for first, second in _PARTNERS:
        if words.count(first) > words.count(second):
            return f"each `{first}` needs its `{second}`"
    return None


def _expectation(expected: Collection[str]) -> str | None:
    if "PLUS" in expected:  # after a whole operand, too much could follow for a list to help
        return None
    if "NUMBER" in expected:
        return "expected an expression"
    if {"DOT", "EQUAL"} <= set(expected):  # the parser has one state for all lists of binders
        return (
            "the binders of a quantifier end with `.`, of a lambda with `->`, and others with `=`"
        )
    choices = [words for kind, words in _EXPECTED.items() if kind in expected]
    return f"expected {' or '.join(choices)}" if choices else None


def _and_before_or(parts: list[Any]) -> Iterator[SpecError]:
    for first, second in pairwise(parts[1::2]):
        if (first.text, second.text) == ("and", "or"):
            message = "`a and b or c` means `a and (b or c)`, which is easily misread"
            yield SpecError(message, second.span, "add brackets to say which you mean")
            return


def _minus_before_power(parts: list[Any]) -> Iterator[SpecError]:
    base = parts[0]
    if isinstance(base, ast.Operation) and base.span.source.text[base.span.start] == "-":
        message = "`-a ^ b` means `(-a) ^ b`, which is easily misread"
        yield SpecError(message, base.span, "add brackets to say which you mean")


MISREADINGS = {"junction": _and_before_or, "power": _minus_before_power}
