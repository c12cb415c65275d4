"""The table of supported ONNX operators, with the rules for the elementwise ones."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor
from torch.nn import functional

from dllogic.formats.onnx import layers, tensors
from dllogic.formats.onnx.builder import Builder, Call, Constant, Flow, Value
from dllogic.formats.onnx.tensors import broadcast

type Rule = Callable[[Builder, Call], Value | Sequence[Value]]
type Function = Callable[..., Tensor]

FLOAT_TYPES = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16)


def _unary(function: Function, **defaults: Any) -> Rule:
    def rule(builder: Builder, call: Call) -> Flow:
        settings = (call.attributes.get(name, default) for name, default in defaults.items())
        return Flow(builder.emit(function, call.inputs[0].slot, *settings), call.inputs[0].shape)

    return rule


def _variadic(function: Function) -> Rule:
    def rule(builder: Builder, call: Call) -> Value:
        if call.attributes.get("broadcast") and "axis" in call.attributes:
            raise ValueError("broadcasting along `axis` ended with opset 6: convert the file")
        operands = call.inputs
        if len(operands) > 2:  # these commute, and each step needs an operand that is not constant
            operands = sorted(operands, key=lambda operand: isinstance(operand, Constant))
        result: Value = operands[0]
        for operand in operands[1:]:
            pair = [result, operand]
            bias = function is torch.add and any(isinstance(x, Flow) and x.wants_bias for x in pair)
            result = broadcast(builder, function, pair, learnt=bias)
        return result

    return rule


def _identity(builder: Builder, call: Call) -> Any:
    return call.inputs[0]


def _cast(builder: Builder, call: Call) -> Any:
    if call.attributes["to"] not in (TensorProto.FLOAT, TensorProto.DOUBLE):
        raise ValueError("only casts to float and double are supported")
    return call.inputs[0]


def _clip(builder: Builder, call: Call) -> Flow:
    x = call.inputs[0]
    low, high = (np.asarray(call.setting(*end)).item() for end in (("min", 1), ("max", 2)))
    if low is None and high is None:
        return Flow(x.slot, x.shape)
    return Flow(builder.emit(torch.clamp, x.slot, low, high), x.shape)


def _power(builder: Builder, call: Call) -> Flow:
    x, exponent = call.inputs
    if isinstance(exponent, Constant) and exponent.shape == ():
        return Flow(builder.emit(torch.pow, x.slot, exponent.array.item()), x.shape)
    return broadcast(builder, torch.pow, call.inputs)


def _parametric_relu(x: Tensor, slope: Tensor) -> Tensor:
    return torch.relu(x) - slope * torch.relu(-x)


def _hard_sigmoid(x: Tensor, alpha: float, beta: float) -> Tensor:
    return torch.clamp(x * alpha + beta, 0.0, 1.0)


def _gelu(x: Tensor, approximate: str) -> Tensor:
    return functional.gelu(x, approximate=approximate)


RULES: dict[str, Rule] = {
    "Abs": _unary(torch.abs),
    "Add": _variadic(torch.add),
    "AveragePool": partial(layers.on_images, layers.average_pool),
    "BatchNormalization": partial(layers.on_images, layers.batch_normalisation),
    "Cast": _cast,
    "Clip": _clip,
    "Concat": tensors.concat,
    "Conv": partial(layers.on_images, layers.convolution),
    "ConvTranspose": partial(layers.on_images, layers.transposed_convolution),
    "Cos": _unary(torch.cos),
    "Div": _variadic(torch.div),
    "Dropout": _identity,
    "Elu": _unary(functional.elu, alpha=1.0),
    "Erf": _unary(torch.erf),
    "Exp": _unary(torch.exp),
    "Expand": tensors.expand,
    "Flatten": tensors.flatten,
    "Gather": tensors.gather,
    "Gelu": _unary(_gelu, approximate="none"),
    "Gemm": layers.gemm,
    "GlobalAveragePool": partial(tensors.global_pool, torch.mean),
    "GlobalMaxPool": partial(tensors.global_pool, torch.amax),
    "HardSigmoid": _unary(_hard_sigmoid, alpha=0.2, beta=0.5),
    "HardSwish": _unary(functional.hardswish),
    "Identity": _identity,
    "LayerNormalization": layers.layer_normalisation,
    "LeakyRelu": _unary(functional.leaky_relu, alpha=0.01),
    "Log": _unary(torch.log),
    "LogSoftmax": partial(tensors.softmax, torch.log_softmax),
    "MatMul": layers.matmul,
    "Max": _variadic(torch.maximum),
    "MaxPool": partial(layers.on_images, layers.max_pool),
    "Min": _variadic(torch.minimum),
    "Mul": _variadic(torch.mul),
    "Neg": _unary(torch.neg),
    "PRelu": lambda builder, call: broadcast(builder, _parametric_relu, call.inputs, learnt=True),
    "Pad": layers.pad,
    "Pow": _power,
    "Reciprocal": _unary(torch.reciprocal),
    "ReduceMax": partial(tensors.reduction, torch.amax),
    "ReduceMean": partial(tensors.reduction, torch.mean),
    "ReduceMin": partial(tensors.reduction, torch.amin),
    "ReduceSum": partial(tensors.reduction, torch.sum),
    "Relu": _unary(torch.relu),
    "Reshape": tensors.reshape,
    "Sigmoid": _unary(torch.sigmoid),
    "Sin": _unary(torch.sin),
    "Slice": tensors.slice_,
    "Softmax": partial(tensors.softmax, torch.softmax),
    "Softplus": _unary(functional.softplus),
    "Split": tensors.split,
    "Sqrt": _unary(torch.sqrt),
    "Squeeze": tensors.squeeze,
    "Sub": _variadic(torch.sub),
    "Sum": _variadic(torch.add),
    "Tanh": _unary(torch.tanh),
    "Transpose": tensors.transpose,
    "Unsqueeze": tensors.unsqueeze,
}
