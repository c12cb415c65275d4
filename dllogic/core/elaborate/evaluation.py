"""The evaluator: one method for each form of expression."""

from collections.abc import Callable, Hashable
from fractions import Fraction
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from dllogic.core import build
from dllogic.core.elaborate import folds, layout, operators, resources, sequences, work
from dllogic.core.elaborate.builtins import REDUCTIONS, builtin
from dllogic.core.elaborate.instances import Instance
from dllogic.core.elaborate.values import (
    UNIT,
    Function,
    Unsupported,
    Value,
    apply,
    level_of,
    node,
    struct,
)
from dllogic.core.graph import Axis, Node, Op, Relation, Variable
from dllogic.errors import SpecError
from dllogic.syntax import ast
from dllogic.typecheck import CheckedSpec
from dllogic.typecheck import types as t
from dllogic.typecheck.inference import takes_start_value
from dllogic.typecheck.library import LOGIC
from dllogic.typecheck.signatures import Sort
from dllogic.typecheck.symbols import Symbol, Use

_FINITE = {"forall": Op.ALL, "exists": Op.ANY, "forallIndex": Op.ALL, "existsIndex": Op.ANY}
#: The first operand that settles a connective, and the value that it then has.
_SETTLES = {
    "and": (build.FALSE, build.FALSE),
    "or": (build.TRUE, build.TRUE),
    "=>": (build.FALSE, build.TRUE),
}


class Frame(NamedTuple):
    """The locals of one call, and the types of the definition that it belongs to."""

    values: dict[Symbol, Value]
    types: Instance


