"""What a query declares: its networks, and their inputs and outputs as flat tensors."""

import re
from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from dllogic.core import build
from dllogic.core.graph import Node, Shape, Variable
from dllogic.errors import SpecError, did_you_mean
from dllogic.formats.limits import MAX_TENSOR_ELEMENTS
from dllogic.formats.vnnlib.forms import Form, Item, Sizes, Token, span_of
from dllogic.source import Source, Span
from dllogic.typecheck.signatures import Port, Resource, Size, Sort

#: Format 1 has one network, and no name for it.
ONLY_NETWORK = "network"

_REAL_TYPES = ("real", "float16", "bfloat16", "float32", "float64")
_SCALAR = re.compile(r"([XY])_(0|[1-9][0-9]{0,8})")


class Element(NamedTuple):
    """One number of a network's input or output."""

    tensor: Node
    position: int


class Declarations:
    def __init__(self, source: Source, forms: Sequence[Form]) -> None:
        self.source = source
        self.networks: dict[str, Resource] = {}  # an `equal-to` network shares its original's
        self.variables: list[Variable] = []
        self.tensors: dict[str, tuple[Node, Shape]] = {}
        self.scalars: dict[str, Element] = {}
        if constants := [form for form in forms if form.head == "declare-const"]:
            self._declare_scalars(constants)
        for form in forms:
            if form.head == "declare-network":
                self._declare_network(form)
        if not self.networks:
            raise SpecError("the query declares no inputs and outputs", Span(source, 0, 0))

    def fault(self, item: Item, message: str, hint: str | None = None) -> SpecError:
        return SpecError(message, span_of(self.source, item), hint)

    def element(self, name: Token, indices: Sizes | None) -> Element:
        if indices is None and name in self.scalars:
            return self.scalars[name]
        if name not in self.tensors:
            hint = did_you_mean(name, list(self.tensors or self.scalars)[:1000])
            raise self.fault(name, f"`{name[:40]}` is not declared", hint)
        tensor, shape = self.tensors[name]
        wanted, position = indices.numbers if indices else (), 0
        if len(wanted) != len(shape) or any(i >= n for i, n in zip(wanted, shape, strict=True)):
            raise self.fault(
                name, f"`{name}` has shape {list(shape)}, so no element {list(wanted)}"
            )
        for index, size in zip(wanted, shape, strict=True):
            position = position * size + index
        return Element(tensor, position)

    def _declare_scalars(self, forms: Sequence[Form]) -> None:
        positions: dict[str, set[int]] = {"X": set(), "Y": set()}
        for form in forms:
            match form.items:
                case [_, Token() as name, Token() as sort] if found := _SCALAR.fullmatch(name):
                    self._require_real(sort)
                    positions[found[1]].add(int(found[2]))
                case _:
                    hint = "inputs are X_0, X_1, ... and outputs are Y_0, Y_1, ..."
                    raise self.fault(form, "expected (declare-const X_0 Real)", hint)
        for letter, seen in positions.items():
            if gaps := set(range(max(1, len(seen)))) - seen:
                raise self.fault(forms[0], f"`{letter}_{min(gaps)}` is not declared")
        x, y = ([(letter, (len(positions[letter]),))] for letter in "XY")
        self._add_network(ONLY_NETWORK, forms[0], x, y, None)
        for letter, seen in positions.items():
            tensor, _ = self.tensors.pop(letter)
            self.scalars |= {f"{letter}_{i}": Element(tensor, i) for i in sorted(seen)}

    def _declare_network(self, form: Form) -> None:
        name, *parts = form.items[1:] or [form]
        if not isinstance(name, Token) or name in self.networks:
            raise self.fault(name, "a network needs a name of its own")
        ports: dict[str, list[tuple[str, Shape]]] = {"declare-input": [], "declare-output": []}
        original = None
        for part in parts:
            match part.items if isinstance(part, Form) else None:
                case [Token() as kind, Token() as tensor, Token() as sort, Sizes() as sizes] if (
                    kind in ports
                ):
                    self._require_real(sort)
                    shape = sizes.numbers
                    if not 0 < prod(shape) <= MAX_TENSOR_ELEMENTS:
                        limit = f"1 to {MAX_TENSOR_ELEMENTS:,}"
                        raise self.fault(sizes, f"a tensor must have {limit} elements")
                    ports[kind].append((str(tensor), shape))
                case ["equal-to" | "isomorphic-to" as relation, Token() as other]:
                    if other not in self.networks:
                        raise self.fault(other, f"no network `{other}` is declared above")
                    original = self.networks[other] if relation == "equal-to" else None
                case ["declare-hidden", *_]:
                    hint = "make that node an output of the ONNX file, and declare it as one"
                    raise self.fault(part, "hidden nodes are not supported", hint)
                case _:
                    hint = "ports are matched with those of the ONNX file in order, not by name"
                    raise self.fault(part, "expected (declare-input NAME TYPE [SIZES])", hint)
        if not all(ports.values()):
            raise self.fault(name, f"the network `{name}` needs an input and an output")
        self._add_network(
            str(name), name, ports["declare-input"], ports["declare-output"], original
        )

    def _add_network(
        self,
        name: str,
        place: Item,
        inputs: Sequence[tuple[str, Shape]],
        outputs: Sequence[tuple[str, Shape]],
        original: Resource | None,
    ) -> None:
        span = span_of(self.source, place)
        network = Resource(name, "network", span, _flat_ports(inputs), _flat_ports(outputs))
        if original and (original.inputs, original.outputs) != (network.inputs, network.outputs):
            raise self.fault(place, f"`{name}` and `{original.name}` differ in their shapes")
        network = self.networks[name] = original or network
        variables = [
            Variable(level, tensor, Sort.REAL, (prod(shape),), span)
            for level, (tensor, shape) in enumerate(inputs, len(self.variables))
        ]
        self.variables += variables
        arguments = [build.bound(variable) for variable in variables]
        results = build.call(network, arguments, [(prod(shape),) for _, shape in outputs])
        for (tensor, shape), node in zip([*inputs, *outputs], [*arguments, *results], strict=True):
            if tensor in self.tensors:
                raise self.fault(place, f"`{tensor}` is declared twice")
            self.tensors[tensor] = node, shape

    def _require_real(self, sort: Token) -> None:
        if sort.lower() not in _REAL_TYPES:
            raise self.fault(
                sort, f"the type `{sort}` is not supported", "use a real or float type"
            )


def _flat_ports(tensors: Sequence[tuple[str, Shape]]) -> tuple[Port, ...]:
    return tuple(Port(Sort.REAL, (Size(((prod(shape), ()),)),)) for _, shape in tensors)
