"""The values of the library's names."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial

from dllogic.core import build
from dllogic.core.elaborate import folds, sequences
from dllogic.core.elaborate.operators import SYMBOLS, arithmetic, compare
from dllogic.core.elaborate.sequences import at, items, length, reduce, tabulate
from dllogic.core.elaborate.values import (
    UNIT,
    Function,
    Items,
    Unsupported,
    Value,
    is_tensor,
    known,
    level_of,
    node,
)
from dllogic.core.graph import Axis, Op, Relation
from dllogic.typecheck.library import COMPARISON_NAMES, OPERATOR_NAMES

REDUCTIONS = {
    "reduceAdd": Op.SUM,
    "reduceMul": Op.PRODUCT,
    "reduceMin": Op.LEAST,
    "reduceMax": Op.GREATEST,
    "reduceAnd": Op.ALL,
    "reduceOr": Op.ANY,
}

# Norms below 1e-8 count as 1e-8, as in torch.nn.functional.cosine_similarity.
_LEAST_SQUARED_NORM = Fraction(1, 10**16)


def _natural(value: Value) -> int:
    number = known(value)
    if number is None:
        raise Unsupported("a size must be known in advance")
    return number


def _const(value: Value, dimensions: Value) -> Value:
    sizes = tuple(map(_natural, items(dimensions)))
    if is_tensor(value) and not node(value).shape:
        return build.fill(node(value), sizes) if sizes else value
    for size in reversed(sizes):
        value = _repeated(value, size)
    return value


def _repeated(value: Value, size: int) -> Value:
    return tabulate(size, lambda _: value, level_of([value]))


def _transpose(tensor: Value) -> Value:
    sizes, inner = [], tensor
    while sequences.is_sequence(inner):
        sizes.append(length(inner))
        inner = at(inner, build.bound(Axis(level_of([inner]) + 1, sizes[-1])))

    def rest(positions: tuple[Value, ...]) -> Value:
        if len(positions) < len(sizes):
            level = level_of([tensor, *positions])
            return tabulate(sizes[-1 - len(positions)], lambda i: rest((i, *positions)), level)
        element = tensor
        for position in positions:
            element = at(element, position)
        return element

    return rest(())


def _dot(a: Value, b: Value) -> Value:
    return reduce(Op.SUM, arithmetic(Op.MUL, a, b))


def _mean(tensor: Value) -> Value:
    return arithmetic(Op.DIV, reduce(Op.SUM, tensor), Fraction(math.prod(node(tensor).shape)))


def _log_softmax(logits: Value) -> Value:
    return arithmetic(Op.SUB, logits, reduce(Op.LOGSUMEXP, logits))


def _cosine(a: Value, b: Value) -> Value:
    # The floor is under the root, whose gradient is infinite at zero.
    norms = [
        arithmetic(Op.SQRT, arithmetic(Op.MAX, _dot(x, x), _LEAST_SQUARED_NORM)) for x in (a, b)
    ]
    return arithmetic(Op.DIV, _dot(a, b), arithmetic(Op.MUL, *norms))


_UNARY: dict[str, Callable[..., Value]] = {
    **{name: partial(arithmetic, Op[name.upper()]) for name in ("abs", "exp", "log", "sqrt")},
    **{name: partial(reduce, op) for name, op in REDUCTIONS.items()},
    "bigAnd": partial(reduce, Op.ALL),
    "bigOr": partial(reduce, Op.ANY),
    "reduceMean": _mean,
    "logSumExp": partial(reduce, Op.LOGSUMEXP),
    "logSoftmax": _log_softmax,
    "softmax": lambda v: arithmetic(Op.EXP, _log_softmax(v)),
    "normL1": lambda v: reduce(Op.SUM, arithmetic(Op.ABS, v)),
    "normL2": lambda v: arithmetic(Op.SQRT, _dot(v, v)),
    "normLInf": lambda v: reduce(Op.GREATEST, arithmetic(Op.ABS, v)),
    "transpose": _transpose,
    "indices": lambda size: tabulate(_natural(size), lambda position: position, -1),
}
_BINARY: dict[str, Callable[..., Value]] = {
    **{name: partial(arithmetic, SYMBOLS[symbol]) for name, symbol in OPERATOR_NAMES.items()},
    **{name: partial(compare, Relation(symbol)) for name, symbol in COMPARISON_NAMES.items()},
    "min": partial(arithmetic, Op.MIN),
    "max": partial(arithmetic, Op.MAX),
    "dot": _dot,
    "cosineSimilarity": _cosine,
    "cosineDistance": lambda a, b: arithmetic(Op.SUB, Fraction(1), _cosine(a, b)),
    "const": _const,
    "map": folds.mapped,
    "append": lambda xs, ys: sequences.literal(items(xs) + items(ys)),
    "forallInList": partial(folds.over_list, Op.ALL),
    "existsInList": partial(folds.over_list, Op.ANY),
    "typeAnn": lambda _, value: value,
}
_TERNARY: dict[str, Callable[..., Value]] = {"fold": folds.fold, "zipWith": folds.mapped}
_CONSTANTS: dict[str, Value] = {
    "True": build.TRUE,
    "False": build.FALSE,
    "infinity": build.real(math.inf),
    "nil": Items(()),
}


def builtin(name: str) -> Value:
    """A new value each time, since functions remember their results. Types are all `UNIT`."""
    for arity, table in enumerate((_UNARY, _BINARY, _TERNARY), 1):
        if name in table:
            return Function(arity, table[name])
    return _CONSTANTS.get(name, UNIT)
