"""What the operator rules build a network with.

The file is read as a program for one row, with static shapes. Every tensor that depends on the
input then gets a leading axis of rows, which no operator of the file can see. So a network batches
even where its exporter baked in a batch of 1, or had no batch axis at all.
"""

import re
from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from dllogic.formats.limits import MAX_NETWORK_ELEMENTS, MAX_TENSOR_ELEMENTS, require_size
from dllogic.formats.onnx.network import OnnxNetwork, Shape, Slot, Step, Stored, reshape_rows


class Flow(NamedTuple):
    """A tensor that depends on the input.

    `shape` is the shape that the file sees. The slot holds the same elements, perhaps in another
    shape: reshapes cost nothing until a step needs a particular one.
    """

    slot: Slot
    shape: Shape
    wants_bias: bool = False  # it comes from a layer without bias, so a constant added is learnt


class Constant(NamedTuple):
    name: str
    array: NDArray[Any]

    @property
    def shape(self) -> Shape:
        return self.array.shape


type Value = Flow | Constant


class Call(NamedTuple):
    """One node of the file. An input that was left out is None."""

    inputs: list[Any]
    attributes: dict[str, Any]
    opset: int
    outputs: int

    def optional(self, position: int) -> Any:
        return self.inputs[position] if position < len(self.inputs) else None

    def setting(self, name: str, position: int, default: Any = None) -> Any:
        """A setting that is an attribute in older opsets and a constant input in newer ones."""
        value = self.optional(position)
        if isinstance(value, Flow):
            raise ValueError(f"its `{name}` must be a constant")
        return self.attributes.get(name, default) if value is None else value.array.tolist()


class Builder:
    def __init__(self, input_shapes: Sequence[Shape], dtype: torch.dtype, baked_batch: int) -> None:
        self.network = OnnxNetwork(input_shapes)
        self.dtype = dtype
        self._elements = 0
        self.baked_batch = baked_batch  # the batch size that the file's reshapes spell out
        # One row of zeros runs through each new step, so that torch itself works out the shapes.
        self._probes = {i: torch.zeros(1, *s, dtype=dtype) for i, s in enumerate(input_shapes)}
        self._stored: dict[tuple[str, Shape, tuple[int, ...], bool], Stored] = {}

    def count(self, elements: int) -> None:
        """A small file must not be able to fill the memory by computing many large tensors."""
        self._elements += elements
        if self._elements > MAX_NETWORK_ELEMENTS:
            raise ValueError(f"its tensors are over the size limit of {MAX_NETWORK_ELEMENTS:,}")

    def held(self, slot: Slot) -> Shape:
        return tuple(self._probes[slot.number].shape[1:])

    def emit(self, function: Callable[..., Tensor], *arguments: Any) -> Slot:
        step, number = Step(function, arguments), len(self._probes)
        with torch.no_grad():
            self._probes[number] = self.network.run(step, self._probes)
        self.count(self._probes[number].numel())
        self.network.steps.append(step)
        return Slot(number)

    def view(self, value: Value, shape: Sequence[int]) -> Slot:
        """The value as a tensor of `[rows, *shape]`."""
        require_size(shape, MAX_TENSOR_ELEMENTS)
        if isinstance(value, Constant):
            return self.emit(_repeat_rows, Slot(0), self.store(value, value.array.reshape(shape)))
        if prod(shape) != prod(value.shape):
            raise ValueError(f"a tensor of {list(value.shape)} cannot be {list(shape)}")
        if self.held(value.slot) == tuple(shape):
            return value.slot
        return self.emit(reshape_rows, value.slot, tuple(shape))

    def store(self, value: Value | None, array: Any = None, learnt: bool = False) -> Stored | None:
        """A constant as a parameter or a buffer. `array` is a reshaped or transposed view of it."""
        if value is None:
            return None
        if isinstance(value, Flow):
            raise ValueError("its weights must be constants")
        array = value.array if array is None else array
        key = (value.name, array.shape, array.strides, learnt)
        if key not in self._stored:
            name = re.sub(r"\W", "_", value.name)
            while hasattr(self.network, name):
                name += "_"
            tensor = torch.from_numpy(np.array(array, np.float64, order="C")).to(self.dtype)
            if learnt:
                self.network.register_parameter(name, nn.Parameter(tensor))
            else:
                self.network.register_buffer(name, tensor)
            self._stored[key] = Stored(name)
        return self._stored[key]

    def finish(self, outputs: Sequence[Value], shapes: Sequence[Shape]) -> OnnxNetwork:
        network = self.network
        network.results = tuple(map(self.view, outputs, shapes, strict=True))
        network.output_shapes = tuple(shapes)
        needed = {result.number for result in network.results}
        for index, step in reversed(list(enumerate(network.steps))):
            read = {argument.number for argument in step.arguments if type(argument) is Slot}
            network.steps[index] = step._replace(spent=tuple(read - needed))
            needed |= read
        return network


def _repeat_rows(like: Tensor, constant: Tensor) -> Tensor:
    return constant.expand(like.shape[0], *constant.shape)
