"""Evaluate a checked expression that stands for a type, a size or a list of dimensions."""

from collections.abc import Mapping
from typing import Any

from dllogic.errors import SpecError
from dllogic.syntax import ast
from dllogic.syntax.limits import MAX_SIZE
from dllogic.typecheck import sizes
from dllogic.typecheck import types as t
from dllogic.typecheck.solver import Solver
from dllogic.typecheck.symbols import Facts, Symbol


class Static:
    def __init__(self, facts: Facts, solver: Solver) -> None:
        self._uses = facts.uses
        self._solver = solver

    def evaluate(self, expr: ast.Expr, given: Mapping[Symbol, Any] = {}) -> Any:
        """A `Type`, or a function for a synonym that awaits parameters."""
        self._solver.spend()
        match expr:
            case ast.Number() if expr.text.isdigit():
                if int(expr.text) > MAX_SIZE:
                    raise OverflowError
                return t.Con(int(expr.text))
            case ast.Name():
                symbol = self._uses[id(expr)].symbol
                if symbol.meaning is None and symbol.body is not None:
                    symbol.meaning = self.evaluate(symbol.body)
                if (value := given.get(symbol, symbol.meaning)) is not None:
                    return value
            case ast.Apply():
                value = self.evaluate(expr.function, given)
                for argument in expr.arguments:
                    if not callable(value):
                        hint = "is a type misspelt, or not declared yet?"
                        raise SpecError("this type takes no arguments", expr.function.span, hint)
                    value = value(self.evaluate(argument, given))
                return value
            case ast.Lambda():
                return self._function([b for b in expr.binders if not b.implicit], expr.body, given)
            case ast.Let():
                given = dict(given)
                for binder, bound in expr.bindings:
                    given[self._uses[id(binder)].symbol] = self.evaluate(bound, given)
                return self.evaluate(expr.body, given)
            case ast.Operation(operator=":"):
                return self.evaluate(expr.operands[0], given)
            case ast.Operation(operator="->" | "::" | "[]"):
                parts = [self.evaluate(operand, given) for operand in expr.operands]
                return (
                    t.dimensions(parts) if expr.operator == "[]" else t.Con(expr.operator, *parts)
                )
            case ast.Arithmetic() if all(token.text in "+*" for token in expr.operators):
                size, *others = (self.evaluate(operand, given) for operand in expr.operands)
                if all(_is_size(part) for part in (size, *others)):
                    for token, other in zip(expr.operators, others, strict=True):
                        size = t.Con(token.text, size, other)
                        if (known := sizes.constant(size)) is not None:
                            size = t.Con(known)
                    return size
        hint = "a size is made of numbers, constants and `Nat` parameters, with `+` and `*`"
        raise SpecError("this is part of a type, so it must be known in advance", expr.span, hint)

    def _function(
        self, binders: list[ast.Binder], body: ast.Expr, given: Mapping[Symbol, Any]
    ) -> Any:
        if not binders:
            return self.evaluate(body, given)
        symbol = self._uses[id(binders[0])].symbol
        return lambda value: self._function(binders[1:], body, {**given, symbol: value})


def _is_size(value: Any) -> bool:
    head = getattr(value, "head", None)
    return isinstance(head, int | t.Atom) or head in ("+", "*")
