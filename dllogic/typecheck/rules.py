"""What overloaded literals, operators and binders demand of their types, and the defaults."""

from __future__ import annotations

from collections.abc import Sequence

from dllogic.errors import SpecError
from dllogic.typecheck import sizes
from dllogic.typecheck import types as t
from dllogic.typecheck.solver import (
    FIXED_LENGTH,
    GIVE_UP,
    LENGTHS,
    LIKE_FACTOR,
    LIKE_PARTNER,
    LIKE_SCALAR,
    SCALARS,
    Constraint,
    Rule,
    Solver,
    drop,
)
from dllogic.typecheck.types import NAT, REAL, Con, Record, Type, Var, resolve, show

_ON_NATURALS = ("+", "*")
_SCALING = ("*", "/", "^")
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_OPERATORS_OF: dict[object, tuple[str, ...]] = {
    "Nat": _ON_NATURALS + _COMPARISONS,
    "Index": _COMPARISONS,
}


def _whole_number(solver: Solver, c: Constraint) -> Sequence[Var]:
    type = resolve(c.types[0])
    if isinstance(type, Var):
        solver.mark_number(type)
        return [type]
    if type.head == "Index":
        limit = resolve(type.args[0])
        if isinstance(limit, Var):
            return [limit]
        # Against a parameter, the index is checked when its value is bound.
        size = None if limit is t.ANY_LENGTH else sizes.constant(limit)
        if size is not None and int(c.detail) >= size:
            hint = f"indices count from 0, so the last is {size - 1}" if size else None
            raise SpecError(f"index {c.detail} is out of range for size {size}", c.span, hint)
    elif blocker := _open_dimensions(type):
        return [blocker]
    elif type not in (REAL, NAT):
        hints: dict[object, str] = {
            "Vector": f"write `[{c.detail}]`, or use `const`",
            "->": "a product is written with `*`",
            "Bool": "write `True` or `False`",
        }
        hint = hints.get(type.head)
        raise SpecError(f"expected `{show(type)}`, but this is a number", c.span, hint)
    return ()


def _open_dimensions(type: Type) -> Var | None:
    """The variable that hides whether a type is a scalar."""
    if isinstance(type, Con) and type.head == "Tensor":
        type = resolve(type.args[1])
    return type if isinstance(type, Var) else None


def _guess_real(solver: Solver, c: Constraint) -> None:
    _, inner = t.split(c.types[0])
    if isinstance(inner, Con) and inner.head == "Index":
        c.done = True
    else:
        solver.unify(REAL, inner, c.span)


def _length(solver: Solver, c: Constraint) -> Sequence[Var]:
    length = resolve(c.types[0])
    if isinstance(length, Var):
        return [length]
    if length is not t.ANY_LENGTH:
        if sizes.constant(length) not in (None, int(c.detail)) or isinstance(length.head, t.Atom):
            raise SpecError(f"expected {show(length)} elements, but found {c.detail}", c.span)
        solver.unify(length, Con(int(c.detail)), c.span)
    return ()


def _guess_length(solver: Solver, c: Constraint) -> None:
    length = resolve(c.types[0])
    assert isinstance(length, Var)
    ragged = any(other.rule is LENGTH and other.detail != c.detail for other in length.waiting)
    only_length = all(other.rule is LENGTH for other in length.waiting)
    solver.unify(length, t.ANY_LENGTH if ragged and only_length else Con(int(c.detail)), c.span)


def _numeric(solver: Solver, c: Constraint) -> Sequence[Var]:
    """Reals and their tensors have every operator; naturals and records have some."""
    lengths, inner = t.split(c.types[0])
    if isinstance(inner, Con) and inner.head == "Tensor":
        inner = resolve(inner.args[0])
    if isinstance(inner, Var):
        return [inner]
    for length in lengths:
        solver.require(FIXED_LENGTH, c.span, "", length)
    hint = None
    if isinstance(inner.head, Record):
        if c.detail in set(inner.head.supports) or c.detail in _COMPARISONS:
            key = (c.detail, inner.head, *map(resolve, inner.args))
            if key not in solver.settled:
                for field in t.fields_of(inner).values():
                    solver.require(NUMERIC, c.span, c.detail, field)
                solver.settled.add(key)
            return ()
        hint = "a record may declare `supports Addition, Multiplication`"
    elif inner is REAL or c.detail in _OPERATORS_OF.get(inner.head, ()):
        return ()
    elif inner.head == "Index":
        hint = "indices have no arithmetic; compare them instead, as in `i < j => ...`"
    elif inner.head == "->":
        hint = "it is a function, so an argument may be missing"
    elif inner is t.BOOL:
        hint = "combine truth values with `and`, `or`, `not` and `=>`"
    raise SpecError(f"`{c.detail}` does not apply to `{show(c.types[0])}`", c.span, hint)


