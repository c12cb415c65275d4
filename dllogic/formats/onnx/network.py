"""The module that an ONNX file becomes: a straight list of torch calls."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

type Shape = tuple[int, ...]


class Slot(NamedTuple):
    """An input of the network or the result of a step, numbered in that order."""

    number: int


class Stored(NamedTuple):
    """A parameter or a buffer of the network."""

    name: str


class Step(NamedTuple):
    function: Callable[..., Tensor]
    arguments: tuple[Any, ...]
    spent: tuple[int, ...] = ()  # the slots that no later step reads


def reshape_rows(x: Tensor, shape: Shape) -> Tensor:
    return x.reshape(x.shape[0], *shape)


def concatenate(axis: int, *parts: Tensor) -> Tensor:
    return torch.cat(parts, axis)


class OnnxNetwork(nn.Module):
    """A batch-first network. `input_shapes` and `output_shapes` give one row of each port.

    It takes one tensor per input, and returns a tensor, or a tuple if it has several outputs.
    """

    def __init__(self, input_shapes: Sequence[Shape]) -> None:
        super().__init__()
        self.input_shapes = tuple(input_shapes)
        self.output_shapes: tuple[Shape, ...] = ()
        self.steps: list[Step] = []
        self.results: tuple[Slot, ...] = ()

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        outputs = self.outputs(*inputs)
        return outputs[0] if len(outputs) == 1 else outputs

    def outputs(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        slots: dict[int, Tensor] = {
            number: x if x.shape[1:] == shape else reshape_rows(x, shape)
            for number, (x, shape) in enumerate(zip(inputs, self.input_shapes, strict=True))
        }
        for number, step in enumerate(self.steps, len(inputs)):
            slots[number] = self.run(step, slots)
            for spent in step.spent:
                del slots[spent]
        return tuple(slots[result.number] for result in self.results)

    def run(self, step: Step, slots: dict[int, Tensor]) -> Tensor:
        arguments = list(step.arguments)
        for position, argument in enumerate(arguments):
            if type(argument) is Slot:
                arguments[position] = slots[argument.number]
            elif type(argument) is Stored:
                arguments[position] = getattr(self, argument.name)
        return step.function(*arguments)

    def extra_repr(self) -> str:
        calls = ", ".join(step.function.__name__ for step in self.steps)
        return f"{self.input_shapes} -> {self.output_shapes}: {calls}"
