"""Turn the type of a resource into its ports, refusing what cannot be bound."""

from collections.abc import Iterator
from itertools import islice

from dllogic.errors import SpecError
from dllogic.source import Span
from dllogic.typecheck import types as t
from dllogic.typecheck.signatures import Port, Resource, Size, Sort
from dllogic.typecheck.sizes import polynomial
from dllogic.typecheck.types import Atom, Con, Record, Type, resolve, show

_MAX_PORTS = 1_000
_SORTS = {t.REAL: Sort.REAL, t.BOOL: Sort.BOOL, t.NAT: Sort.INDEX, t.TEXT: Sort.TEXT}
_ALLOWED = {
    "network": "a network is a function of one argument, from reals or text to reals, "
    "as in `Tensor Real [5] -> Tensor Real [2]`",
    "dataset": "a data set holds `Real`s, `Index`es, `Nat`s, `Text`s or records of them",
    "parameter": "a parameter is a `Real`, a `Nat`, a `Bool` or an `Index`; "
    "declare a tensor as a `@dataset`",
    "neighbourhood": "a neighbourhood has type `Text -> List Text`, or the same with a record of "
    "`Text`s",
}


class Unbindable(Exception):
    """The type has no layout as tensors."""


def resource(kind: str, name: str, type: Type, inferred: bool, span: Span, at: Span) -> Resource:
    """`span` is the place of the name, and `at` that of its type."""
    if inferred and type is not t.NAT:
        raise SpecError("only a `Nat` can be inferred", at, "remove `(infer=True)`")
    try:
        inputs, outputs = _signature(kind, name, resolve(type))
    except Unbindable:
        raise SpecError(f"a @{kind} cannot have type `{show(type)}`", at, _ALLOWED[kind]) from None
    return Resource(name, kind, span, inputs, outputs, inferred)  # type: ignore[arg-type]


def _signature(kind: str, name: str, type: Type) -> tuple[tuple[Port, ...], tuple[Port, ...]]:
    inputs: tuple[Port, ...] = ()
    if kind in ("network", "neighbourhood"):
        if not isinstance(type, Con) or type.head != "->":
            raise Unbindable
        inputs, type = ports(type.args[0]), resolve(type.args[1])
    if kind == "neighbourhood":
        if not isinstance(type, Con) or t.split(type)[0] != [t.ANY_LENGTH]:
            raise Unbindable
        type = type.args[0]
    outputs = ports(type, name if kind == "dataset" else None)
    given, returned = ({port.sort for port in side} for side in (inputs, outputs))
    fits = {
        "network": given and given <= {Sort.REAL, Sort.TEXT} and returned == {Sort.REAL},
        "dataset": returned and Sort.BOOL not in returned,
        "parameter": type in (t.REAL, t.NAT, t.BOOL) or t.head(type) == "Index",
        "neighbourhood": inputs == outputs and len(inputs) == 1 and given == {Sort.TEXT},
    }
    if not fits[kind]:
        raise Unbindable
    return inputs, outputs


def ports(type: Type, dataset: str | None = None) -> tuple[Port, ...]:
    """Only a data set may hold lists, whose lengths are named after it."""
    found = tuple(islice(_ports(type, (), (), dataset), _MAX_PORTS + 1))
    if len(found) > _MAX_PORTS:
        raise Unbindable
    return found


def is_stacked(record: Con) -> bool:
    """Whether a record's fields lie along one dimension of a single tensor."""
    assert isinstance(record.head, Record)
    fields = t.fields_of(record).values()
    return record.head.is_tensor or (bool(fields) and all(resolve(f) is t.TEXT for f in fields))


def _ports(
    type: Type, dims: tuple[Size, ...], path: tuple[str, ...], dataset: str | None
) -> Iterator[Port]:
    lengths, inner = t.split(type)
    lists = 0
    for length in lengths:
        if length is not t.ANY_LENGTH:
            dims += (size(length),)
        elif dataset:
            dims += (Size(((1, (f"length {'.'.join((dataset, *path))}{'[]' * lists}",)),)),)
            lists += 1
        else:
            raise Unbindable
    if not isinstance(inner, Con):
        raise Unbindable
    if inner in _SORTS:
        yield Port(_SORTS[inner], dims, None, path)
    elif inner.head == "Index":
        yield Port(Sort.INDEX, dims, size(inner.args[0]), path)
    elif not isinstance(inner.head, Record) or not inner.head.fields:
        raise Unbindable
    elif is_stacked(inner):
        first, *others = t.fields_of(inner).values()
        yield from _ports(first, (*dims, size(Con(1 + len(others)))), path, None)
    else:
        for name, field in t.fields_of(inner).items():
            yield from _ports(field, dims, (*path, name), dataset)


def size(length: Type) -> Size:
    terms = []
    for factors, coefficient in polynomial(length).items():
        names = [x.name for x in factors if isinstance(x, Atom) and x.is_parameter]
        if len(names) < len(factors):
            raise Unbindable
        terms.append((coefficient, tuple(sorted(names))))
    return Size(tuple(sorted(terms, key=lambda term: term[1], reverse=True)))
