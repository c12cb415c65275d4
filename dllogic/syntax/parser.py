"""Run the LALR tables on each declaration, so that an error in one spares the others."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from dllogic.errors import SpecError
from dllogic.source import Source, Span
from dllogic.syntax import actions, ast, layout, mistakes, tables
from dllogic.syntax.limits import MAX_BYTES, MAX_ERRORS, MAX_OPEN_SYMBOLS
from dllogic.syntax.tokens import Token, tokenize


class Module(NamedTuple):
    """What parsed, what did not, and what is easily misread."""

    declarations: list[ast.Declaration]
    errors: list[SpecError]
    warnings: list[SpecError]


def parse(source: Source) -> Module:
    """The declarations of a spec, each signature joined to its equation. Never raises."""
    module = Module([], [], [])
    if len(source.text) > MAX_BYTES:
        message = f"a spec may be at most {MAX_BYTES >> 20} MB long"
        return Module([], [SpecError(message, Span(source, 0, 0))], [])
    found = module.declarations
    for tokens in layout.declarations(tokenize(source)):
        try:
            item = _declaration(tokens, module.warnings)
        except SpecError as error:
            module.errors.append(error)
            if len(module.errors) >= MAX_ERRORS:
                break
            name = _declared_name(tokens)
            item = ast.Declaration(name.span, name.text, broken=True)
        if found and _completes(item, found[-1]):
            first = found.pop()
            item = first._replace(
                annotations=first.annotations + item.annotations,
                body=item.body,
                broken=first.broken or item.broken,
            )
        found.append(item)
    return module


def _completes(item: ast.Declaration, first: ast.Declaration) -> bool:
    is_open = first.name == item.name and first.body is None and first.fields is None
    return is_open and (item.broken or item.body is not None)


def _declared_name(tokens: list[Token]) -> Token:
    closers, at = layout.match_brackets(tokens), 0
    while at < len(tokens) - 1 and tokens[at].kind != "NAME":
        at = closers.get(at, at) + 1
    return tokens[min(at, len(tokens) - 1)]


@cache
def _rules() -> list[tuple[str, int, Callable[..., Any] | None]]:
    rules = tables.load()["rules"]
    return [(symbol, n, getattr(actions, alias) if alias else None) for symbol, n, alias in rules]


def _declaration(tokens: list[Token], warnings: list[SpecError]) -> ast.Declaration:
    states, rules, accepting = tables.load()["states"], _rules(), tables.load()["accepting"]
    source, _, end = tokens[-1].span
    ahead = [Token(Span(source, end, end), "$END", ""), *reversed(tokens)]
    stack = [0]
    values: list[Any] = []
    while stack[-1] != accepting or len(ahead) > 1:
        token = ahead[-1]
        action = states[stack[-1]].get(token.kind)
        if action is None:
            if token.kind != "FIELD" or "DOT" not in states[stack[-1]]:
                raise mistakes.unexpected(token, tokens, states[stack[-1]])
            source, start, end = token.span  # `forall x.valid x` has no field
            name, dot = token.text[1:], Token(Span(source, start, start + 1), "DOT", ".")
            kind = tables.load()["literals"].get(name, "NAME")
            ahead[-1:] = Token(Span(source, start + 1, end), kind, name), dot
        elif action >= 0:
            stack.append(action)
            values.append(ahead.pop())
            if len(stack) > MAX_OPEN_SYMBOLS:
                raise mistakes.too_deep(token.span)
        else:
            symbol, length, build = rules[~action]
            if build:
                parts = _spliced(values[-length:])
                values[-length:] = [build(*parts)]
                if symbol in mistakes.MISREADINGS:
                    warnings += mistakes.MISREADINGS[symbol](parts)
            elif symbol[0] == "_":
                values[-length:] = [_spliced(values[-length:])]
            stack[-length:] = (states[stack[-length - 1]][symbol],)
    declaration: ast.Declaration = values[0]
    return declaration


def _spliced(values: list[Any]) -> list[Any]:
    """Flatten repetitions. The first is extended in place, which keeps long runs linear."""
    parts = values.pop(0) if type(values[0]) is list else []
    for value in values:
        if type(value) is list:
            parts += value
        else:
            parts.append(value)
    return parts
