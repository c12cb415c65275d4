"""Infer the types of expressions, pushing an expected type inward so that errors land close."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from dllogic.errors import SpecError, did_you_mean
from dllogic.syntax import ast
from dllogic.syntax.limits import MAX_ERRORS, MAX_NESTING
from dllogic.syntax.mistakes import subscript, too_deep
from dllogic.typecheck import rules
from dllogic.typecheck import types as t
from dllogic.typecheck.broadcasting import ARITHMETIC, COMPARISON
from dllogic.typecheck.library import DEPENDENT, LOGIC, OPERAND_SHAPE, REDUCTIONS
from dllogic.typecheck.scope import Scope
from dllogic.typecheck.solver import FIXED_LENGTH, Solver
from dllogic.typecheck.static import Static
from dllogic.typecheck.symbols import Facts, Symbol, Use
from dllogic.typecheck.types import BOOL, REAL, TYPE, Atom, Con, Type, Var, resolve, show


class Tainted(Exception):
    """The declaration rests on an error that has been reported already."""


class Inference:
    """Each visitor takes a node and its expected type, if any, and returns the type found."""

    def __init__(self, facts: Facts, scope: Scope, solver: Solver, errors: list[SpecError]) -> None:
        self._facts, self._scope, self._solver, self._errors = facts, scope, solver, errors
        self._static = Static(facts, solver)
        self.reset()

    def reset(self) -> None:
        self.tainted = False
        self.likely_cause: SpecError | None = None  # of an error that surfaces later
        self.implicits: list[Symbol] = []  # of the current signature
        self.collects_implicits = False
        self._depth = 0
        self._callee: ast.Expr | None = None

    def visit(self, expr: ast.Expr, expected: Type | None = None) -> Type:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise too_deep(expr.span)
        key = expr.operator if isinstance(expr, ast.Operation) else type(expr)
        found = _VISITORS[key](self, expr, expected)
        if expected:
            self._solver.unify(expected, found, expr.span)
        self._solver.propagate()
        self._depth -= 1
        return found

    def evaluate(self, expr: ast.Expr, kind: Type = TYPE) -> Any:
        """The type, size or dimensions that an expression stands for."""
        self.visit(expr, kind)
        return self.meaning(expr)

    def meaning(self, expr: ast.Expr) -> Any:
        if self.tainted:
            raise Tainted
        return self._static.evaluate(expr)

    def implicit(self, binder: ast.Binder | ast.Name, name: str, kind: Type) -> Symbol:
        """Add a variable to the current signature."""
        symbol = Symbol(name, "implicit", kind, binder.span, Con(Atom(name)))
        self._facts.uses[id(binder)] = Use(binder.span, symbol, kind, {})
        self._scope.bind(name, symbol)
        self.implicits.append(symbol)
        return symbol

    def _name(self, expr: ast.Name, _: Type | None) -> Type:
        symbol = self._scope.find(expr.text)
        if not symbol and self.collects_implicits and self._is_type_variable(expr.text):
            symbol = self.implicit(expr, expr.text, Var())
        if not symbol and len(self._errors) < MAX_ERRORS:
            self._errors.append(self._scope.unknown(expr))
        if not symbol or symbol.kind == "broken":
            self.tainted = True
            return Var()
        if symbol.kind == "library" and symbol.name in DEPENDENT and expr is not self._callee:
            raise SpecError(f"`{symbol.name}` must be given its arguments here", expr.span)
        return self._use(expr, symbol)

    def _is_type_variable(self, name: str) -> bool:
        """`Imge` and `real` are far likelier to be misspelt types than variables."""
        similar = self._scope.find(name.capitalize())
        return len(name) <= 2 or not (name[0].isupper() or (similar and similar.meaning))

    def _use(self, expr: ast.Name, symbol: Symbol) -> Type:
        self._scope.use(symbol)
        type = symbol.type
        instance: t.Substitution = {}
        if symbol.kind not in ("local", "implicit") and (
            type.open or symbol.needs or symbol.implicits
        ):
            atoms = [implicit.meaning.head for implicit in symbol.implicits]
            type, instance = self._solver.instantiate(type, symbol.needs, atoms, expr.span)
        self._facts.uses[id(expr)] = Use(expr.span, symbol, type, instance)
        return type

    def _number(self, expr: ast.Number, expected: Type | None) -> Type:
        if not expr.text.isdigit():
            return REAL
        type = self._facts.numbers[id(expr)] = expected or Var()
        self._solver.require(rules.WHOLE_NUMBER, expr.span, expr.text, type)
        return type

    def _apply(self, expr: ast.Apply, _: Type | None) -> Type:
        needed = DEPENDENT.get(getattr(expr.function, "text", ""), (0,))[0]
        self._callee = expr.function if len(expr.arguments) > needed else None
        type = self.visit(expr.function)
        use = self._facts.uses.get(id(expr.function))
        if expr.implicits:
            self._supply(expr, use)
        library = use.symbol.name if use and use.symbol.kind == "library" else ""
        if library in REDUCTIONS and len(expr.arguments) == 2:  # an older form, with a start value
            type = t.function(BOOL if library in ("reduceAnd", "reduceOr") else REAL, type)
        if t.head(type) is None and not self.likely_cause:
            self.likely_cause = subscript(expr)
        for position, argument in enumerate(expr.arguments):
            if t.head(type) not in (None, "->"):
                what = "one argument too many" if position else "an argument to a non-function"
                message = f"this is {what}: what precedes it has type `{show(type)}`"
                hint = "index with `!`, and bracket compound arguments, as in `f (g x)`"
                raise SpecError(message, argument.span, hint)
            parameter, type = self._parts(type, "->", expr.function)
            self.visit(argument, parameter)
            if use and library in DEPENDENT and position == DEPENDENT[library][0]:
                variable = use.instance[DEPENDENT[library][1]]
                self._solver.unify(variable, self.meaning(argument), argument.span)
        return type

    def _supply(self, expr: ast.Apply, use: Use | None) -> None:
        """`f {2} v`"""
        if not use or len(expr.implicits) > len(use.symbol.implicits):
            raise SpecError("there is no implicit parameter for this", expr.implicits[-1].span)
        for given, implicit in zip(expr.implicits, use.symbol.implicits, strict=False):
            kind, _ = self._solver.instantiate(implicit.type, (), (), given.span)
            value = self.evaluate(given, kind)
            self._solver.unify(use.instance[implicit.meaning.head], value, given.span)

    def _parts(self, type: Type | None, head: str, at: ast.Expr) -> Sequence[Type]:
        """The two arguments of a function or vector type."""
        found = resolve(type) if type else None
        if isinstance(found, Con) and found.head == head:
            return found.args
        parts = Var(), Var()
        if type:
            self._solver.unify(Con(head, *parts), type, at.span)
        return parts

    def _bind(self, binder: ast.Binder, type: Type) -> None:
        if binder.implicit:
            raise SpecError("only a function's parameter can be implicit", binder.span)
        symbol = Symbol(binder.name, "local", type, binder.span)
        self._facts.uses[id(binder)] = Use(binder.span, symbol, type, {})
        self._scope.bind(binder.name, symbol)

    def _declared(self, binder: ast.Binder, type: Type) -> Type:
        if binder.type:
            self._solver.unify(type, self.evaluate(binder.type), binder.span)
        return type

    def _lambda(self, expr: ast.Lambda, expected: Type | None) -> Type:
        parameters, implicits = [], iter(self.implicits)
        with self._scope.block(expr):
            for binder in expr.binders:
                if binder.implicit:
                    following = next(implicits, None)
                    named = [symbol for symbol in self.implicits if symbol.name == binder.name]
                    if not (symbol := named[0] if named else following):
                        raise SpecError("the signature has no such implicit parameter", binder.span)
                    self._scope.bind(binder.name, symbol)
                    continue
                if expected and t.head(expected) not in (None, "->"):
                    message = f"`{binder.name}` is one parameter too many"
                    raise SpecError(message, binder.span, f"expected `{show(expected)}` from here")
                parameter, expected = self._parts(expected, "->", expr)
                self._bind(binder, self._declared(binder, parameter))
                parameters.append(parameter)
            return t.function(*parameters, self.visit(expr.body, expected))

    def _let(self, expr: ast.Let, expected: Type | None) -> Type:
        with self._scope.block():
            for binder, value in expr.bindings:
                self._bind(binder, self.visit(value, self._declared(binder, Var())))
            return self.visit(expr.body, expected)

    def _quantifier(self, expr: ast.Quantifier, expected: Type | None) -> Type:
        binder = expr.binder
        if expr.keyword == "forallT":
            raise SpecError("`forallT` belongs at the start of a signature", expr.span)
        type: Type = Var()
        result: Type = BOOL
        body: Type = BOOL
        if expr.domain:
            type, length = self._parts(self.visit(expr.domain), "Vector", expr.domain)
            if expr.keyword == "foreach":
                body = Var()
                result = t.vector(body, length)
        elif expr.keyword == "foreach":
            body, length = self._parts(expected if _is_vector(expected) else None, "Vector", expr)
            self._solver.require(FIXED_LENGTH, expr.span, "", length)
            type, result = t.index(length), t.vector(body, length)
        with self._scope.block(expr):
            self._bind(binder, self._declared(binder, type))
            self.visit(expr.body, body)
        if not expr.domain:
            self._solver.require(rules.QUANTIFIABLE, binder.span, binder.name, type)
        return result

    def _arithmetic(self, expr: ast.Arithmetic, _: Type | None) -> Type:
        left = self.visit(expr.operands[0])
        for token, operand in zip(expr.operators, expr.operands[1:], strict=True):
            right, result = self.visit(operand), Var()
            self._solver.require(ARITHMETIC, token.span, token.text, left, right, result)
            left = resolve(result)
        return left

    def _comparison(self, expr: ast.Comparison, _: Type | None) -> Type:
        shape = Var() if expr.pointwise else t.NIL
        common = [t.tensor(REAL, shape)] * expr.pointwise
        types = [self.visit(operand) for operand in expr.operands]
        for operator, pair in zip(expr.operators, pairwise(types), strict=True):
            self._solver.require(COMPARISON, expr.span, operator, *pair, *common)
        return t.tensor(BOOL, shape)

    def _connective(self, expr: ast.Operation, expected: Type | None) -> Type:
        type = BOOL if expected and resolve(expected) is BOOL else Var()
        for operand in expr.operands:
            self.visit(operand, type)
            self._solver.require(rules.BOOLEAN, operand.span, expr.operator, type)
        return type

    def _negate(self, expr: ast.Operation, _: Type | None) -> Type:
        type = self.visit(expr.operands[0])
        self._solver.require(rules.NUMERIC, expr.span, "-", type)
        return type

    def _conditional(self, expr: ast.Operation, expected: Type | None) -> Type:
        condition, then, otherwise = expr.operands
        self.visit(condition, BOOL)
        return self.visit(otherwise, self.visit(then, expected))

    def _lookup(self, expr: ast.Operation, _: Type | None) -> Type:
        sequence, position = expr.operands
        type = self.visit(sequence)
        if t.head(type) not in (None, "Vector", "Tensor"):
            hint = "an argument is missing" if t.head(type) == "->" else "count the `!`s"
            raise SpecError(f"cannot index this: it has type `{show(type)}`", sequence.span, hint)
        element, length = self._parts(type, "Vector", sequence)
        self._solver.require(FIXED_LENGTH, sequence.span, "", length)
        self.visit(position, t.index(length))
        return element

    def _sequence(self, expr: ast.Operation, expected: Type | None) -> Type:
        element, length = self._parts(expected if _is_vector(expected) else None, "Vector", expr)
        self._solver.require(rules.LENGTH, expr.span, str(len(expr.operands)), length)
        for operand in expr.operands:
            self.visit(operand, element)
        return t.vector(element, length)

    def _cons(self, expr: ast.Operation, _: Type | None) -> Type:
        return self.visit(expr.operands[1], t.list_of(self.visit(expr.operands[0])))

    def _function_type(self, expr: ast.Operation, _: Type | None) -> Type:
        for operand in expr.operands:
            self.visit(operand, TYPE)
        return TYPE

    def _ascription(self, expr: ast.Operation, _: Type | None) -> Type:
        return self.visit(expr.operands[0], self.evaluate(expr.operands[1]))

    def _record(self, expr: ast.RecordLiteral, expected: Type | None) -> Type:
        wanted = t.head(expected) if expected else None
        known = (self._scope.records.get(entry.name) for entry in expr.entries)
        record = wanted if isinstance(wanted, t.Record) else next(filter(None, known), None)
        if not record:
            raise self._unknown_field(expr.entries[0].name, expr.entries[0], self._scope.records)
        type = Con(record, *(Var() for _ in record.parameters))
        if expected:
            self._solver.unify(expected, type, expr.span)
        missing, outer = t.fields_of(type), self.implicits
        self.implicits = [OPERAND_SHAPE] if record is LOGIC else outer
        for entry in expr.entries:
            if entry.name not in record.fields:
                raise self._unknown_field(entry.name, entry, record.fields)
            if entry.name not in missing:
                raise SpecError(f"the field `{entry.name}` is given twice", entry.span)
            field = missing.pop(entry.name)
            if record is LOGIC and takes_start_value(entry):
                field = t.function(REAL, field)
            self.visit(entry.value, field)
        self.implicits = outer
        if missing:
            names = ", ".join(f"`{name}`" for name in missing)
            raise SpecError(f"this `{record.name}` lacks {names}", expr.span)
        return type

    def _projection(self, expr: ast.Projection, _: Type | None) -> Type:
        if not (field := self._scope.fields.get(expr.field.text)):
            raise self._unknown_field(expr.field.text, expr.field, self._scope.fields)
        if field.kind == "broken":
            raise Tainted
        record, value = self._parts(self._use(expr.field, field), "->", expr)
        self.visit(expr.record, record)
        return value

    def _unknown_field(self, name: str, at: ast.Entry | ast.Name, known: Any) -> Exception:
        if name in self._scope.fields and self._scope.fields[name].kind == "broken":
            return Tainted()
        return SpecError(f"there is no field `{name}` here", at.span, did_you_mean(name, known))


def takes_start_value(entry: ast.Entry) -> bool:
    """Whether a logic's reduction has the older form `\\start xs -> ...`."""
    binders = entry.value.binders if isinstance(entry.value, ast.Lambda) else ()
    return entry.name.startswith("reduce") and sum(not b.implicit for b in binders) == 2


def _is_vector(type: Type | None) -> bool:
    return type is not None and t.head(type) == "Vector"


_VISITORS: dict[type | str, Callable[[Inference, Any, Type | None], Type]] = {
    ast.Name: Inference._name,
    ast.Number: Inference._number,
    ast.Apply: Inference._apply,
    ast.Lambda: Inference._lambda,
    ast.Let: Inference._let,
    ast.Quantifier: Inference._quantifier,
    ast.Arithmetic: Inference._arithmetic,
    ast.Comparison: Inference._comparison,
    ast.RecordLiteral: Inference._record,
    ast.Projection: Inference._projection,
    **dict.fromkeys(["and", "or", "=>", "not"], Inference._connective),
    "negate": Inference._negate,
    "if": Inference._conditional,
    "!": Inference._lookup,
    "[]": Inference._sequence,
    "::": Inference._cons,
    "->": Inference._function_type,
    ":": Inference._ascription,
}
