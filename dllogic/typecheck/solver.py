"""Unification, and the queue of constraints that wait for a type to become known."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from dllogic.errors import SpecError
from dllogic.source import Span
from dllogic.typecheck import types as t
from dllogic.typecheck.sizes import polynomial
from dllogic.typecheck.types import Atom, Con, Substitution, Type, Var, resolve, show


class Rule(NamedTuple):
    """`attempt` returns the variables that it still waits for: none once the constraint holds.

    When nothing more follows, the `defaults` guess. Each is keyed by its turn.
    """

    attempt: Callable[[Solver, Constraint], Sequence[Var]]
    defaults: Mapping[int, Callable[[Solver, Constraint], None]]


class Constraint:
    __slots__ = ("detail", "done", "rule", "span", "types")

    def __init__(self, rule: Rule, types: Sequence[Type], detail: str, span: Span) -> None:
        self.rule = rule
        self.types = types
        self.detail = detail  # an operator, a literal or a name
        self.span = span
        self.done = False


class Need(NamedTuple):
    """A constraint in a polymorphic type, which each use must meet afresh."""

    rule: Rule
    types: Sequence[Type]
    detail: str = ""


class Exhausted(Exception):
    """The allowance of work is spent."""


class Solver:
    """Solves one declaration at a time, within an allowance of work for the whole spec."""

    def __init__(self, allowance: int) -> None:
        self.allowance = allowance
        self.warnings: list[SpecError] = []
        self.settled: set[Hashable] = set()  # for a rule to note what it need not check again
        self._pending: list[Constraint] = []
        self._woken: list[Constraint] = []

    def spend(self, steps: int = 1) -> None:
        self.allowance -= steps
        if self.allowance < 0:
            raise Exhausted

    def reset(self) -> None:
        self._pending, self._woken = [], []

    def require(self, rule: Rule, span: Span, detail: str, *types: Type) -> None:
        constraint = Constraint(rule, types, detail, span)
        self._attempt(constraint)
        if not constraint.done:
            self._pending.append(constraint)

    def _attempt(self, constraint: Constraint) -> None:
        self.spend()
        blockers = constraint.rule.attempt(self, constraint)
        constraint.done = not blockers
        for blocker in blockers:
            if blocker.value is None:
                blocker.waiting[constraint] = None
            else:
                self._woken.append(constraint)

    def propagate(self) -> None:
        while self._woken:
            woken, self._woken = self._woken, []
            for constraint in woken:
                if not constraint.done:
                    self._attempt(constraint)

    def generalise(self) -> list[Need]:
        """What is still open, each once, for the uses of a definition without a signature."""
        self.propagate()
        needs: dict[Hashable, Need] = {}
        for c in self._pending:
            if not c.done:
                key = (id(c.rule), c.detail, *map(resolve, c.types))
                needs[key] = Need(c.rule, c.types, c.detail)
        return list(needs.values())

    def finish(self) -> None:
        """Guess what is still open, the safest guesses first. The last guess is an error."""
        self.propagate()
        turn = 0
        while self._pending:
            self._pending = [c for c in self._pending if not c.done]
            self.spend(len(self._pending))
            progress = False
            for constraint in self._pending:
                if not constraint.done and (guess := constraint.rule.defaults.get(turn)):
                    guess(self, constraint)
                    progress |= bool(self._woken)
                    self.propagate()
            turn = 0 if progress else turn + 1

    def instantiate(
        self, type: Type, needs: Iterable[Need], atoms: Sequence[Atom], span: Span
    ) -> tuple[Type, Substitution]:
        """A copy of a polymorphic type, and what its variables became."""
        fresh: Substitution = {atom: Var() for atom in atoms}

        def replace(unknown: Var | Atom) -> Type | None:
            self.spend(2)
            if isinstance(unknown, Var) and unknown not in fresh:
                fresh[unknown] = Var()
            return fresh.get(unknown)

        for need in needs:
            types = [t.substitute(part, replace) for part in need.types]
            self.require(need.rule, span, need.detail, *types)
        return t.substitute(type, replace), fresh

    def unify(self, expected: Type, found: Type, span: Span) -> None:
        if expected is not found and not self._match(expected, found, span):
            message = f"expected `{show(expected)}`, but this has type `{show(found)}`"
            raise SpecError(message, span, _hint(expected, found))

    def _match(self, a: Type, b: Type, span: Span) -> bool:
        self.spend()
        a, b = resolve(a), resolve(b)
        if a is b:
            return True
        if isinstance(b, Var) and not (isinstance(a, Var) and len(a.waiting) <= len(b.waiting)):
            a, b = b, a  # of two variables, the one with fewer constraints to move is bound
        if isinstance(a, Var):
            return self._bind(a, b)
        assert isinstance(b, Con)
        if a.head in ("+", "*") or b.head in ("+", "*"):
            if t.ANY_LENGTH in (a, b):
                return False
            self.require(SAME_SIZE, span, "", a, b)
            return True
        if a.head == b.head:
            return all(self._match(x, y, span) for x, y in zip(a.args, b.args, strict=True))
        if b.head == "Tensor":
            a, b = b, a
        return a.head == "Tensor" and self._match_tensor(a, b, span)

    def _match_tensor(self, open: Con, other: Con, span: Span) -> bool:
        """Learn the dimensions of `Tensor e ds` from a type that is not of that form."""
        element, dimensions = open.args
        lengths, inner = t.split(other)
        if t.ANY_LENGTH in lengths or not isinstance(resolve(dimensions), Var):
            return False
        for length in lengths:
            self.require(FIXED_LENGTH, span, "", length)
        rest: Type = Var() if isinstance(inner, Var) or inner.head == "Tensor" else t.NIL
        return self._match(dimensions, t.dimensions(lengths, rest), span) and self._match(
            t.tensor(element, rest), inner, span
        )

    def _bind(self, variable: Var, type: Type) -> bool:
        if isinstance(type, Var):
            if variable.is_number:
                self.mark_number(type)
        elif type.open and self._occurs(variable, type):
            return False
        variable.value = type
        self._woken += variable.waiting
        return True

    def mark_number(self, variable: Var) -> None:
        """Note that a variable is the type of a literal, and so of a scalar."""
        if not variable.is_number:
            variable.is_number = True
            self._woken += variable.waiting

    def _occurs(self, variable: Var, type: Type) -> bool:
        seen, stack = set(), [type]
        while stack:
            self.spend()
            part = resolve(stack.pop())
            if isinstance(part, Con) and part.open and part not in seen:
                stack += part.args
            seen.add(part)
        return variable in seen


def _hint(expected: Type, found: Type) -> str | None:
    wanted, got = t.head(expected), t.head(found)
    if got == "->" and wanted != "->":
        return "it is a function, so an argument may be missing"
    if wanted == got == "Index":
        return "an index must have exactly the size of its dimension"
    if wanted == got == "Vector":
        lengths = t.split(expected)[0][0], t.split(found)[0][0]
        if lengths.count(t.ANY_LENGTH) == 1:
            return "a `List` has no fixed length, so it is not a `Vector` or a `Tensor`"
        return "the shapes and the elements must agree"
    if wanted == "Type":
        return "`->` builds a type; implication is `=>`" if got == "Bool" else None
    if got == "Vector":
        return "take one element with `! i`"
    if wanted == "Vector":
        return "build a tensor with `[a, b]`, `foreach` or `const`"
    if wanted == "Index":
        return "an index is a whole number, a label or the variable of a `forall` or `foreach`"
    if (wanted, got) == ("Bool", "Real"):
        return "compare it with something, as in `x > 0`"
    return None


def _same_size(solver: Solver, c: Constraint) -> Sequence[Var]:
    gap = polynomial(c.types[0]).copy()
    gap.subtract(polynomial(c.types[1]))
    terms = {factors: k for factors, k in gap.items() if k}
    unknown = [x for factors in terms for x in factors if isinstance(x, Var)]
    if len(unknown) == 1 and (slope := terms.get((unknown[0],))):
        rest = {factors: k for factors, k in terms.items() if unknown[0] not in factors}
        if all(k % slope == 0 and k * slope < 0 for k in rest.values()):
            value: Type = Con(-rest.pop((), 0) // slope)
            for factors, k in rest.items():
                term = Con(-k // slope)
                for atom in factors:
                    term = Con("*", term, Con(atom) if isinstance(atom, Atom) else atom)
                value = Con("+", value, term)
            solver.unify(unknown[0], value, c.span)
            return ()
    elif unknown or not terms:
        return unknown
    raise SpecError(f"the sizes `{show(c.types[0])}` and `{show(c.types[1])}` differ", c.span)


def _fixed_length(_: Solver, c: Constraint) -> Sequence[Var]:
    length = resolve(c.types[0])
    if length is t.ANY_LENGTH:
        hint = "use `forall x in xs`, `map` or `fold` on a list, or declare it as a `Vector`"
        raise SpecError("this needs a `Vector` or a `Tensor`, not a `List`", c.span, hint)
    return [length] if isinstance(length, Var) else ()


def drop(_: Solver, c: Constraint) -> None:
    """The default of a constraint that only rules things out."""
    c.done = True


def _undecided_sizes(_: Solver, c: Constraint) -> None:
    message = f"cannot tell whether `{show(c.types[0])}` equals `{show(c.types[1])}`"
    raise SpecError(message, c.span, "add a signature that gives the sizes")


# The turns at which guesses are made.
LENGTHS, LIKE_PARTNER, LIKE_FACTOR, LIKE_SCALAR, SCALARS, GIVE_UP = range(6)

SAME_SIZE = Rule(_same_size, {GIVE_UP: _undecided_sizes})
FIXED_LENGTH = Rule(_fixed_length, {GIVE_UP: drop})
