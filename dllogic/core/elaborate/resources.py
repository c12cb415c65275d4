"""The values of networks, data sets, parameters and neighbourhoods."""

from collections.abc import Sequence

from dllogic.core import build
from dllogic.core.elaborate import layout
from dllogic.core.elaborate.instances import Instance
from dllogic.core.elaborate.values import Function, Neighbours, Value, level_of
from dllogic.core.graph import Shape
from dllogic.typecheck import types as t
from dllogic.typecheck.signatures import Port, Resource


def value(resource: Resource, type: t.Type, types: Instance) -> Value:
    if resource.kind == "parameter" and type is t.NAT:
        return types.size(resource.name)
    shapes = _shapes(resource.outputs, types)
    if not resource.inputs:
        ports = [build.resource(resource, k, shape) for k, shape in enumerate(shapes)]
        return layout.unpack(type, ports)
    given, returned = types.concrete(type).args

    def network(argument: Value) -> Value:
        inputs = list(layout.pack(given, argument))
        return layout.unpack(returned, build.call(resource, inputs, shapes))

    def neighbourhood(argument: Value) -> Value:
        (text,) = layout.pack(given, argument)
        return Neighbours(resource, text, lambda x: layout.unpack(given, [x]), level_of([text]))

    return Function(1, network if resource.kind == "network" else neighbourhood)


def _shapes(ports: Sequence[Port], types: Instance) -> list[Shape]:
    return [
        tuple(size.value({name: types.size(name) for name in size.names}) for size in port.dims)
        for port in ports
    ]
