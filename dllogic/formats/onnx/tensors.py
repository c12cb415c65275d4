"""Rules for the ONNX operators that broadcast, reduce or rearrange."""

from collections.abc import Callable, Sequence
from math import prod
from operator import getitem
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dllogic.formats.limits import MAX_TENSOR_ELEMENTS, require_size
from dllogic.formats.onnx.builder import Builder, Call, Constant, Flow, Value
from dllogic.formats.onnx.network import Shape, concatenate


def broadcast(
    builder: Builder,
    function: Callable[..., Tensor],
    operands: Sequence[Value],
    *settings: Any,
    learnt: bool = False,
) -> Flow:
    """Apply an elementwise function, in the shape that an operand is held in where possible."""
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    require_size(shape, MAX_TENSOR_ELEMENTS)
    flow = next(operand for operand in operands if isinstance(operand, Flow))
    whole = all(prod(operand.shape) in (1, prod(shape)) for operand in operands)
    arguments = []
    for operand in operands:
        if whole and prod(flow.shape) == prod(shape):
            held = builder.held(flow.slot)
            layout = held if prod(operand.shape) > 1 else (1,) * len(held)
        else:
            aligned = (1,) * (len(shape) - len(operand.shape)) + operand.shape
            layout = aligned[1:] if shape[0] == 1 else aligned
        arguments.append(
            builder.view(operand, layout)
            if isinstance(operand, Flow)
            else builder.store(operand, operand.array.reshape(layout), learnt)
        )
    return Flow(builder.emit(function, *arguments, *settings), shape)


def permute(builder: Builder, x: Value, order: Sequence[int]) -> Value:
    if isinstance(x, Constant):
        return x._replace(array=x.array.transpose(order))
    if sorted(order) != list(range(len(x.shape))):
        raise ValueError(f"{list(order)} is no permutation of the axes of {list(x.shape)}")
    shape = tuple(x.shape[axis] for axis in order)
    moved = [axis for axis in order if x.shape[axis] != 1]
    if moved == sorted(moved):
        return x._replace(shape=shape)
    batched = x.shape[0] == 1 and order[0] == 0
    slot = builder.view(x, x.shape[1:] if batched else x.shape)
    axes = tuple(order) if batched else (0, *(axis + 1 for axis in order))
    return Flow(builder.emit(torch.permute, slot, axes), shape, x.wants_bias)


def _along(builder: Builder, x: Value, axes: Sequence[int]) -> tuple[Any, list[int]]:
    """The value without a batch axis that `axes` leave alone, and where those axes then are."""
    positions = [range(len(x.shape))[axis] for axis in axes]
    if x.shape[0] == 1 and 0 not in positions:
        return builder.view(x, x.shape[1:]), positions
    return builder.view(x, x.shape), [position + 1 for position in positions]


def _resized(shape: Shape, axis: int, *sizes: int) -> Shape:
    axis = range(len(shape))[axis]
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def reshape(builder: Builder, call: Call) -> Value:
    x, target = call.inputs[0], call.setting("shape", 1)
    if not call.attributes.get("allowzero"):
        target = [size or x.shape[axis] for axis, size in enumerate(target)]
    if isinstance(x, Flow) and target[:1] == [builder.baked_batch]:
        target[0] = 1
    return _reshaped(x, target)


def _reshaped(x: Value, target: Sequence[int]) -> Value:
    if isinstance(x, Constant):
        return x._replace(array=x.array.reshape(target))
    return x._replace(shape=np.broadcast_to(0, prod(x.shape)).reshape(target).shape)


def flatten(builder: Builder, call: Call) -> Value:
    x, axis = call.inputs[0], call.attributes.get("axis", 1)
    return _reshaped(x, (prod(x.shape[:axis]), prod(x.shape[axis:])))


def squeeze(builder: Builder, call: Call) -> Value:
    x, axes = call.inputs[0], call.setting("axes", 1)
    return _reshaped(x, np.broadcast_to(0, x.shape).squeeze(tuple(axes) if axes else None).shape)


def unsqueeze(builder: Builder, call: Call) -> Value:
    x = call.inputs[0]
    return _reshaped(x, np.expand_dims(np.broadcast_to(0, x.shape), call.setting("axes", 1)).shape)


