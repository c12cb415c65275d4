"""Check a spec from top to bottom, going on after an error."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dllogic.errors import SpecError, did_you_mean
from dllogic.source import Source, Span
from dllogic.syntax import ast, parse
from dllogic.syntax.limits import MAX_ERRORS, MAX_SIZE, headroom
from dllogic.typecheck import ports, roles
from dllogic.typecheck import types as t
from dllogic.typecheck.inference import Inference, Tainted
from dllogic.typecheck.library import LOGIC
from dllogic.typecheck.scope import Scope
from dllogic.typecheck.signatures import Resource, Sort
from dllogic.typecheck.solver import Exhausted, Solver
from dllogic.typecheck.symbols import Facts, Symbol, Use
from dllogic.typecheck.types import Atom, Con, Record, Type, Var

_OPERATORS = {"Addition": "+-", "Multiplication": "*/"}
_BASE_ALLOWANCE, _STEPS_PER_CHARACTER = 300_000, 30


class Declared(NamedTuple):
    """A property or a logic. `resources` names all that it uses, `Nat` parameters included."""

    name: str
    span: Span
    resources: frozenset[str]


class CheckedSpec(NamedTuple):
    """Mappings are in the order of the file. A warning is a `SpecError` that is not raised."""

    source: Source
    resources: Mapping[str, Resource]
    properties: Mapping[str, Declared]
    logics: Mapping[str, Declared]
    warnings: Sequence[SpecError]
    errors: Sequence[SpecError]
    symbols: Mapping[str, Symbol]
    facts: Facts
    declarations: Sequence[ast.Declaration]  # keeps alive the nodes that `facts` refers to

    @property
    def diagnostics(self) -> list[tuple[str, SpecError]]:
        """Each error and warning with its severity, in the order of the file."""
        found = [("error", e) for e in self.errors] + [("warning", w) for w in self.warnings]
        return sorted(found, key=lambda pair: pair[1].span.start)


def check(source: Source) -> CheckedSpec:
    """Parse and type-check a spec. Raises its first error, which holds the others."""
    checked = analyse(source)
    if checked.errors:
        first, *others = checked.errors
        raise SpecError(first.message, first.span, first.hint, others)
    return checked


def analyse(source: Source) -> CheckedSpec:
    """As `check`, but returns the errors with all that could be learnt in spite of them."""
    with headroom:
        return _Checker(source).run()


class _Checker:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.module = parse(source)
        self.errors = self.module.errors
        self.facts = Facts({}, {}, {})
        declared = {d.name: d.span for d in reversed(self.module.declarations)}
        self.scope = Scope(self.facts, declared)
        self.solver = Solver(_BASE_ALLOWANCE + _STEPS_PER_CHARACTER * len(source.text))
        self.inference = Inference(self.facts, self.scope, self.solver, self.errors)
        self.resources: dict[str, Resource] = {}
        self.properties: dict[str, Declared] = {}
        self.logics: dict[str, Declared] = {}

    def run(self) -> CheckedSpec:
        for declaration in self.module.declarations:
            if len(self.errors) < MAX_ERRORS and self.solver.allowance >= 0:
                self._declare(declaration)
        errors = sorted(self.errors, key=lambda error: error.span.start)
        return CheckedSpec(
            self.source,
            self.resources,
            self.properties,
            self.logics,
            (self.module.warnings + self.solver.warnings)[:MAX_ERRORS],
            errors,
            self.scope.globals,
            self.facts,
            self.module.declarations,
        )

    def _declare(self, declaration: ast.Declaration) -> None:
        name, span = declaration.name, declaration.span
        symbol = Symbol(name, "broken", Var(), span)
        for part in (self.scope, self.solver, self.inference):
            part.reset()
        try:
            if not declaration.broken:
                self._check(declaration, symbol)
                self.solver.spend(len(self.scope.resources))
        except Tainted:
            pass
        except SpecError as error:
            if not self.inference.tainted:
                self.errors.append(self.inference.likely_cause or error)
        except Exhausted, RecursionError:
            hint = "give signatures to the definitions that it uses"
            self.errors.append(SpecError(f"the type of `{name}` is too complex", span, hint))
        except OverflowError:
            self.errors.append(SpecError(f"a size in `{name}` is beyond {MAX_SIZE:,}", span))
        for field in declaration.fields or ():
            self.scope.fields.setdefault(field.name, Symbol(field.name, "broken", Var()))
        symbol.resources |= self.scope.resources
        self.scope.globals.setdefault(name, symbol)
        self.facts.uses[id(declaration)] = Use(span, symbol, symbol.type, {})

    def _check(self, declaration: ast.Declaration, symbol: Symbol) -> None:
        name, span = declaration.name, declaration.span
        earlier = self.scope.globals.get(name)
        if earlier and earlier.span and earlier.kind != "broken":
            raise SpecError(f"`{name}` is declared already, on line {earlier.span.line}", span)
        role, inferred = roles.role(declaration)
        if declaration.fields is not None:
            self._record(declaration, symbol, is_tensor=role == "tensor")
        elif declaration.body:
            self._definition(declaration, declaration.body, symbol, is_property=role == "property")
        elif role and declaration.signature:
            type = symbol.type = self.inference.evaluate(declaration.signature)
            at = declaration.signature.span
            self.resources[name] = ports.resource(role, name, type, inferred, span, at)
            symbol.kind, symbol.resources = "resource", frozenset([name])
            if role == "parameter" and type is t.NAT:
                symbol.meaning = Con(Atom(name, is_parameter=True))

    def _signature(self, signature: ast.Expr, polymorphic: bool) -> Type:
        while isinstance(signature, ast.Quantifier) and signature.keyword in ("forall", "forallT"):
            self._implicit(signature.binder)
            signature = signature.body
        self.inference.collects_implicits = polymorphic
        type: Type = self.inference.evaluate(signature)
        self.inference.collects_implicits = False
        return type

    def _implicit(self, binder: ast.Binder) -> Symbol:
        kind = self.inference.evaluate(binder.type) if binder.type else Var()
        return self.inference.implicit(binder, binder.name, kind)

    def _definition(
        self, declaration: ast.Declaration, body: ast.Expr, symbol: Symbol, is_property: bool
    ) -> None:
        expected = None
        if declaration.signature:
            expected = symbol.type = self._signature(declaration.signature, not is_property)
            symbol.implicits = self.inference.implicits
            # Uses can be checked against the signature, whatever is wrong with the body.
            symbol.kind = "broken" if t.head(expected) in ("Type", "Nat") else "definition"
        found = self.inference.visit(body, expected)
        if expected or is_property or t.head(found) is LOGIC:
            self.solver.finish()
        else:
            symbol.needs = self.solver.generalise()
        if self.inference.tainted:
            raise Tainted
        if declaration.synonym and not isinstance(body, ast.Lambda):
            self.solver.unify(t.TYPE, found, body.span)
        if t.head(found) == "Type":
            symbol.meaning = self.inference.meaning(body)
        symbol.type = expected or t.substitute(found, lambda _: None)
        symbol.kind, symbol.body = "definition", body

        declared = Declared(symbol.name, declaration.span, frozenset(self.scope.resources))
        if t.head(found) is LOGIC:
            self.logics[symbol.name] = declared
        if is_property:
            lengths, element = t.split(found)
            if element is not t.BOOL or t.ANY_LENGTH in lengths or symbol.implicits:
                message = f"a @property cannot have type `{t.show(found)}`"
                at = (declaration.signature or declaration).span
                raise SpecError(message, at, "a property is a `Bool`, or a `Vector` of them")
            self.properties[symbol.name] = declared

    def _record(self, declaration: ast.Declaration, symbol: Symbol, is_tensor: bool) -> None:
        for word in declaration.supports:
            if word.text not in _OPERATORS:
                hint = did_you_mean(word.text, _OPERATORS) or "use `Addition` or `Multiplication`"
                raise SpecError(f"a record cannot support `{word.text}`", word.span, hint)
        operators = "".join(_OPERATORS[word.text] for word in declaration.supports)
        record = Record(declaration.name, is_tensor, operators)
        parameters = [self._implicit(binder) for binder in declaration.parameters]
        record.parameters = [parameter.meaning.head for parameter in parameters]
        own = Con(record, *(parameter.meaning for parameter in parameters))

        fields = declaration.fields or ()
        for field in fields:
            if field.name in record.fields or field.name in self.scope.fields:
                hint = "each field is also a function, so its name must be unique"
                raise SpecError(f"there is a field `{field.name}` already", field.span, hint)
            record.fields[field.name] = self.inference.evaluate(field.value)
        if is_tensor:
            self._check_stackable(declaration, record)
        for field in fields:
            projection = t.function(own, record.fields[field.name])
            entry = Symbol(field.name, "field", projection, field.span)
            entry.implicits, entry.resources = parameters, frozenset(self.scope.resources)
            self.scope.fields[field.name], self.scope.records[field.name] = entry, record
        for parameter in parameters:
            if isinstance(t.resolve(parameter.type), Var):
                self.solver.unify(t.TYPE, parameter.type, declaration.span)
        symbol.type = t.function(*(parameter.type for parameter in parameters), t.TYPE)
        symbol.kind, symbol.meaning = "definition", _constructor(record, ())

    def _check_stackable(self, declaration: ast.Declaration, record: Record) -> None:
        if not declaration.fields:
            raise SpecError("a @tensor record needs at least one field", declaration.span)
        layouts = set()
        for field in declaration.fields:
            try:
                layouts.add(found := ports.ports(record.fields[field.name]))
            except ports.Unbindable:
                found = ()
            if [(p.sort, p.path) for p in found] != [(Sort.REAL, ())] or len(layouts) > 1:
                message = "the fields of a @tensor record must be reals of one shape"
                raise SpecError(message, field.value.span)


def _constructor(record: Record, given: tuple[Type, ...]) -> Any:
    if len(given) == len(record.parameters):
        return Con(record, *given)
    return lambda argument: _constructor(record, (*given, argument))