class Evaluator:
    def __init__(self, checked: CheckedSpec, root: Instance) -> None:
        self._checked, self._root = checked, root
        self._uses, self._numbers, self._captures = checked.facts
        self._globals: dict[tuple[Symbol, Instance], Value] = {}
        self._closures: dict[Hashable, Function] = {}

    def definition(self, symbol: Symbol, types: Instance) -> Value:
        if (symbol, types) not in self._globals:
            self._globals[symbol, types] = self._global(symbol, types)
        return self._globals[symbol, types]

    def _global(self, symbol: Symbol, types: Instance) -> Value:
        if symbol.kind == "resource":
            return resources.value(self._checked.resources[symbol.name], symbol.type, self._root)
        if symbol.kind == "field":
            return Function(1, lambda record: sequences.field(record, symbol.name))
        if symbol.kind == "library":
            return builtin(symbol.name)
        return self.evaluate(symbol.body, Frame({}, types)) if symbol.body else UNIT

    def evaluate(self, expr: ast.Expr, frame: Frame) -> Value:
        work.spend()
        key = expr.operator if isinstance(expr, ast.Operation) else type(expr)
        try:
            value = _RULES[key](self, expr, frame)
        except Unsupported as fault:
            raise SpecError(fault.message, expr.span, fault.hint) from None
        return build.located(value, expr.span) if isinstance(value, Node) else value

    def _name(self, expr: ast.Name, frame: Frame) -> Value:
        use = self._uses[id(expr)]
        symbol = use.symbol
        if symbol.kind == "local":
            return frame.values[symbol]
        if symbol.kind == "implicit":
            return _reified(frame.types.concrete(symbol.meaning), frame.types.concrete(use.type))
        if symbol.kind == "library" and symbol.name in _FINITE:
            return _finite_quantifier(use, frame.types)
        generic = symbol.kind == "definition"
        return self.definition(symbol, frame.types.inner(use.instance) if generic else self._root)

    def _number(self, expr: ast.Number, frame: Frame) -> Value:
        if not expr.text.isdigit():
            # Reading `1e-999999999` exactly would take a gigabyte, to end as the float 0.
            return Fraction(expr.text) if float(expr.text) else Fraction(0)
        type, value = frame.types.concrete(self._numbers[id(expr)]), int(expr.text)
        limit = t.head(type.args[0]) if type.head == "Index" else None
        if isinstance(limit, int) and value >= limit:
            raise Unsupported(f"index {value} is out of range, as the size here is {limit}")
        return operators.natural(value) if type.head in ("Index", "Nat") else Fraction(value)

    def _apply(self, expr: ast.Apply, frame: Frame) -> Value:
        function = self.evaluate(expr.function, frame)
        arguments = [self.evaluate(argument, frame) for argument in expr.arguments]
        use = self._uses.get(id(expr.function))
        reduction = (
            REDUCTIONS.get(use.symbol.name) if use and use.symbol.kind == "library" else None
        )
        if reduction and len(arguments) == 2:  # an older form, with a start value
            return folds.joined(reduction, node(apply(function, arguments[1])), arguments[0])
        return UNIT if function is UNIT else apply(function, *arguments)

    def _closure(self, expr: ast.Lambda | ast.Quantifier, frame: Frame) -> Function:
        """A lambda, or the body of a quantifier as a function of its binder."""
        captured = {symbol: frame.values[symbol] for symbol in self._captures[id(expr)]}
        work.spend(elements=4 * len(captured))
        key = (id(expr), frame.types, *captured.values())
        if key not in self._closures:
            binders = expr.binders if isinstance(expr, ast.Lambda) else [expr.binder]
            parameters = [self._uses[id(b)].symbol for b in binders if not b.implicit]

            def body(*arguments: Value) -> Value:
                values = captured | dict(zip(parameters, arguments, strict=True))
                return self.evaluate(expr.body, Frame(values, frame.types))

            self._closures[key] = Function(len(parameters), body, level_of(captured.values()))
        return self._closures[key]

    def _lambda(self, expr: ast.Lambda, frame: Frame) -> Value:
        function = self._closure(expr, frame)
        return function if function.arity else function.body()

    def _let(self, expr: ast.Let, frame: Frame) -> Value:
        for binder, value in expr.bindings:
            frame.values[self._uses[id(binder)].symbol] = self.evaluate(value, frame)
        return self.evaluate(expr.body, frame)

    def _quantifier(self, expr: ast.Quantifier, frame: Frame) -> Value:
        body, binder = self._closure(expr, frame), expr.binder
        if expr.domain:
            elements = self.evaluate(expr.domain, frame)
            if expr.keyword == "foreach":
                return folds.mapped(body, elements)
            return folds.over_list(_FINITE[expr.keyword], body, elements, binder.name, binder.span)
        type = frame.types.concrete(self._uses[id(binder)].type)
        if expr.keyword == "foreach":
            return sequences.tabulate(layout.size(type.args[0]), partial(apply, body), body.level)
        op = _FINITE[expr.keyword]
        if type.head == "Index":
            return _over_indices(op, layout.size(type.args[0]), body)
        shape = layout.shape(type, frame.types)
        variable = Variable(body.level + 1, binder.name, Sort.REAL, shape, binder.span)
        claim = node(apply(body, layout.unpack(type, [build.bound(variable)])))
        return build.quantifier(folds.QUANTIFIERS[op], [variable], claim)

    def _arithmetic(self, expr: ast.Arithmetic, frame: Frame) -> Value:
        value = self.evaluate(expr.operands[0], frame)
        for token, operand in zip(expr.operators, expr.operands[1:], strict=True):
            op = operators.SYMBOLS[token.text]
            value = operators.arithmetic(op, value, self.evaluate(operand, frame))
        return value

    def _comparison(self, expr: ast.Comparison, frame: Frame) -> Value:
        compare = operators.compare_each if expr.pointwise else operators.compare
        pairs = pairwise(self._operands(expr, frame))
        links = [compare(Relation(x), *pair) for x, pair in zip(expr.operators, pairs, strict=True)]
        for link in links:
            _locate_comparison(link, expr)
        return operators.connective("and", *links) if len(links) > 1 else links[0]

    def _connective(self, expr: ast.Operation, frame: Frame) -> Value:
        """A constant cuts it short, so `n > 1 => x ! 1 > 0` is fine when `n` is 1."""
        settles, result = _SETTLES.get(expr.operator, (None, build.TRUE))
        operands = []
        for operand in expr.operands:
            operands.append(self.evaluate(operand, frame))
            if operands[-1] is settles and (expr.operator != "=>" or len(operands) == 1):
                return result
        return operators.connective(expr.operator, *operands)

    def _conditional(self, expr: ast.Operation, frame: Frame) -> Value:
        condition, branches = node(self.evaluate(expr.operands[0], frame)), expr.operands[1:]
        if condition.op is Op.CONST:
            return self.evaluate(branches[condition is build.FALSE], frame)
        return sequences.choose(condition, *[self.evaluate(branch, frame) for branch in branches])

    def _operands(self, expr: ast.Operation | ast.Comparison, frame: Frame) -> list[Value]:
        return [self.evaluate(operand, frame) for operand in expr.operands]

    def _strict(self, expr: ast.Operation, frame: Frame) -> Value:
        return _STRICT[expr.operator](*self._operands(expr, frame))

    def _ascription(self, expr: ast.Operation, frame: Frame) -> Value:
        return self.evaluate(expr.operands[0], frame)

    def _record(self, expr: ast.RecordLiteral, frame: Frame) -> Value:
        fields = {entry.name: self.evaluate(entry.value, frame) for entry in expr.entries}
        if fields.keys() == LOGIC.fields.keys():
            for entry in filter(takes_start_value, expr.entries):
                unit = "trueElement" if entry.name == "reduceConjunction" else "falseElement"
                fields[entry.name] = apply(fields[entry.name], fields[unit])
        return struct(fields)

    def _projection(self, expr: ast.Projection, frame: Frame) -> Value:
        return sequences.field(self.evaluate(expr.record, frame), expr.field.text)


