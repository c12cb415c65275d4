"""The rules of binary operators, whose operands agree unless one of them is a scalar."""

from collections.abc import Sequence

from dllogic.errors import SpecError
from dllogic.typecheck import types as t
from dllogic.typecheck.rules import NUMERIC, ON_NATURALS, open_dimensions
from dllogic.typecheck.solver import (
    FIXED_LENGTH,
    LIKE_FACTOR,
    LIKE_PARTNER,
    LIKE_SCALAR,
    Constraint,
    Rule,
    Solver,
)
from dllogic.typecheck.types import NAT, REAL, Con, Type, Var, resolve, show

_SCALING = ("*", "/", "^")


def _is_scalar(type: Type) -> bool:
    return type is REAL or type is NAT or (isinstance(type, Var) and type.is_number)


def _counts(type: Type) -> bool:
    return t.head(type) in ("Nat", "Index")


def _unknown(*types: Type) -> list[Var]:
    """The variables that hide whether each type is a scalar."""
    return [v for type in types if not _is_scalar(type) and (v := open_dimensions(type))]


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
        whole = REAL not in (a, b) and c.detail in ON_NATURALS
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
            whole = _counts(element) and scalar is not REAL
            if isinstance(scalar, Var):
                solver.unify(NAT if whole else REAL, scalar, c.span)
            if not whole:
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
    counts = [_counts(a), _counts(b)]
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


_ALIKE = {
    LIKE_PARTNER: _guess_like_partner,
    LIKE_FACTOR: _guess_like_factor,
    LIKE_SCALAR: _guess_alike,
}

ARITHMETIC = Rule(_arithmetic, _ALIKE)
COMPARISON = Rule(_comparison, _ALIKE)
