"""Between a value and the tensors that hold it, as `typecheck.ports` lays them out."""

from collections.abc import Iterator, Sequence

from dllogic.core import build
from dllogic.core.elaborate import sequences, work
from dllogic.core.elaborate.instances import Instance
from dllogic.core.elaborate.values import Pull, Unsupported, Value, level_of, node, struct
from dllogic.core.graph import Axis, Node, Shape
from dllogic.typecheck import types as t
from dllogic.typecheck.ports import is_stacked
from dllogic.typecheck.types import Con, Record, Type


def _holds_records(type: Type) -> bool:
    return isinstance(t.head(t.split(type)[1]), Record)


def unpack(type: Type, ports: Sequence[Node]) -> Value:
    work.spend()
    type = t.resolve(type)
    if not isinstance(type, Con) or not _holds_records(type):
        return ports[0]
    if type.head == "Vector":
        element = type.args[0]

        def row(position: Value) -> Value:
            return unpack(element, [build.at(port, node(position)) for port in ports])

        return Pull(ports[0].shape[0], row, level_of(ports))
    fields = t.fields_of(type)
    if is_stacked(type):
        ports = [build.at(ports[0], build.index(k)) for k in range(len(fields))]
    values, start = {}, 0
    for name, field in fields.items():
        end = start + _count(field)
        values[name], start = unpack(field, ports[start:end]), end
    return struct(values)


def _count(type: Type) -> int:
    _, inner = t.split(type)
    if isinstance(inner, Con) and isinstance(inner.head, Record) and not is_stacked(inner):
        return sum(map(_count, t.fields_of(inner).values()))
    return 1


def pack(type: Type, value: Value) -> Iterator[Node]:
    work.spend()
    type = t.resolve(type)
    if not isinstance(type, Con) or not _holds_records(type):
        yield node(value)
    elif type.head == "Vector":
        axis = Axis(level_of([value]) + 1, sequences.length(value))
        for port in pack(type.args[0], sequences.at(value, build.bound(axis))):
            yield build.foreach(axis, port)
    else:
        fields = t.fields_of(type).items()
        ports = [port for name, f in fields for port in pack(f, sequences.field(value, name))]
        yield from [build.stack(ports)] if is_stacked(type) else ports


def size(length: Type) -> int:
    """A size of a concrete type."""
    found = t.head(length)
    if not isinstance(found, int):
        raise _unknown_size()
    return found


def _unknown_size() -> Unsupported:
    return Unsupported("cannot infer a size that this needs", "add a signature that gives it")


def shape(type: Type, types: Instance) -> Shape:
    """The shape of a tensor, or of a stacked record."""
    lengths, inner = t.split(types.concrete(type))
    outer = tuple(map(size, lengths))
    if isinstance(inner, Con) and isinstance(inner.head, Record):
        fields = list(t.fields_of(inner).values())
        return (*outer, len(fields), *shape(fields[0], types))
    if inner is not t.REAL:
        raise _unknown_size()
    return outer
