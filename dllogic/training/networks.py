"""Networks for a spec's declarations: built or loaded, initialised, and fitted to its shapes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from math import pi, prod, sqrt
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from dllogic.errors import BindingError
from dllogic.formats.networks import load_network
from dllogic.typecheck.signatures import Port, Resource
from dllogic.vision import NETWORKS, build_network

type Shape = tuple[int, ...]


class Reshaped(nn.Module):
    """A network that takes its rows in another shape than the spec's."""

    def __init__(self, network: nn.Module, shape: Shape) -> None:
        super().__init__()
        self.network, self.shape = network, shape

    def forward(self, inputs: Tensor) -> Any:
        return self.network(inputs.reshape(-1, *self.shape))


def shape_of(ports: tuple[Port, ...], sizes: Mapping[str, int]) -> Shape | None:
    """The shape of a row, if there is one port and its sizes are known."""
    if len(ports) != 1 or not all(dim.names <= sizes.keys() for dim in ports[0].dims):
        return None
    return tuple(dim.value(sizes) for dim in ports[0].dims)


def make_network(resource: Resource, given: object, sizes: Mapping[str, int]) -> Any:
    """`given` is a network, a reference to one, or the name of a built-in architecture."""
    if not isinstance(given, str):
        return given
    if given not in NETWORKS:
        return load_network(given, Path())
    inputs, outputs = shape_of(resource.inputs, sizes), shape_of(resource.outputs, sizes)
    if inputs is None or outputs is None or len(outputs) > 1:
        message = f"`{given}` maps one tensor of known size to a vector, unlike `{resource.name}`"
        raise BindingError(message, resource.span, "bind a network of your own")
    return build_network(given, inputs, prod(outputs))


@torch.no_grad()
def initialise_for_bounds(network: nn.Module, radius: float) -> None:
    """Start where intervals are narrow.

    Hidden weights are so small that intervals do not widen with depth (Shi et al., 2021). Each
    filter of a first convolution reads one pixel and ignores it within `radius` of black (or, for a
    few, of white). From random filters a narrow network ends nearly linear, without that threshold.
    """
    first, *others = (m for m in network.modules() if isinstance(m, nn.Linear | nn.Conv2d))
    for layer in first, *others[:-1]:
        nn.init.normal_(layer.weight, std=sqrt(2 * pi) / layer.weight[0].numel())
    if isinstance(first, nn.Conv2d) and first.bias is not None and 0 < radius < 0.45:
        first.weight.mul_(0.1)
        for number, taps in enumerate(first.weight):
            from_white = number // 4 % 4 == 3
            pixel = number // 4 % len(taps), 1 + number % 2, 1 + number // 2 % 2
            taps[pixel] += -2 if from_white else 2
            first.bias[number] = 2 * (from_white - 1.1 * radius)


def fitted(network: Any, inputs: Shape | None, outputs: Shape | None) -> Any:
    """The network on rows of shape `inputs`, also if it wants a channel axis or flat rows.

    A network that fits in no shape is left for the binding to explain.
    """
    like = next(network.parameters(), None) if isinstance(network, nn.Module) else None
    if like is None or inputs is None:
        return network
    for shape in inputs, (1, *inputs), (*inputs, 1), (prod(inputs),):
        misfit = suppress(RuntimeError, ValueError, IndexError, AttributeError)
        with in_mode(network, training=False), torch.no_grad(), misfit:
            result = network(like.new_zeros(3, *shape))
            if len(result) == 3 and (outputs is None or result[0].numel() == prod(outputs)):
                return network if shape == inputs else Reshaped(network, shape)
    return network


@contextmanager
def in_mode(module: nn.Module, training: bool) -> Iterator[None]:
    modes = {part: part.training for part in module.modules()}
    module.train(training)
    try:
        yield
    finally:
        for part, mode in modes.items():
            part.training = mode
