"""What overloaded literals, operators and binders demand of their types, and the defaults."""

from collections.abc import Sequence

from dllogic.errors import SpecError
from dllogic.typecheck import sizes
from dllogic.typecheck import types as t
from dllogic.typecheck.solver import (
    FIXED_LENGTH,
    GIVE_UP,
    LENGTHS,
    SCALARS,
    Constraint,
    Rule,
    Solver,
    drop,
)
from dllogic.typecheck.types import NAT, REAL, Con, Record, Type, Var, resolve, show

ON_NATURALS = ("+", "*")
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_OPERATORS_OF: dict[object, tuple[str, ...]] = {
    "Nat": ON_NATURALS + _COMPARISONS,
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
    elif blocker := open_dimensions(type):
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


def open_dimensions(type: Type) -> Var | None:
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


def _elements(type: Type) -> tuple[list[Type], Type]:
    """As `split`, but looks through unknown dimensions too."""
    lengths, inner = t.split(type)
    if isinstance(inner, Con) and inner.head == "Tensor":
        inner = resolve(inner.args[0])
    return lengths, inner


def _numeric(solver: Solver, c: Constraint) -> Sequence[Var]:
    """Reals and their tensors have every operator; naturals and records have some."""
    lengths, inner = _elements(c.types[0])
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


def _boolean(solver: Solver, c: Constraint) -> Sequence[Var]:
    lengths, inner = _elements(c.types[0])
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
        if blocker := open_dimensions(inner):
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


WHOLE_NUMBER = Rule(_whole_number, {SCALARS: _guess_real})
LENGTH = Rule(_length, {LENGTHS: _guess_length})
NUMERIC = Rule(_numeric, {SCALARS: _guess_real})
BOOLEAN = Rule(_boolean, {SCALARS: _guess_boolean})
TRANSPOSED = Rule(_transposed, {SCALARS: _guess_real, GIVE_UP: drop})
QUANTIFIABLE = Rule(_quantifiable, {GIVE_UP: _cannot_infer})
