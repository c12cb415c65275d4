"""Build the tree: one function for each alias of the grammar, given the symbols of its rule."""

from collections.abc import Iterable
from itertools import groupby
from math import isinf
from typing import Any, NamedTuple

from dllogic.errors import SpecError
from dllogic.source import Span
from dllogic.syntax import ast
from dllogic.syntax.limits import MAX_DIGITS
from dllogic.syntax.tokens import Token

_CHAINS = ({"<", "<="}, {">", ">="}, {"=="})


class _Implicit(NamedTuple):
    span: Span
    value: ast.Expr


def _cover(first: Any, last: Any) -> Span:
    return Span(first.span.source, first.span.start, last.span.end)


def _all[T](kind: type[T], parts: Iterable[Any]) -> tuple[T, ...]:
    return tuple([part for part in parts if isinstance(part, kind)])


def _operation(operator: str, parts: tuple[Any, ...]) -> ast.Operation:
    operands = tuple([part for part in parts if not isinstance(part, Token)])
    return ast.Operation(_cover(parts[0], parts[-1]), operator, operands)


def annotated(*parts: Any) -> ast.Declaration:
    item: ast.Declaration = parts[-1]
    return item._replace(annotations=parts[:-1])


def annotation(word: Token, *parts: Any) -> ast.Annotation:
    return ast.Annotation(word.span, word.text[1:], _all(ast.Entry, parts))


def signature(word: Token, _: Token, type: ast.Expr) -> ast.Declaration:
    return ast.Declaration(word.span, word.text, signature=type)


def equation(word: Token, *parts: Any) -> ast.Declaration:
    body = function(*parts) if len(parts) > 2 else parts[-1]
    return ast.Declaration(word.span, word.text, body=body)


def synonym(_: Token, *parts: Any) -> ast.Declaration:
    return equation(*parts)._replace(synonym=True)


def record(_: Token, word: Token, *parts: Any) -> ast.Declaration:
    return ast.Declaration(
        word.span,
        word.text,
        fields=_all(ast.Entry, parts),
        parameters=_all(ast.Binder, parts),
        supports=_all(ast.Name, parts),
    )


def field(word: Token, _: Token, value: ast.Expr) -> ast.Entry:
    return ast.Entry(word.span, word.text, value)


def binding(bound: ast.Binder, _: Token, value: ast.Expr) -> tuple[ast.Binder, ast.Expr]:
    return bound, value


def binder(*parts: Any) -> ast.Binder:
    word = parts[len(parts) > 1]
    type = parts[3] if len(parts) == 5 else None
    return ast.Binder(word.span, word.text, type, implicit=parts[0].text == "{")


def arrow(*parts: Any) -> ast.Expr:
    return _operation("->", parts)


def cons(*parts: Any) -> ast.Expr:
    return _operation("::", parts)


def implication(*parts: Any) -> ast.Expr:
    return _operation("=>", parts)


def conditional(*parts: Any) -> ast.Expr:
    return _operation("if", parts)


def lookup(*parts: Any) -> ast.Expr:
    return _operation("!", parts)


def ascription(*parts: Any) -> ast.Expr:
    return _operation(":", parts)


def sequence(*parts: Any) -> ast.Expr:
    return _operation("[]", parts)


def unary(*parts: Any) -> ast.Expr:
    return _operation("not" if parts[0].text == "not" else "negate", parts)


def junction(*parts: Any) -> ast.Expr:
    """`a and b and c or d` is `and(a, b, or(c, d))`."""
    result: ast.Expr = parts[-1]
    for operator, run in groupby(range(len(parts) - 2, 0, -2), lambda at: parts[at].text):
        operands = [parts[at - 1] for at in run][::-1]
        span = _cover(operands[0], parts[-1])
        flat: list[ast.Expr] = []
        for operand in (*operands, result):  # generated specs often bracket every pair
            if isinstance(operand, ast.Operation) and operand.operator == operator:
                flat += operand.operands
            else:
                flat.append(operand)
        result = ast.Operation(span, operator, tuple(flat))
    return result


def comparison(*parts: Any) -> ast.Expr:
    tokens, operands = parts[1::2], parts[::2]
    operators = tuple([token.text.strip(".") for token in tokens])
    dotted = ["." in token.text for token in tokens]
    if isinstance(first := operands[0], ast.Comparison):  # brackets do not break a chain
        operators, operands = first.operators + operators, first.operands + operands[1:]
        dotted.append(first.pointwise)
    chains = len(set(dotted)) == 1 and any(chain.issuperset(operators) for chain in _CHAINS)
    if len(operators) > 1 and not chains:
        hint = "a chain goes one way, as in `a <= b < c`; join other comparisons with `and`"
        raise SpecError("these comparisons do not form a chain", tokens[-1].span, hint)
    return ast.Comparison(_cover(parts[0], parts[-1]), operators, operands, dotted[0])


def arithmetic(*parts: Any) -> ast.Expr:
    span, operators, operands = _cover(parts[0], parts[-1]), parts[1::2], parts[::2]
    if isinstance(first := parts[0], ast.Arithmetic):  # it is applied first, bracketed or not
        operators, operands = first.operators + operators, first.operands + operands[1:]
    return ast.Arithmetic(span, operators, operands)


def let(*parts: Any) -> ast.Expr:
    return ast.Let(_cover(parts[0], parts[-1]), parts[1:-2:2], parts[-1])


def function(*parts: Any) -> ast.Expr:
    return ast.Lambda(_cover(parts[0], parts[-1]), _all(ast.Binder, parts), parts[-1])


def quantifier(keyword: Token, *parts: Any) -> ast.Expr:
    body: ast.Expr = parts[-1]
    domain = None if isinstance(parts[-3], ast.Binder) else parts[-3]
    for bound in reversed(_all(ast.Binder, parts)):
        body = ast.Quantifier(_cover(keyword, body), keyword.text, bound, domain, body)
    return body


def application(head: ast.Expr, *parts: Any) -> ast.Expr:
    implicits = tuple([part.value for part in _all(_Implicit, parts)])
    arguments = tuple([part for part in parts if not isinstance(part, _Implicit)])
    return ast.Apply(_cover(head, parts[-1]), head, implicits, arguments)


def implicit(left: Token, value: ast.Expr, right: Token) -> _Implicit:
    return _Implicit(_cover(left, right), value)


def name(word: Token) -> ast.Expr:
    return ast.Name(word.span, word.text)


def unit(left: Token, right: Token) -> ast.Expr:
    return ast.Name(_cover(left, right), "()")


def number(word: Token) -> ast.Expr:
    if len(word.text) > MAX_DIGITS:
        raise SpecError(f"a number may have at most {MAX_DIGITS} digits", word.span)
    if isinf(float(word.text)):
        raise SpecError("this number is too large", word.span, "write `infinity` for no bound")
    return ast.Number(word.span, word.text)


def projection(value: ast.Expr, word: Token) -> ast.Expr:
    return ast.Projection(_cover(value, word), value, ast.Name(word.span, word.text[1:]))


def group(left: Token, value: ast.Expr, right: Token) -> ast.Expr:
    return value._replace(span=_cover(left, right))


def record_literal(*parts: Any) -> ast.Expr:
    return ast.RecordLiteral(_cover(parts[0], parts[-1]), _all(ast.Entry, parts))