def _locate_comparison(link: Value, expr: ast.Comparison) -> None:
    """Give a place to one link of a chain, and to the comparison under its reduction."""
    if isinstance(link, Node):
        build.located(link, expr.span)
        if link.op in sequences.CONNECTIVES:
            build.located(link.args[0], expr.span)


def _over_indices(op: Op, size: int, body: Value) -> Node:
    axis = Axis(level_of([body]) + 1, size)
    return build.reduce(op, [axis], node(apply(body, build.bound(axis))))


def _finite_quantifier(use: Use, types: Instance) -> Function:
    """`forallIndex` and `existsIndex`, which take their size from their type."""
    (size,) = use.instance.values()
    op = _FINITE[use.symbol.name]
    return Function(1, partial(_over_indices, op, layout.size(types.concrete(size))))


def _reified(meaning: t.Con, kind: t.Con) -> Value:
    """An implicit parameter as a value: a size, a list of sizes, or a type."""
    if kind is t.NAT:
        return layout.size(meaning)
    if kind.head != "Vector":
        return UNIT
    lengths, rest = t.split(t.tensor(t.REAL, meaning))
    return sequences.literal([*map(layout.size, lengths if rest is t.REAL else [rest])])


_STRICT: dict[str, Callable[..., Value]] = {
    "negate": partial(operators.arithmetic, Op.NEG),
    "!": sequences.at,
    "[]": lambda *parts: sequences.literal(parts),
    "::": lambda first, rest: sequences.literal([first, *sequences.items(rest)]),
    "->": lambda *_: UNIT,
}
_RULES: dict[type | str, Callable[[Evaluator, Any, Frame], Value]] = {
    ast.Name: Evaluator._name,
    ast.Number: Evaluator._number,
    ast.Apply: Evaluator._apply,
    ast.Lambda: Evaluator._lambda,
    ast.Let: Evaluator._let,
    ast.Quantifier: Evaluator._quantifier,
    ast.Arithmetic: Evaluator._arithmetic,
    ast.Comparison: Evaluator._comparison,
    ast.RecordLiteral: Evaluator._record,
    ast.Projection: Evaluator._projection,
    **dict.fromkeys(["and", "or", "=>", "not"], Evaluator._connective),
    **dict.fromkeys(_STRICT, Evaluator._strict),
    "if": Evaluator._conditional,
    ":": Evaluator._ascription,
}
