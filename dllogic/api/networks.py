"""Bind networks: find the shape, dtype and device in which each wants to be called."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from math import prod
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from dllogic.api.shapes import concrete, described, fit
from dllogic.core.graph import Shape
from dllogic.errors import BindingError
from dllogic.lowering.networks import Network, evaluating, squeezed
from dllogic.typecheck.signatures import Resource, Size, Sort

#: Each network's last trial run: the function, the shapes it was offered, took and returned.
type Trials = dict[str, tuple[Any, tuple[Shape, ...], tuple[Shape, ...], tuple[Shape, ...]]]


def unwrapped(declared: Resource, given: object) -> Callable[..., Any]:
    if not callable(given):
        problem = f"must be callable, not a {type(given).__name__}"
        raise BindingError(f"the {declared.kind} `{declared.name}` {problem}", declared.span)
    return given.module if isinstance(given, DistributedDataParallel) else given


def module_of(function: Any) -> nn.Module | None:
    owner = getattr(function, "__self__", function)
    return owner if isinstance(owner, nn.Module) else None


def a_weight(function: Any) -> Tensor | None:
    """A tensor that shows the dtype and device of a network."""
    module = module_of(function)
    tensors = chain(module.parameters(), module.buffers()) if module is not None else ()
    return next((tensor for tensor in tensors if tensor.is_floating_point()), None)


def bind_network(
    declared: Resource,
    function: Callable[..., Any],
    like: Tensor,
    data_shapes: Iterable[Shape],
    sizes: dict[str, int],
    trials: Trials,
    real_texts: Sequence[Any],
    always_try: bool,
) -> Network:
    """`like` has the dtype and device. Sizes that only the network knows are added to `sizes`."""
    on_texts = declared.inputs[0].sort is Sort.TEXT
    offered = () if on_texts else _input_shapes(declared, function, list(data_shapes), sizes)
    network = Network(declared, function, module_of(function), like.dtype, offered, ())
    outputs = [concrete(port.dims, sizes) for port in declared.outputs]
    options = [offered, *_with_channel(network)]
    if None in outputs or len(options) > 1 or (always_try and not on_texts):
        if trials.get(declared.name, ())[:2] != (function, offered):
            found = _try(network, options, like, real_texts if on_texts else None)
            trials[declared.name] = function, offered, *found
        _, _, taken, returned = trials[declared.name]
        network = replace(network, input_shapes=taken)
        for number, (port, shape) in enumerate(zip(declared.outputs, returned, strict=False)):
            outputs[number] = _fit(network, port.dims, shape, sizes)
            if outputs[number] is None:
                wanted = described(port.dims, sizes)
                raise network.misfit(
                    f"returns the shape {list(shape)} for each row, but the spec declares {wanted}"
                )
    return replace(network, output_shapes=tuple(shape or () for shape in outputs))


def _fit(
    network: Network, dims: Sequence[Size], shape: Shape, sizes: dict[str, int]
) -> Shape | None:
    """As `fit`, but an ONNX port also binds when one side is flat and they have the same count."""
    declared = fit(dims, shape, sizes)
    if declared is not None or not hasattr(network.function, "input_shapes"):
        return declared
    if (declared := concrete(dims, sizes)) is None:
        return None
    one_flat = min(len(squeezed(declared)), len(squeezed(shape))) <= 1
    return declared if one_flat and prod(declared) == prod(shape) else None


def _input_shapes(
    declared: Resource, function: Any, data_shapes: Sequence[Shape], sizes: dict[str, int]
) -> tuple[Shape, ...]:
    network = Network(declared, function, None, torch.float32, (), ())
    if (own := getattr(function, "input_shapes", None)) is not None:
        if len(own) != len(declared.inputs):
            raise network.misfit(
                f"has {len(own)} inputs, but the spec declares {len(declared.inputs)}"
            )
        for port, shape in zip(declared.inputs, own, strict=True):
            if _fit(network, port.dims, shape, sizes) is None:
                wanted = described(port.dims, sizes)
                raise network.misfit(
                    f"takes the shape {list(shape)} for each row, but the spec declares {wanted}"
                )
        return tuple(map(tuple, own))
    shapes = []
    for port in declared.inputs:
        shape = concrete(port.dims, sizes)
        if shape is None:
            raise network.misfit(
                f"takes {described(port.dims, sizes)}, and no data set gives that size"
            )
        # The data come in the shape that their network expects.
        alike = (s for s in data_shapes if squeezed(s) == squeezed(shape) and squeezed(s))
        shapes.append(next(alike, shape))
    return tuple(shapes)


def _with_channel(network: Network) -> list[tuple[Shape, ...]]:
    """A module that begins with a one-channel convolution may want that axis, or may add it."""
    if network.module is None or len(network.input_shapes) != 1:
        return []
    first, (shape,) = network.module, network.input_shapes
    while (child := next(first.children(), None)) is not None:
        first = child
    wants = isinstance(first, nn.Conv1d | nn.Conv2d | nn.Conv3d) and first.in_channels == 1
    return [((1, *shape),)] if wants and len(first.kernel_size) == len(shape) else []  # type: ignore[arg-type]


def _try(
    network: Network,
    options: Sequence[tuple[Shape, ...]],
    like: Tensor,
    texts: Sequence[Any] | None,
) -> tuple[tuple[Shape, ...], tuple[Shape, ...]]:
    """The first input shapes that work on a small batch, and the shapes of one row of output."""
    failures = []
    for shapes in options:
        inputs = [texts] if texts is not None else [like.new_zeros(2, *shape) for shape in shapes]
        try:
            with evaluating([network]):
                return shapes, tuple(tuple(port.shape[1:]) for port in network.ports(*inputs))
        except BindingError as failure:
            failures.append(failure)
    raise failures[0]
