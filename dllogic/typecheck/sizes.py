"""Sizes in a normal form, so that `n + n` and `2 * n` are equal."""

from collections import Counter
from itertools import product

from dllogic.syntax.limits import MAX_SIZE
from dllogic.typecheck.types import Atom, Con, Type, Var, resolve

type Polynomial = Counter[tuple[Var | Atom, ...]]

_MAX_FACTORS = 64


def polynomial(size: Type, done: dict[Type, Polynomial] | None = None) -> Polynomial:
    """The coefficient of each product of unknowns. Raises `OverflowError` past the limits."""
    size, done = resolve(size), {} if done is None else done
    if isinstance(size, Var):
        return Counter([(size,)])
    if isinstance(size.head, Atom):
        return Counter([(size.head,)])
    if size not in done:
        done[size] = result = +_expand(size, done)
        if sum(map(len, result)) > _MAX_FACTORS or result.total() > MAX_SIZE:
            raise OverflowError
    return done[size]


def _expand(size: Con, done: dict[Type, Polynomial]) -> Polynomial:
    if isinstance(size.head, int):
        return Counter({(): size.head})
    left, right = (polynomial(arg, done) for arg in size.args)
    if size.head == "+":
        return left + right
    result: Polynomial = Counter()
    for (a, j), (b, k) in product(left.items(), right.items()):
        result[tuple(sorted(a + b, key=id))] += j * k
    return result


def constant(size: Type) -> int | None:
    """The size as a number, if it has no unknown."""
    size = resolve(size)
    if isinstance(size, Con) and isinstance(size.head, int):
        return size.head
    terms = polynomial(size)
    return None if any(terms) else terms[()]