def _is_scalar(type: Type) -> bool:
    return type is REAL or type is NAT or (isinstance(type, Var) and type.is_number)


def _unknown(*types: Type) -> list[Var]:
    """The variables that hide whether each type is a scalar."""
    return [v for type in types if not _is_scalar(type) and (v := _open_dimensions(type))]


def _arithmetic(solver: Solver, c: Constraint) -> Sequence[Var]:
    """Operands have one type, except that a scalar goes with any tensor."""
    a, b, result = map(resolve, c.types)
    if _is_scalar(result) and _unknown(a, b):
        for operand in (a, b):
            if _unknown(resolve(operand)) and isinstance(result, Con):
                solver.unify(result, operand, c.span)
        a, b = resolve(a), resolve(b)
    if blockers := _unknown(a, b):
        if len(blockers) == 1 or a is b:
            shaped = [x for x in (a, b) if not _is_scalar(x)]
            solver.unify(result, min(shaped, key=lambda x: isinstance(x, Var)), c.span)
        if a is not b:
            return [*blockers, *_unknown(resolve(result))]
    elif NAT in (a, b) and _is_scalar(a) and _is_scalar(b):
        whole = REAL not in (a, b) and c.detail in _ON_NATURALS
        for operand in (a, b):
            if isinstance(operand, Var):
                solver.unify(NAT if whole else REAL, operand, c.span)
        solver.unify(result, NAT if whole else REAL, c.span)
        return ()
    else:
        solver.unify(result, _common(solver, c, a, b), c.span)
    solver.require(NUMERIC, c.span, c.detail, result)
    return ()


def _common(solver: Solver, c: Constraint, a: Type, b: Type) -> Type:
    """The type to which two operands of known form broadcast."""
    for scalar, other in ((a, b), (b, a)):
        if _is_scalar(scalar) and t.head(other) in ("Vector", "Tensor"):
            lengths, element = t.split(other)
            for length in lengths:
                solver.require(FIXED_LENGTH, c.span, "", length)
            if isinstance(scalar, Var):
                whole = element is NAT or t.head(element) == "Index"
                solver.unify(NAT if whole else REAL, scalar, c.span)
            if resolve(scalar) is REAL and t.head(element) != "Tensor":
                solver.unify(t.tensor(REAL, Var()), other, c.span)
            return other
    try:
        solver.unify(a, b, c.span)
    except SpecError as error:
        message = f"`{c.detail}` cannot combine `{show(a)}` with `{show(b)}`"
        missing = "it is a function, so an argument may be missing"
        hint = missing if "->" in (t.head(a), t.head(b)) else error.hint
        raise SpecError(message, c.span, hint) from None
    return a


def _comparison(solver: Solver, c: Constraint) -> Sequence[Var]:
    """As arithmetic, but indices of any sizes compare. A third type receives the common one."""
    a, b = resolve(c.types[0]), resolve(c.types[1])
    if blockers := _unknown(a, b):
        return blockers
    counts = [x is NAT or t.head(x) == "Index" for x in (a, b)]
    if any(counts) and (numbers := [x for x in (a, b) if isinstance(x, Var)]):
        return numbers
    if all(counts) or {a, b} == {REAL, NAT}:
        common: Type = REAL
    else:
        common = _common(solver, c, a, b)
        solver.require(NUMERIC, c.span, c.detail, common)
    for receiver in c.types[2:]:
        solver.unify(receiver, common, c.span)
    return ()


def _guess_like_partner(solver: Solver, c: Constraint) -> None:
    if c.detail not in _SCALING:
        _copy_partner(solver, c)


def _guess_like_factor(solver: Solver, c: Constraint) -> None:
    """In `t * v` alone, `t` is a tensor as it is in Vehicle, though a scalar may be meant."""
    partner = _copy_partner(solver, c)
    if partner and c.detail in _SCALING and t.head(partner) == "Vector":
        message = f"both operands of this `{c.detail}` are taken to be `{show(partner)}`"
        hint = "give the variable a type, such as `(t : Real)`, to say which you mean"
        solver.warnings.append(SpecError(message, c.span, hint))