def transpose(builder: Builder, call: Call) -> Value:
    x = call.inputs[0]
    return permute(builder, x, call.attributes.get("perm", range(len(x.shape))[::-1]))


def expand(builder: Builder, call: Call) -> Flow:
    target = call.setting("shape", 1)
    require_size(target, MAX_TENSOR_ELEMENTS)
    zeros = Constant("zeros", np.broadcast_to(0.0, target))
    return broadcast(builder, torch.add, [call.inputs[0], zeros])


def concat(builder: Builder, call: Call) -> Flow:
    axis = call.attributes.get("axis", 1)
    shape = _resized(call.inputs[0].shape, axis, sum(x.shape[axis] for x in call.inputs))
    require_size(shape, MAX_TENSOR_ELEMENTS)
    parts = [_along(builder, x, [axis]) for x in call.inputs]
    return Flow(builder.emit(concatenate, parts[0][1][0], *(slot for slot, _ in parts)), shape)


def _take(builder: Builder, x: Flow, axis: int, positions: range | list[int]) -> Flow:
    slot, (held_axis,) = _along(builder, x, [axis])
    ascending = isinstance(positions, range) and positions.step > 0
    index = slice(positions.start, positions.stop, positions.step) if ascending else list(positions)  # type: ignore[union-attr]
    slot = builder.emit(getitem, slot, (*[slice(None)] * held_axis, index))
    return Flow(slot, _resized(x.shape, axis, len(positions)))


def slice_(builder: Builder, call: Call) -> Flow:
    x: Flow = call.inputs[0]
    starts, ends = call.setting("starts", 1), call.setting("ends", 2)
    axes = call.setting("axes", 3, range(len(starts)))
    steps = call.setting("steps", 4, [1] * len(starts))
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        x = _take(builder, x, axis, range(x.shape[axis])[start:end:step])
    return x


def split(builder: Builder, call: Call) -> list[Flow]:
    x, axis = call.inputs[0], call.attributes.get("axis", 0)
    sizes = call.setting("split", 1, [-(-x.shape[axis] // call.outputs)] * call.outputs)
    positions, ends = range(x.shape[axis]), np.cumsum(sizes).tolist()
    return [
        _take(builder, x, axis, positions[end - size : end])
        for size, end in zip(sizes, ends, strict=True)
    ]


def gather(builder: Builder, call: Call) -> Flow:
    x, axis = call.inputs[0], call.attributes.get("axis", 0)
    indices = np.asarray(call.setting("indices", 1))
    shape = _resized(x.shape, axis, *indices.shape)
    require_size(shape, MAX_TENSOR_ELEMENTS)
    positions = [range(x.shape[axis])[index] for index in indices.reshape(-1).tolist()]
    return _take(builder, x, axis, positions)._replace(shape=shape)


def reduction(function: Callable[..., Tensor], builder: Builder, call: Call) -> Flow:
    x: Flow = call.inputs[0]
    axes = call.setting("axes", 1)
    if not axes and call.attributes.get("noop_with_empty_axes"):
        return x
    axes = [range(len(x.shape))[axis] for axis in axes or range(len(x.shape))]
    slot, held_axes = _along(builder, x, axes)
    keep = call.attributes.get("keepdims", 1)
    shape = tuple(1 if i in axes else s for i, s in enumerate(x.shape) if keep or i not in axes)
    return Flow(builder.emit(function, slot, held_axes), shape)


def global_pool(function: Callable[..., Tensor], builder: Builder, call: Call) -> Flow:
    spatial = list(range(2, len(call.inputs[0].shape)))
    return reduction(function, builder, call._replace(attributes={"axes": spatial}))


def softmax(function: Callable[..., Tensor], builder: Builder, call: Call) -> Flow:
    x = call.inputs[0]
    axis = range(len(x.shape))[call.attributes.get("axis", -1 if call.opset >= 13 else 1)]
    # Before opset 13 the axis and all later ones are normalised together.
    seen = x if call.opset >= 13 else _reshaped(x, (*x.shape[:axis], -1))
    slot, (held_axis,) = _along(builder, seen, [axis])
    return Flow(builder.emit(function, slot, held_axis), x.shape)
