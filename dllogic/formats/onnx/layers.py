"""Rules for the ONNX operators that have weights or windows."""

from collections.abc import Callable
from math import prod

import numpy as np
import torch
from torch.nn import functional

from dllogic.convolution import conv2d
from dllogic.formats.limits import MAX_TENSOR_ELEMENTS, require_size
from dllogic.formats.onnx.builder import Builder, Call, Constant, Flow, Value
from dllogic.formats.onnx.network import Slot
from dllogic.formats.onnx.tensors import broadcast, permute

_CONVOLUTIONS: dict[int, Callable[..., torch.Tensor]] = {
    1: functional.conv1d,
    2: conv2d,
    3: functional.conv3d,
}
_MAX_POOLS = {1: functional.max_pool1d, 2: functional.max_pool2d, 3: functional.max_pool3d}
_MEAN_POOLS = {1: functional.avg_pool1d, 2: functional.avg_pool2d, 3: functional.avg_pool3d}


def matmul(builder: Builder, call: Call) -> Flow:
    """A third input is a bias, which the loader moves here from the `Add` that follows."""
    return _product(builder, call.inputs[0], call.inputs[1], call.optional(2))


def gemm(builder: Builder, call: Call) -> Flow:
    left, right = (
        permute(builder, _matrix(value), (1, 0)) if call.attributes.get(flag) else _matrix(value)
        for value, flag in zip(call.inputs, ("transA", "transB"), strict=False)
    )
    alpha, beta = call.attributes.get("alpha", 1.0), call.attributes.get("beta", 1.0)
    bias = call.optional(2)
    if alpha == beta == 1:
        return _product(builder, left, right, bias)
    product = _product(builder, left, right, None)
    scaled = Flow(builder.emit(torch.mul, product.slot, alpha), product.shape)
    if bias is None:
        return scaled
    return broadcast(builder, _add_scaled, [scaled, bias], beta, learnt=True)


def _add_scaled(x: torch.Tensor, bias: torch.Tensor, beta: float) -> torch.Tensor:
    return x + bias * beta


def _matrix(value: Value) -> Value:
    """Early exporters give `Gemm` a tensor, and mean it to be flattened."""
    if isinstance(value, Flow) and len(value.shape) > 2:
        return value._replace(shape=(value.shape[0], prod(value.shape[1:])))
    return value


def _product(builder: Builder, left: Value, right: Value, bias: Value | None) -> Flow:
    if isinstance(right, Constant) and len(right.shape) == 2:
        x, weight, matrix = left, right, right.array.T
        shape = (*left.shape[:-1], right.shape[1])
        rows = left.shape[:-1]
    elif isinstance(left, Constant) and len(left.shape) == 2 and right.shape[1:] in ((), (1,)):
        x, weight, matrix = right, left, left.array
        shape, rows = (left.shape[0], *right.shape[1:]), ()
    else:
        return _with_bias(builder, _general_product(builder, left, right), bias)
    require_size(shape, MAX_TENSOR_ELEMENTS)
    slot = builder.view(x, (*(size for size in rows if size != 1), matrix.shape[1]))
    stored = builder.store(weight, matrix, learnt=True)
    per_unit = isinstance(bias, Constant) and bias.array.size == len(matrix)
    if bias and per_unit and prod(np.broadcast_shapes(bias.shape, shape)) == prod(shape):
        assert isinstance(bias, Constant)
        if prod(rows) == 1 or bias.shape[-1:] == shape[-1:]:
            offset = builder.store(bias, bias.array.reshape(-1), learnt=True)
            slot = builder.emit(functional.linear, slot, stored, offset)
            return Flow(slot, np.broadcast_shapes(bias.shape, shape))
    return _with_bias(builder, Flow(builder.emit(functional.linear, slot, stored), shape), bias)


def _general_product(builder: Builder, left: Value, right: Value) -> Flow:
    """Vectors become matrices, so that the axis of rows is never multiplied."""
    a = left.shape if len(left.shape) > 1 else (1, *left.shape)
    b = right.shape if len(right.shape) > 1 else (*right.shape, 1)
    stack = np.broadcast_shapes(a[:-2], b[:-2])
    require_size((*stack, a[-2], b[-1]), MAX_TENSOR_ELEMENTS)
    operands = [
        builder.view(value, (1,) * (len(stack) + 2 - len(shape)) + shape)
        if isinstance(value, Flow)
        else builder.store(value, value.array.reshape(shape), learnt=True)
        for value, shape in ((left, a), (right, b))
    ]
    shape = (*stack, *left.shape[-2:-1], *(right.shape[-1:] if len(right.shape) > 1 else ()))
    return Flow(builder.emit(torch.matmul, *operands), shape)


