"""Recording the common layers as ONNX while a network runs.

It is quicker than torch's exporters and keeps to the operators that verifiers read: Marabou has no
`Mul` or `Div`, and no shapes computed at run time.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from onnx import NodeProto, TensorProto, helper, numpy_helper
from torch import Tensor
from torch.overrides import TorchFunctionMode

OPSET = 13


class NotRecordable(Exception):
    """The network uses something outside the recorder's table."""


class Recorder(TorchFunctionMode):
    def __init__(self, inputs: dict[str, Tensor]) -> None:
        super().__init__()
        self.nodes: list[NodeProto] = []
        self.initializers: list[TensorProto] = []
        self.like = next(iter(inputs.values()))
        # Holding each tensor keeps its id from being reused.
        self._names = {id(tensor): (tensor, name) for name, tensor in inputs.items()}

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        operator = func.__name__.strip("_")
        if not any(map(self.varies, _tensors([*args, *kwargs.values()]))):
            return result
        if operator not in _READS and not _tensors(result):
            return result
        if operator not in _RULES or not isinstance(result, Tensor):
            raise NotRecordable(operator)
        if result.shape[:1] != self.like.shape[:1] or not result.is_floating_point():
            raise NotRecordable(operator)
        try:
            self._names[id(result)] = result, _RULES[operator](self, result, *args, **kwargs)
        except TypeError as error:  # an option that the rule does not know
            raise NotRecordable(operator) from error
        return result

    def varies(self, operand: object) -> bool:
        return id(operand) in self._names

    def name(self, operand: Tensor | str | np.ndarray[Any, Any]) -> str:
        if isinstance(operand, str):
            return operand
        if self.varies(operand):
            return self._names[id(operand)][1]
        if isinstance(operand, Tensor):
            double = self.like.dtype == torch.float64
            operand = (operand.double() if double else operand.float()).numpy(force=True)
        name = f"constant_{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(operand, name))
        return name

    def add(self, operator: str, *operands: Any, **attributes: Any) -> str:
        inputs = [self.name(operand) for operand in operands if operand is not None]
        output = f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], output, **attributes))
        return output

    def reshape(self, x: Tensor | str, row: Sequence[int]) -> str:
        if isinstance(x, Tensor) and x.shape[1:] == tuple(row):
            return self.name(x)
        if len(row) == 1:
            return self.add("Flatten", x, axis=1)
        return self.add("Reshape", x, np.array([-1, *row], np.int64))

    def affine(self, x: Tensor, scale: Any, shift: Any) -> str:
        """`x * scale + shift`, as a batch normalisation without statistics and with epsilon 0."""
        scale, shift = (
            torch.as_tensor(c, dtype=torch.float64).cpu().expand(1, *x.shape[1:])
            for c in (scale, shift)
        )
        by_channel = [c.reshape(x.shape[1] if x.ndim > 1 else 1, -1) for c in (scale, shift)]
        uniform = x.ndim > 1 and all((c == c[:, :1]).all() for c in by_channel)
        scale, shift = (c[:, 0] if uniform else c.flatten() for c in by_channel)
        source = x if uniform else self.reshape(x, [len(scale)])
        statistics = torch.zeros_like(scale), torch.ones_like(scale)
        y = self.add("BatchNormalization", source, scale, shift, *statistics, epsilon=0.0)
        return y if uniform else self.reshape(y, x.shape[1:])


def _tensors(tree: Any) -> list[Tensor]:
    if isinstance(tree, list | tuple):
        return [tensor for item in tree for tensor in _tensors(item)]
    return [tree] if isinstance(tree, Tensor) else []


def _arithmetic(operator: str, r: Recorder, y: Tensor, a: Any, b: Any) -> str:
    x, constant = (a, b) if r.varies(a) else (b, a)
    if r.varies(constant):
        return r.add(operator, a, b)
    if x.shape != y.shape or (operator == "Div" and x is b):
        return r.add(operator, torch.as_tensor(a), torch.as_tensor(b))
    constant = torch.as_tensor(constant, dtype=torch.float64)
    if constant.ndim == x.ndim and len(constant) > 1:
        raise NotRecordable("a constant with a batch axis")
    if operator in ("Mul", "Div"):
        return r.affine(x, constant if operator == "Mul" else 1 / constant, 0)
    if operator == "Add":
        return r.affine(x, 1, constant)
    return r.affine(x, 1, -constant) if x is a else r.affine(x, -1, constant)


