"""The types of the built-in names. A spec may reuse any of these names for its own purposes."""

from typing import Any

from dllogic.typecheck import rules
from dllogic.typecheck import types as t
from dllogic.typecheck.broadcasting import ARITHMETIC, COMPARISON
from dllogic.typecheck.solver import FIXED_LENGTH, Need
from dllogic.typecheck.symbols import Symbol
from dllogic.typecheck.types import BOOL, NAT, REAL, TYPE, Atom, Con, Type, Var, function

LIBRARY: dict[str, Symbol] = {}
#: Functions with an argument that is part of their type: its position, and the variable it sets.
DEPENDENT: dict[str, tuple[int, Var]] = {}

#: Vehicle's names for its operators.
OPERATOR_NAMES = {"addTC": "+", "subTC": "-", "mulTC": "*", "divTC": "/"}
COMPARISON_NAMES = {
    "ltTC": "<",
    "leTC": "<=",
    "gtTC": ">",
    "geTC": ">=",
    "eqTC": "==",
    "neTC": "!=",
}
REDUCTIONS = ("reduceAdd", "reduceMul", "reduceMin", "reduceMax", "reduceAnd", "reduceOr")

DIMENSIONS = t.list_of(NAT)

#: The shape of the operands in the fields of a declared logic.
OPERAND_SHAPE = Symbol("dims", "implicit", DIMENSIONS, meaning=Con(Atom("dims")))
_operand = t.tensor(REAL, OPERAND_SHAPE.meaning)
_binary = ("Conjunction", "Disjunction", "LessThan", "LessEqualThan")
_binary_too = ("GreaterThan", "GreaterEqualThan", "Equal", "NotEqual")

LOGIC = t.Record("DifferentiableTensorLogic")
LOGIC.fields = {
    "trueElement": REAL,
    "falseElement": REAL,
    "pointwiseNegation": function(_operand, _operand),
    **{f"pointwise{x}": function(_operand, _operand, _operand) for x in _binary + _binary_too},
    "reduceConjunction": function(_operand, REAL),
    "reduceDisjunction": function(_operand, REAL),
}


def _declare(names: str, type: Type, *needs: Need, meaning: Any = None) -> None:
    for name in names.split():
        LIBRARY[name] = symbol = Symbol(name, "library", type, meaning=meaning)
        symbol.needs = [need._replace(detail=need.detail or name) for need in needs]


def _declare_all() -> None:
    a, b, c, n, ds = (Var() for _ in range(5))
    reals, row = t.tensor(REAL, ds), t.vector(REAL, n)
    each_a, each_b, each_c = (t.vector(element, n) for element in (a, b, c))
    fixed = Need(FIXED_LENGTH, [n])

    for simple in (REAL, BOOL, NAT, t.TEXT, t.UNIT, TYPE):
        _declare(str(simple.head), TYPE, meaning=simple)
    _declare("Rat", TYPE, meaning=REAL)
    _declare(LOGIC.name, TYPE, meaning=Con(LOGIC))
    _declare("Index", function(NAT, TYPE), meaning=t.index)
    _declare("List", function(TYPE, TYPE), meaning=t.list_of)
    _declare("Vector", function(TYPE, NAT, TYPE), meaning=lambda e: lambda k: t.vector(e, k))
    _declare("Tensor", function(TYPE, DIMENSIONS, TYPE), meaning=lambda e: lambda k: t.tensor(e, k))

    _declare("True False", BOOL)
    _declare("infinity", REAL)
    _declare("()", t.UNIT)
    _declare("nil", t.list_of(a), meaning=t.NIL)

    _declare("min max", function(a, b, c), Need(ARITHMETIC, [a, b, c]))
    for name, operator in OPERATOR_NAMES.items():
        _declare(name, function(a, b, c), Need(ARITHMETIC, [a, b, c], operator))
    for name, operator in COMPARISON_NAMES.items():
        _declare(name, function(a, b, BOOL), Need(COMPARISON, [a, b], operator))
    _declare("exp log abs sqrt", function(a, a), Need(rules.NUMERIC, [a]))
    _declare("reduceAdd reduceMul reduceMin reduceMax reduceMean", function(reals, REAL))
    _declare("logSumExp normL1 normL2 normLInf", function(reals, REAL))
    _declare("dot cosineSimilarity cosineDistance", function(reals, reals, REAL))
    _declare("softmax logSoftmax", function(row, row), fixed)
    _declare("reduceAnd reduceOr", function(t.tensor(BOOL, ds), BOOL))
    _declare("const", function(a, DIMENSIONS, t.tensor(a, ds)))
    _declare("transpose", function(a, b), Need(rules.TRANSPOSED, [a, b]))

    _declare("map", function(function(a, b), each_a, each_b))
    _declare("zipWith", function(function(a, b, c), each_a, each_b, each_c), fixed)
    _declare("fold", function(function(a, b, b), b, each_a, b))
    _declare("append", function(t.list_of(a), t.list_of(a), t.list_of(a)))
    _declare("bigAnd bigOr", function(t.vector(BOOL, n), BOOL))
    _declare("forallInList existsInList", function(function(a, BOOL), each_a, BOOL))
    finite = Need(rules.QUANTIFIABLE, [t.index(n)], "i")
    _declare("forallIndex existsIndex", function(function(t.index(n), BOOL), BOOL), finite)
    _declare("indices", function(NAT, t.vector(t.index(n), n)))
    _declare("typeAnn", function(TYPE, a, a))
    DEPENDENT.update(const=(1, ds), indices=(0, n), typeAnn=(0, a))


_declare_all()