def _with_bias(builder: Builder, x: Flow, bias: Value | None) -> Flow:
    if bias is None:
        return x._replace(wants_bias=True)
    return broadcast(builder, torch.add, [x, bias], learnt=True)


def convolution(builder: Builder, call: Call) -> Flow:
    x, weight, bias = call.inputs[0], call.inputs[1], call.optional(2)
    strides, dilations, before, after = _window(call, weight.shape[2:])
    require_size((weight.shape[0], *x.shape[2:]), MAX_TENSOR_ELEMENTS)
    slot = _image(builder, x)
    if before != after:
        slot, before = _pad(builder, slot, before, after, 0.0), [0] * len(before)
    slot = builder.emit(
        _CONVOLUTIONS[len(strides)],
        slot,
        builder.store(weight, learnt=True),
        builder.store(bias, learnt=True),
        strides,
        before,
        dilations,
        call.attributes.get("group", 1),
    )
    return Flow(slot, (1, *builder.held(slot)), wants_bias=bias is None)


def transposed_convolution(builder: Builder, call: Call) -> Flow:
    x, weight, bias = call.inputs[0], call.inputs[1], call.optional(2)
    strides, dilations, before, after = _window(call, weight.shape[2:])
    automatic = call.attributes.get("auto_pad", "").startswith("SAME")
    if len(strides) != 2 or before != after or automatic or "output_shape" in call.attributes:
        raise ValueError("only two dimensions with even, explicit `pads` are supported")
    require_size((weight.shape[1], *x.shape[2:], *strides, *dilations), MAX_TENSOR_ELEMENTS)
    slot = builder.emit(
        functional.conv_transpose2d,
        _image(builder, x),
        builder.store(weight, learnt=True),
        builder.store(bias, learnt=True),
        strides,
        before,
        call.attributes.get("output_padding", 0),
        call.attributes.get("group", 1),
        dilations,
    )
    return Flow(slot, (1, *builder.held(slot)), wants_bias=bias is None)


def max_pool(builder: Builder, call: Call) -> Flow:
    kernel, ceil = call.attributes["kernel_shape"], bool(call.attributes.get("ceil_mode"))
    strides, dilations, before, after = _window(call, kernel)
    slot = _image(builder, call.inputs[0])
    if not _torch_can_pad(kernel, before, after):
        # A copy of the edge never changes a maximum, and unlike -inf it keeps bounds finite.
        if ceil or max(dilations) > 1:
            raise ValueError("uneven padding is not supported with `ceil_mode` or `dilations`")
        slot = builder.emit(functional.pad, slot, _torch_pads(before, after), "replicate")
        before = [0] * len(before)
    slot = builder.emit(_MAX_POOLS[len(kernel)], slot, kernel, strides, before, dilations, ceil)
    return Flow(slot, (1, *builder.held(slot)))


def average_pool(builder: Builder, call: Call) -> Flow:
    kernel, ceil = call.attributes["kernel_shape"], bool(call.attributes.get("ceil_mode"))
    count_padding = bool(call.attributes.get("count_include_pad"))
    strides, dilations, before, after = _window(call, kernel)
    pool, x = _MEAN_POOLS[len(kernel)], call.inputs[0]
    even = _torch_can_pad(kernel, before, after)
    if max(dilations) > 1 or (ceil and not even):
        raise ValueError("`dilations`, and `ceil_mode` with uneven padding, are not supported")
    if even:
        slot = builder.emit(pool, _image(builder, x), kernel, strides, before, ceil, count_padding)
        return Flow(slot, (1, *builder.held(slot)))
    slot = builder.emit(pool, _pad(builder, _image(builder, x), before, after, 0), kernel, strides)
    if not count_padding:
        inside = functional.pad(torch.ones(1, *x.shape[2:]).double(), _torch_pads(before, after))
        shares = Constant(f"window_shares_{slot.number}", pool(inside, kernel, strides).numpy())
        slot = builder.emit(torch.div, slot, builder.store(shares))
    return Flow(slot, (1, *builder.held(slot)))


def batch_normalisation(builder: Builder, call: Call) -> Flow:
    """Always with the stored statistics, so that training and proofs see the same function."""
    x, scale, bias, mean, variance = call.inputs
    if call.attributes.get("training_mode"):
        raise ValueError("it was exported in training mode: call `eval()` before exporting")
    if call.attributes.get("epsilon") == 0:  # no layer: how `save_onnx` scales by constants
        per_channel = (-1,) + (1,) * (len(x.shape) - 2)
        factor = scale.array / np.sqrt(variance.array)
        steps = (
            (torch.mul, scale, factor, 1),
            (torch.add, bias, bias.array - mean.array * factor, 0),
        )
        for function, source, array, neutral in steps:
            if (array != neutral).any():
                x = broadcast(
                    builder, function, [x, Constant(source.name, array.reshape(per_channel))]
                )
        return Flow(x.slot, x.shape)
    slot = builder.emit(
        functional.batch_norm,
        _image(builder, x),
        builder.store(mean),
        builder.store(variance),
        builder.store(scale, learnt=True),
        builder.store(bias, learnt=True),
        False,
        0.0,
        call.attributes.get("epsilon", 1e-5),
    )
    return Flow(slot, x.shape)