def _copy_partner(solver: Solver, c: Constraint) -> Type | None:
    """Take an unknown operand to be like a partner that is more than a number."""
    a, b = resolve(c.types[0]), resolve(c.types[1])
    for unknown, partner in ((a, b), (b, a)):
        if _unknown(unknown) and not _unknown(partner) and not _is_scalar(partner):
            solver.unify(partner, unknown, c.span)
            return partner
    return None


def _guess_alike(solver: Solver, c: Constraint) -> None:
    a, b = resolve(c.types[0]), resolve(c.types[1])
    if not _unknown(a, b):
        solver.unify(a if isinstance(a, Var) else b, NAT, c.span)
        return
    solver.unify(a, b, c.span)
    if _unknown(resolve(a)) or isinstance(resolve(a), Var):
        solver.unify(REAL, a, c.span)


def _boolean(solver: Solver, c: Constraint) -> Sequence[Var]:
    lengths, inner = t.split(c.types[0])
    if isinstance(inner, Con) and inner.head == "Tensor":
        inner = resolve(inner.args[0])
    if isinstance(inner, Var):
        return [inner]
    if inner is not t.BOOL or t.ANY_LENGTH in lengths:
        solver.unify(t.BOOL, c.types[0], c.span)
    return ()


def _guess_boolean(solver: Solver, c: Constraint) -> None:
    solver.unify(t.BOOL, t.split(c.types[0])[1], c.span)


def _transposed(solver: Solver, c: Constraint) -> Sequence[Var]:
    blockers = []
    for given, other in (c.types, c.types[::-1]):
        lengths, inner = t.split(given)
        if blocker := _open_dimensions(inner):
            blockers.append(blocker)
            continue
        if t.head(inner) == "Tensor":
            raise SpecError("`transpose` needs to know the number of dimensions", c.span)
        for length in lengths:
            solver.require(FIXED_LENGTH, c.span, "", length)
        solver.unify(other, t.tensor(inner, t.dimensions(lengths[::-1])), c.span)
        return ()
    return blockers


def _quantifiable(_: Solver, c: Constraint) -> Sequence[Var]:
    lengths, inner = t.split(c.types[0])
    if isinstance(inner, Con) and inner.head == "Index" and not lengths:
        lengths, inner = [resolve(inner.args[0])], REAL
    elif isinstance(inner, Con) and inner.head == "Tensor":
        lengths, inner = [*lengths, resolve(inner.args[1])], resolve(inner.args[0])
    if blockers := [part for part in (inner, *lengths) if isinstance(part, Var)]:
        return blockers
    kind = t.head(inner)
    if t.ANY_LENGTH in lengths or not (inner is REAL or getattr(kind, "is_tensor", False)):
        hint = "a variable is an `Index`, a `Real`, a tensor of reals or a `@tensor` record"
        if inner is t.TEXT:
            hint = f"range over neighbours, as in `forall {c.detail} in synonyms text`"
        message = f"cannot quantify over `{c.detail}`, which has type `{show(c.types[0])}`"
        raise SpecError(message, c.span, hint)
    return ()


def _cannot_infer(_: Solver, c: Constraint) -> None:
    what = "type" if isinstance(resolve(c.types[0]), Var) else "size"
    example = "Index 10" if t.head(c.types[0]) == "Index" else "Tensor Real [10]"
    hint = f"give it a type, as in `({c.detail} : {example})`"
    raise SpecError(f"cannot infer the {what} of `{c.detail}`", c.span, hint)


_ALIKE = {
    LIKE_PARTNER: _guess_like_partner,
    LIKE_FACTOR: _guess_like_factor,
    LIKE_SCALAR: _guess_alike,
}

WHOLE_NUMBER = Rule(_whole_number, {SCALARS: _guess_real})
LENGTH = Rule(_length, {LENGTHS: _guess_length})
NUMERIC = Rule(_numeric, {SCALARS: _guess_real})
ARITHMETIC = Rule(_arithmetic, _ALIKE)
COMPARISON = Rule(_comparison, _ALIKE)
BOOLEAN = Rule(_boolean, {SCALARS: _guess_boolean})
TRANSPOSED = Rule(_transposed, {SCALARS: _guess_real, GIVE_UP: drop})
QUANTIFIABLE = Rule(_quantifiable, {GIVE_UP: _cannot_infer})
