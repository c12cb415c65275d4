"""From the values that a caller passes to the tensors, networks and sizes of one call."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dllogic.api.data import natural, read_port, shaped, typed
from dllogic.api.networks import Trials, a_weight, bind_network, unwrapped
from dllogic.errors import BindingError
from dllogic.lowering.context import Texts
from dllogic.lowering.networks import Network
from dllogic.typecheck.signatures import Resource, Sort

Resources = Mapping[str, Resource]


class Binding(NamedTuple):
    sizes: dict[str, int]
    dtype: torch.dtype
    device: torch.device
    inputs: dict[str, list[Tensor]]
    networks: dict[str, Network]
    neighbourhoods: dict[str, Any]
    texts: Texts


def is_size(declared: Resource) -> bool:
    port = declared.outputs[0]
    natural_scalar = port.sort is Sort.INDEX and port.limit is None and not port.dims
    return declared.kind == "parameter" and natural_scalar and not port.path


def missing(needed: Resources, given: Mapping[str, Any]) -> list[Resource]:
    return [r for name, r in needed.items() if name not in given and not r.inferred]


def bind(
    needed: Resources,
    accepted: Resources,
    given: Mapping[str, Any],
    trials: Trials,
    *,
    try_networks: bool = False,
    double: bool = False,
) -> Binding:
    """Check every resource against its declaration. With `double`, spec arithmetic is float64."""
    if absent := missing(needed, given):
        names = ", ".join(f"`{r.name}`" for r in absent)
        hint = f"pass `{absent[0].name}=...` (on the command line, `--{absent[0].kind} {absent[0].name}:...`)"
        raise BindingError(f"nothing is bound to {names}", absent[0].span, hint)
    sizes = {n: natural(r, given[n]) for n, r in accepted.items() if is_size(r) and n in given}
    texts = Texts()
    data = [r for r in needed.values() if r.kind in ("dataset", "parameter") and not is_size(r)]
    raw = {r.name: [read_port(r, port, given[r.name], texts) for port in r.outputs] for r in data}
    ports = [(r, port, t) for r in data for port, t in zip(r.outputs, raw[r.name], strict=True)]
    tensors = [shaped(r, port, tensor, sizes) for r, port, tensor in ports]
    for r in accepted.values():
        # A data set that the property does not read may still be what fixes one of its sizes.
        unknown = {n for n in needed if needed[n].inferred and n not in sizes}
        if unknown and r.kind == "dataset" and r.name in given and r.name not in needed:
            for port in r.outputs:
                shaped(r, port, read_port(r, port, given[r.name], texts), sizes)

    functions = {n: unwrapped(r, given[n]) for n, r in needed.items() if r.kind == "network"}
    weights = {name: a_weight(function) for name, function in functions.items()}
    passed = [x for r in data if isinstance(x := given[r.name], Tensor) and x.is_floating_point()]
    models = [weight for weight in weights.values() if weight is not None]
    like = next(iter(models or sorted(passed, key=Tensor.dim, reverse=True)), torch.empty(0))
    wide = double or any(x.dtype == torch.float64 for x in (like, *models))
    dtype = torch.float64 if wide else torch.float32

    def real_texts() -> list[Any]:
        first = (
            t for (_, port, _), t in zip(ports, tensors, strict=True) if port.sort is Sort.TEXT
        )
        return [item for numbers in first for item in texts.decode(torch.atleast_1d(numbers)[:1])][
            :1
        ]

    rows = [
        tuple(t.shape[1:]) for r, port, t in ports if r.kind == "dataset" and port.sort is Sort.REAL
    ]
    networks = {
        name: bind_network(
            needed[name],
            function,
            like if (own := weights[name]) is None else own,
            rows,
            sizes,
            trials,
            real_texts,
            try_networks,
        )
        for name, function in functions.items()
    }
    for name, r in needed.items():
        if r.inferred and name not in sizes:
            raise BindingError(
                f"nothing that is bound gives the size `{name}`", r.span, f"pass `{name}=...`"
            )
    inputs: dict[str, list[Tensor]] = {r.name: [] for r in data}
    for (r, port, _), tensor in zip(ports, tensors, strict=True):
        inputs[r.name].append(typed(r, port, tensor, sizes, dtype).to(like.device))
    neighbourhoods = {
        n: unwrapped(r, given[n]) for n, r in needed.items() if r.kind == "neighbourhood"
    }
    return Binding(sizes, dtype, like.device, inputs, networks, neighbourhoods, texts)