def layer_normalisation(builder: Builder, call: Call) -> Flow:
    x = call.inputs[0]
    normalised = x.shape[call.attributes.get("axis", -1) :]
    scale, bias = (
        value and builder.store(value, value.array.reshape(normalised), learnt=True)
        for value in (call.inputs[1], call.optional(2))
    )
    epsilon = call.attributes.get("epsilon", 1e-5)
    slot = builder.view(x, x.shape)
    return Flow(
        builder.emit(functional.layer_norm, slot, normalised, scale, bias, epsilon), x.shape
    )


def on_images(rule: Callable[[Builder, Call], Flow], builder: Builder, call: Call) -> Flow:
    """Apply a rule for one image to several, by making each a row of its own for the while."""
    x, count = call.inputs[0], call.inputs[0].shape[0]
    if count == 1:
        return rule(builder, call)
    rows = builder.emit(torch.reshape, x.slot, (-1, *x.shape[1:]))
    y = rule(builder, call._replace(inputs=[Flow(rows, (1, *x.shape[1:])), *call.inputs[1:]]))
    shape = (count, *y.shape[1:])
    return Flow(builder.emit(torch.reshape, y.slot, (-1, *shape)), shape, y.wants_bias)


def _image(builder: Builder, x: Flow) -> Slot:
    return builder.view(x, x.shape[1:])


def _window(call: Call, kernel: list[int]) -> tuple[list[int], list[int], list[int], list[int]]:
    """Strides, dilations, and the padding before and after each spatial axis."""
    rank, sizes = len(kernel), call.inputs[0].shape[2:]
    strides = call.attributes.get("strides", [1] * rank)
    dilations = call.attributes.get("dilations", [1] * rank)
    mode = call.attributes.get("auto_pad", "NOTSET")
    if mode.startswith("SAME"):
        totals = [
            max(0, (-(-size // stride) - 1) * stride + (width - 1) * dilation + 1 - size)
            for size, width, stride, dilation in zip(sizes, kernel, strides, dilations, strict=True)
        ]
        less, more = [t // 2 for t in totals], [t - t // 2 for t in totals]
        pads = less + more if mode == "SAME_UPPER" else more + less
    else:
        pads = call.attributes.get("pads", [0] * 2 * rank)
    padded = [size + pads[axis] + pads[rank + axis] for axis, size in enumerate(sizes)]
    require_size((call.inputs[0].shape[1], *padded), MAX_TENSOR_ELEMENTS)
    return strides, dilations, pads[:rank], pads[rank:]


def _torch_can_pad(kernel: list[int], before: list[int], after: list[int]) -> bool:
    return before == after and all(2 * p <= k for p, k in zip(before, kernel, strict=True))


def _torch_pads(before: list[int], after: list[int]) -> list[int]:
    return [pad for pair in reversed(list(zip(before, after, strict=True))) for pad in pair]


def _pad(builder: Builder, slot: Slot, before: list[int], after: list[int], fill: float) -> Slot:
    return builder.emit(functional.pad, slot, _torch_pads(before, after), "constant", fill)


def pad(builder: Builder, call: Call) -> Flow:
    x, pads = call.inputs[0], call.setting("pads", 1)
    axes = call.setting("axes", 3, range(len(x.shape)))
    before, after = [0] * len(x.shape), [0] * len(x.shape)
    for position, axis in enumerate(axes):
        before[axis], after[axis] = pads[position], pads[len(axes) + position]
    shape = tuple(map(sum, zip(x.shape, before, after, strict=True)))
    require_size(shape, MAX_TENSOR_ELEMENTS)
    mode = call.attributes.get("mode", "constant")
    if mode == "constant":
        fill = np.asarray(call.setting("value", 2, 0.0)).item()
        return Flow(_pad(builder, builder.view(x, x.shape), before, after, fill), shape)
    mode = {"edge": "replicate", "wrap": "circular"}.get(mode, mode)
    if any(before[:2] + after[:2]):
        raise ValueError(f"only spatial axes can be padded in mode `{mode}`")
    # torch wants one leading axis of channels.
    channels = builder.view(x, (prod(x.shape[:2]), *x.shape[2:]))
    return Flow(
        builder.emit(functional.pad, channels, _torch_pads(before[2:], after[2:]), mode), shape
    )
