"""From the values that a caller passes to the tensors, networks and sizes of one call."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dllogic.api.data import natural, read_port, shape_of, typed
from dllogic.api.networks import Trials, a_weight, bind_network, unwrapped
from dllogic.core.batching import is_size
from dllogic.core.graph import Shape
from dllogic.errors import BindingError
from dllogic.lowering.context import Texts
from dllogic.lowering.networks import Network
from dllogic.typecheck.signatures import Resource, Sort

type Resources = Mapping[str, Resource]


class Layout(NamedTuple):
    """What follows from the shapes and the networks of a call, whatever its numbers."""

    sizes: dict[str, int]
    dtype: torch.dtype
    device: torch.device
    shapes: list[Shape]  # as declared, of each port of the data
    networks: dict[str, Network]


class Binding(NamedTuple):
    layout: Layout
    inputs: dict[str, list[Tensor]]
    neighbourhoods: dict[str, Any]
    texts: Texts


class Binder:
    """Checks the resources of one property against their declarations."""

    def __init__(self, needed: Resources, accepted: Resources) -> None:
        self.needed, self.accepted = needed, accepted
        self._required = {name for name, declared in needed.items() if not declared.inferred}
        self._sizes = [declared for declared in accepted.values() if is_size(declared)]
        data = (r for r in needed.values() if r.kind in ("dataset", "parameter") and not is_size(r))
        self._ports = [(declared, port) for declared in data for port in declared.outputs]
        self._trials: Trials = {}
        self._last: tuple[Any, Layout] | None = None

    def missing(self, given: Mapping[str, Any]) -> list[str]:
        return [name for name in self.needed if name in self._required and name not in given]

    def __call__(
        self, given: Mapping[str, Any], *, try_networks: bool = False, double: bool = False
    ) -> Binding:
        """With `double`, the spec's own arithmetic is in float64."""
        if absent := self.missing(given):
            names, first = ", ".join(f"`{name}`" for name in absent), self.needed[absent[0]]
            hint = (
                f"pass `{first.name}=...` (on the command line, `--{first.kind} {first.name}:...`)"
            )
            raise BindingError(f"nothing is bound to {names}", first.span, hint)
        texts, inputs = Texts(), dict[str, list[Tensor]]()
        sizes = {r.name: natural(r, given[r.name]) for r in self._sizes if r.name in given}
        raw = [
            read_port(declared, port, given[declared.name], texts) for declared, port in self._ports
        ]
        functions, neighbourhoods = (
            {name: unwrapped(r, given[name]) for name, r in self.needed.items() if r.kind == kind}
            for kind in ("network", "neighbourhood")
        )
        weights = {
            name: weight for name, f in functions.items() if (weight := a_weight(f)) is not None
        }
        likes = [*weights.values()] or self._real_tensors(given)[:1] or [torch.empty(0)]
        # A training loop passes the same shapes and networks at every step.
        key = sizes, functions, [t.shape for t in raw], [(x.dtype, x.device) for x in likes], double
        if (
            self._last is None
            or self._last[0] != key
            or (try_networks and not self._tried(functions))
        ):
            layout = self._layout(
                given, dict(sizes), raw, texts, functions, weights, likes, try_networks
            )
            layout = layout._replace(dtype=torch.float64) if double else layout
            self._last = key, layout
        layout = self._last[1]
        for (declared, port), tensor, shape in zip(self._ports, raw, layout.shapes, strict=True):
            tensor = tensor if tensor.shape == shape else tensor.reshape(shape)
            tensor = typed(declared, port, tensor, layout.sizes, layout.dtype).to(layout.device)
            inputs.setdefault(declared.name, []).append(tensor)
        if self._borrows_sizes(given):
            self._last = None
        return Binding(layout, inputs, neighbourhoods, texts)

    def _real_tensors(self, given: Mapping[str, Any]) -> list[Tensor]:
        passed = (given[declared.name] for declared, _ in self._ports)
        reals = (x for x in passed if isinstance(x, Tensor) and x.is_floating_point())
        return sorted(reals, key=Tensor.dim, reverse=True)

    def _tried(self, functions: Mapping[str, Any]) -> bool:
        numeric = (n for n in functions if self.needed[n].inputs[0].sort is not Sort.TEXT)
        return all(
            name in self._trials and self._trials[name][0] == functions[name] for name in numeric
        )

    def _borrows_sizes(self, given: Mapping[str, Any]) -> list[Resource]:
        """Data sets that the property does not read, but that alone fix one of its sizes."""
        if len(given) <= len(self._required):
            return []
        own = {name for _, port in self._ports for dim in port.dims for name in dim.names}
        wanted = self.needed.keys() - self._required - own - given.keys()
        others = (r for n, r in self.accepted.items() if n in given and n not in self.needed)
        return [
            r
            for r in others
            if r.kind == "dataset" and any(d.names & wanted for p in r.outputs for d in p.dims)
        ]

    def _layout(
        self,
        given: Mapping[str, Any],
        sizes: dict[str, int],
        raw: Sequence[Tensor],
        texts: Texts,
        functions: Mapping[str, Callable[..., Any]],
        weights: Mapping[str, Tensor],
        likes: Sequence[Tensor],
        try_networks: bool,
    ) -> Layout:
        ports = [(*pair, tensor) for pair, tensor in zip(self._ports, raw, strict=True)]
        shapes = [shape_of(declared, port, tensor, sizes) for declared, port, tensor in ports]
        for declared in self._borrows_sizes(given):
            for port in declared.outputs:
                shape_of(
                    declared, port, read_port(declared, port, given[declared.name], texts), sizes
                )
        rows = [
            tuple(t.shape[1:])
            for r, port, t in ports
            if r.kind == "dataset" and port.sort is Sort.REAL
        ]
        some_text = [
            texts.decode(torch.atleast_1d(t)[:1]) for _, port, t in ports if port.sort is Sort.TEXT
        ]
        networks = {
            name: bind_network(
                self.needed[name],
                function,
                weights.get(name, likes[0]),
                rows,
                sizes,
                self._trials,
                some_text[0] if some_text else [],
                try_networks,
            )
            for name, function in functions.items()
        }
        for name in self.needed.keys() - self._required - sizes.keys():
            message = f"nothing that is bound gives the size `{name}`"
            raise BindingError(message, self.needed[name].span, f"pass `{name}=...`")
        wide = any(like.dtype == torch.float64 for like in likes)
        return Layout(
            sizes, torch.float64 if wide else torch.float32, likes[0].device, shapes, networks
        )
