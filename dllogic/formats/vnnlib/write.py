"""The text of a query: a box of inputs, and a condition on the outputs."""

from collections.abc import Iterator, Sequence
from itertools import chain, product
from math import prod
from typing import Literal, NamedTuple

import numpy as np

from dllogic.core.graph import Shape

type Version = Literal[1, 2]

# Most verifiers read one disjunction of conjunctions. Past this size the nesting is kept instead.
_MOST_DISJUNCTS = 10_000


class Output(NamedTuple):
    position: int


class Above(NamedTuple):
    """`high >= low`, or `high > low` if strict. Format 1 cannot say the latter."""

    high: Output | float
    low: Output | float
    strict: bool = False


class Junction(NamedTuple):
    connective: Literal["and", "or"]
    operands: tuple[Condition, ...]


type Condition = Above | Junction | bool


def junction(connective: Literal["and", "or"], operands: Sequence[Condition]) -> Condition:
    """Flat, and with no constant inside."""
    unit = connective == "and"
    if any(operand is (not unit) for operand in operands):
        return not unit
    parts = (
        x.operands if isinstance(x, Junction) and x.connective == connective else [x]
        for x in operands
        if x is not unit
    )
    flat = tuple(chain.from_iterable(parts))
    return Junction(connective, flat) if len(flat) > 1 else flat[0] if flat else unit


class Problem(NamedTuple):
    """Is there an input between `lower` and `upper` whose output meets the condition?"""

    input_shape: Shape
    output_shape: Shape
    lower: Sequence[float]
    upper: Sequence[float]
    condition: Condition


def query_text(problem: Problem, version: Version, comment: str) -> str:
    shapes = {"X": (1, *problem.input_shape), "Y": (1, *problem.output_shape)}
    if version == 1:
        names = {v: [f"{v}_{i}" for i in range(prod(shape))] for v, shape in shapes.items()}
        lines = [f"(declare-const {name} Real)" for name in names["X"] + names["Y"]]
    else:
        names = {v: [f"{v}{list(i)}" for i in np.ndindex(shape)] for v, shape in shapes.items()}
        lines = [
            "(vnnlib-version <2.0>)",
            "(declare-network network",
            f"    (declare-input X real {list(shapes['X'])})",
            f"    (declare-output Y real {list(shapes['Y'])}))",
        ]

    def term(value: Output | float) -> str:
        if isinstance(value, Output):
            return names["Y"][value.position]
        return np.format_float_positional(value + 0.0, trim="0")  # some parsers know no exponent

    def written(condition: Condition) -> str:
        if isinstance(condition, Junction):
            gap = "\n    " if condition.connective == "or" else " "
            return f"({gap.join([condition.connective, *map(written, condition.operands)])})"
        assert isinstance(condition, Above)
        tie = "" if condition.strict and version == 2 else "="
        if isinstance(condition.high, Output):
            return f"(>{tie} {term(condition.high)} {term(condition.low)})"
        return f"(<{tie} {term(condition.low)} {term(condition.high)})"

    for name, low, high in zip(names["X"], problem.lower, problem.upper, strict=True):
        lines += [f"(assert (>= {name} {term(low)}))", f"(assert (<= {name} {term(high)}))"]
    lines += [f"(assert {written(part)})" for part in _assertions(problem.condition)]
    return "\n".join([f"; {' '.join(comment.split())}", *lines, ""])


def _assertions(condition: Condition) -> Iterator[Condition]:
    assert condition is not False, "a query that is plainly unsatisfiable is not written"
    if condition is True:
        return
    conjunction = isinstance(condition, Junction) and condition.connective == "and"
    parts = condition.operands if isinstance(condition, Junction) and conjunction else (condition,)
    yield from (part for part in parts if isinstance(part, Above))
    rest = junction("and", [part for part in parts if not isinstance(part, Above)])
    if rest is True:
        return
    if _count(rest) <= _MOST_DISJUNCTS:
        rest = Junction("or", tuple(Junction("and", atoms) for atoms in _disjuncts(rest)))
    yield rest


def _count(condition: Condition) -> int:
    if not isinstance(condition, Junction):
        return 1
    counts = map(_count, condition.operands)
    return sum(counts) if condition.connective == "or" else prod(counts)


def _disjuncts(condition: Condition) -> list[tuple[Condition, ...]]:
    if not isinstance(condition, Junction):
        return [(condition,)]
    parts = map(_disjuncts, condition.operands)
    if condition.connective == "or":
        return list(chain.from_iterable(parts))
    return [tuple(chain.from_iterable(choice)) for choice in product(*parts)]