def _linear(r: Recorder, y: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> str:
    if r.varies(weight) or weight.ndim != 2:
        raise NotRecordable("linear")
    if x.ndim > 2:
        product = r.add("MatMul", x, weight.T)
        return product if bias is None else r.add("Add", product, bias)
    # Marabou wants the bias even where it is zero.
    return r.add("Gemm", x, weight, torch.zeros(len(weight)) if bias is None else bias, transB=1)


def _each(sizes: int | Sequence[int], x: Tensor) -> list[int]:
    listed = [sizes] if isinstance(sizes, int) else list(sizes)
    return listed * (x.ndim - 2) if len(listed) == 1 else listed


def _convolution(
    r: Recorder,
    y: Tensor,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> str:
    kernel, dilations = list(weight.shape[2:]), _each(dilation, x)
    if padding == "same":
        totals = [d * (k - 1) for d, k in zip(dilations, kernel, strict=True)]
        pads = [t // 2 for t in totals] + [t - t // 2 for t in totals]
    else:
        pads = _each(0 if padding == "valid" else padding, x) * 2
    window = {"kernel_shape": kernel, "strides": _each(stride, x), "pads": pads}
    return r.add("Conv", x, weight, bias, dilations=dilations, group=groups, **window)


def _window(x: Tensor, kernel: Any, stride: Any, padding: Any, ceil_mode: bool) -> dict[str, Any]:
    if ceil_mode:  # torch and ONNX disagree about the last window
        raise NotRecordable("ceil_mode")
    strides, pads = _each(stride or kernel, x), _each(padding, x) * 2
    return {"kernel_shape": _each(kernel, x), "strides": strides, "pads": pads}


def _max_pool(
    r: Recorder,
    y: Tensor,
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> str:
    window = _window(x, kernel_size, stride, padding, ceil_mode)
    return r.add("MaxPool", x, dilations=_each(dilation, x), **window)


def _average_pool(
    r: Recorder,
    y: Tensor,
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> str:
    if divisor_override:
        raise NotRecordable("divisor_override")
    window = _window(x, kernel_size, stride, padding, ceil_mode)
    return r.add("AveragePool", x, count_include_pad=int(count_include_pad), **window)


def _batch_norm(
    r: Recorder,
    y: Tensor,
    x: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> str:
    if training or running_mean is None:
        raise NotRecordable("batch statistics")
    weight = torch.ones_like(running_mean) if weight is None else weight
    bias = torch.zeros_like(running_mean) if bias is None else bias
    return r.add("BatchNormalization", x, weight, bias, running_mean, running_var, epsilon=eps)


def _permute(r: Recorder, y: Tensor, x: Tensor, *dims: Any) -> str:
    order = [axis % x.ndim for axis in (dims if isinstance(dims[0], int) else dims[0])]
    return r.add("Transpose", x, perm=order)


def _pad(
    r: Recorder, y: Tensor, x: Tensor, pad: Any, mode: str = "constant", value: Any = None
) -> str:
    if mode != "constant":
        raise NotRecordable(mode)
    before, after = ([0] * (x.ndim - len(pad) // 2) + list(pad[i::2])[::-1] for i in (0, 1))
    return r.add("Pad", x, np.array(before + after, np.int64), torch.tensor(float(value or 0)))


def _concatenate(r: Recorder, y: Tensor, tensors: Sequence[Tensor], dim: int = 0) -> str:
    if not all(map(r.varies, tensors)):
        raise NotRecordable("a constant with a batch axis")
    return r.add("Concat", *tensors, axis=dim % y.ndim)


def _softmax(operator: str, r: Recorder, y: Tensor, x: Tensor, dim: int, **_: Any) -> str:
    return r.add(operator, x, axis=dim % x.ndim)


def _unary(operator: str, r: Recorder, y: Tensor, x: Tensor, inplace: bool = False) -> str:
    return r.add(operator, x)


def _leaky_relu(
    r: Recorder, y: Tensor, x: Tensor, negative_slope: float = 0.01, inplace: bool = False
) -> str:
    return r.add("LeakyRelu", x, alpha=float(negative_slope))


def _view(r: Recorder, y: Tensor, x: Tensor, *_: Any, **__: Any) -> str:
    if not r.varies(x):
        raise NotRecordable("a constant with a batch axis")
    return r.reshape(x, y.shape[1:])


_READS = ("bool", "float", "int", "item", "numpy", "tolist", "array", "setitem")
_SPELLINGS: dict[str, Callable[..., str]] = {
    "add radd iadd": partial(_arithmetic, "Add"),
    "sub isub": partial(_arithmetic, "Sub"),
    "rsub": lambda r, y, a, b: _arithmetic("Sub", r, y, b, a),
    "mul rmul imul": partial(_arithmetic, "Mul"),
    "div truediv itruediv": partial(_arithmetic, "Div"),
    "neg": lambda r, y, x: r.affine(x, -1, 0),
    "pow": lambda r, y, x, exponent: r.add("Pow", x, torch.as_tensor(exponent)),
    "index_select": lambda r, y, x, dim, index: r.add(
        "Gather", x, index.numpy(force=True), axis=dim
    ),
    "linear": _linear,
    "conv1d conv2d conv3d": _convolution,
    "max_pool1d max_pool2d max_pool3d": _max_pool,
    "avg_pool1d avg_pool2d avg_pool3d": _average_pool,
    "batch_norm": _batch_norm,
    "permute": _permute,
    "pad": _pad,
    "cat concat": _concatenate,
    "softmax": partial(_softmax, "Softmax"),
    "log_softmax": partial(_softmax, "LogSoftmax"),
    "leaky_relu": _leaky_relu,
    "reshape view flatten unflatten squeeze unsqueeze contiguous clone to float": _view,
    "dropout dropout1d dropout2d dropout3d": _view,
    **{op.lower(): partial(_unary, op) for op in ("Relu", "Sigmoid", "Tanh", "Abs", "Exp", "Log")},
}
_RULES = {name: rule for names, rule in _SPELLINGS.items() for name in names.split()}
