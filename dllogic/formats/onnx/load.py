"""Reading an ONNX file into a trainable module."""

import os
from collections import Counter
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import NodeProto, helper, numpy_helper

from dllogic.formats.limits import MAX_ONNX_BYTES, MAX_TENSOR_ELEMENTS, reading, require_size
from dllogic.formats.onnx.builder import Builder, Call, Constant, Flow, Value
from dllogic.formats.onnx.constants import ON_CONSTANTS, SHAPE_READERS, VIEWS, fold
from dllogic.formats.onnx.network import OnnxNetwork, Shape, Slot
from dllogic.formats.onnx.operators import FLOAT_TYPES, RULES

_STANDARD_DOMAINS = ("", "ai.onnx")


def load_onnx(path: str | os.PathLike[str]) -> OnnxNetwork:
    """The network of an ONNX file, batch first whatever batch size the file was exported with.

    The weights and biases of its layers are parameters. Other constants, such as those that
    normalise the input and the running statistics of batch normalisation, are buffers.
    """
    path = Path(path)
    with reading(path, "ONNX", MAX_ONNX_BYTES):
        return translate(onnx.load(path, format="protobuf"))


@torch.inference_mode(False)
def translate(model: onnx.ModelProto) -> OnnxNetwork:
    graph = model.graph
    constants = {t.name: Constant(t.name, numpy_helper.to_array(t)) for t in graph.initializer}
    ports = [port for port in graph.input if port.name not in constants]
    if not ports or not graph.output:
        raise ValueError("it holds no graph with inputs and outputs")
    nodes = _fuse_biases(_needed(graph), graph, constants)
    _require_supported(nodes, set(constants))
    shapes = [_input_shape(port) for port in ports]
    whole = _translate(model, nodes, constants, ports, shapes)
    # A file exported with a batch of 32 has inputs of [32, ...], and so has one without a batch.
    rows = {shape[:1] for shape in (*shapes, *whole.output_shapes)}
    if len(rows) == 1 and all(len(shape) > 1 and shape[0] > 1 for shape in shapes):
        with suppress(ValueError):
            by_row = _translate(
                model, nodes, constants, ports, [(1, *s[1:]) for s in shapes], shapes[0][0]
            )
            if _same_function(whole, by_row):
                return by_row.eval()
    return whole.eval()


@torch.no_grad()
def _same_function(whole: OnnxNetwork, by_row: OnnxNetwork) -> bool:
    generator, dtype = (
        torch.Generator().manual_seed(0),
        next(chain(whole.parameters(), [torch.zeros(())])).dtype,
    )
    inputs = [torch.rand(shape, generator=generator, dtype=dtype) for shape in whole.input_shapes]
    pairs = zip(whole.outputs(*(x[None] for x in inputs)), by_row.outputs(*inputs), strict=True)
    return all(
        a[0].shape == b.shape and a[0].allclose(b, 0, 1e-5 * float(b.abs().max())) for a, b in pairs
    )


def _translate(
    model: onnx.ModelProto,
    nodes: list[NodeProto],
    constants: dict[str, Constant],
    ports: list[onnx.ValueInfoProto],
    shapes: list[Shape],
    baked_batch: int = 1,
) -> OnnxNetwork:
    opsets = [entry.version for entry in model.opset_import if entry.domain in _STANDARD_DOMAINS]
    if not opsets:
        raise ValueError("it names no operator set, so it is probably cut short")
    double = any(port.type.tensor_type.elem_type == onnx.TensorProto.DOUBLE for port in ports)
    batched = [_has_batch_axis(port, shape) for port, shape in zip(ports, shapes, strict=True)]
    rows = [shape[1:] if batch else shape for shape, batch in zip(shapes, batched, strict=True)]
    builder = Builder(rows, torch.float64 if double else torch.float32, baked_batch)
    values: dict[str, Value] = dict(constants)
    values |= {port.name: Flow(Slot(i), shapes[i]) for i, port in enumerate(ports)}
    for node in nodes:
        try:
            values |= _translate_node(builder, node, values, opsets[0])
        except Exception as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            name = node.name or node.output[0]
            raise ValueError(f"{node.op_type} node `{name}`: {cause}") from error
    for port in model.graph.output:
        if port.name not in values:
            raise ValueError(f"no supported node computes the output `{port.name}`")
    outputs = [values[port.name] for port in model.graph.output]
    return builder.finish(
        outputs, [y.shape[1:] if any(batched) and y.shape[:1] == (1,) else y.shape for y in outputs]
    )


def _translate_node(
    builder: Builder, node: NodeProto, values: dict[str, Value], opset: int
) -> dict[str, Value]:
    inputs = [values[name] if name else None for name in node.input]
    attributes = {attribute.name: _attribute(attribute) for attribute in node.attribute}
    call = Call(inputs, attributes, opset, len(node.output))
    constant = not any(isinstance(x, Flow) for x in inputs)
    if node.op_type in SHAPE_READERS or (constant and node.op_type not in VIEWS):
        arrays = list(map(np.asarray, fold(node, call)))
        if node.op_type != "Constant":
            builder.count(sum(array.size for array in arrays))
        return {name: Constant(name, a) for name, a in zip(node.output, arrays, strict=False)}
    result = RULES[node.op_type](builder, call)
    if isinstance(result, Constant):  # exporters share equal weights through `Identity`
        result = result._replace(name=node.output[0])
    several = [result] if isinstance(result, Flow | Constant) else result
    return dict(zip(node.output, several, strict=False))


def _attribute(attribute: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return value.decode() if isinstance(value, bytes) else value


def _input_shape(port: onnx.ValueInfoProto) -> Shape:
    """The declared shape, with an open batch axis read as 1."""
    declared = port.type.tensor_type
    if declared.elem_type not in FLOAT_TYPES or not declared.HasField("shape"):
        raise ValueError(f"the input `{port.name}` is not a floating-point tensor of known shape")
    sizes = [size.dim_value for size in declared.shape.dim]
    if any(size <= 0 for size in sizes[1:]):
        raise ValueError(f"only the first axis of the input `{port.name}` may have an open size")
    shape = tuple(max(1, size) for size in sizes)
    require_size(shape, MAX_TENSOR_ELEMENTS)
    return shape


def _has_batch_axis(port: onnx.ValueInfoProto, shape: Shape) -> bool:
    if len(shape) == 1:
        return bool(port.type.tensor_type.shape.dim[0].dim_value <= 0)
    return shape[:1] == (1,)


def _needed(graph: onnx.GraphProto) -> list[NodeProto]:
    wanted, nodes = {port.name for port in graph.output}, []
    for node in reversed(graph.node):
        if not wanted.isdisjoint(node.output):
            wanted.update(filter(None, node.input))
            nodes.append(node)
    return nodes[::-1]


def _fuse_biases(
    nodes: list[NodeProto], graph: onnx.GraphProto, constants: dict[str, Constant]
) -> list[NodeProto]:
    """Give a `MatMul` the constant that is added to it, so that a dense layer is one call."""
    readers = Counter([name for node in nodes for name in node.input])
    readers.update(port.name for port in graph.output)
    products: dict[str, int] = {}  # where in `kept` each product is
    kept: list[NodeProto] = []
    for node in nodes:
        if node.op_type == "MatMul" and len(node.input) == 2 and readers[node.output[0]] == 1:
            if any(name in constants for name in node.input):
                products[node.output[0]] = len(kept)
        elif node.op_type == "Add" and len(node.input) == 2 and not node.attribute:
            product, bias = sorted(node.input, key=lambda name: name in constants)
            if product in products and bias in constants:
                matmul = kept[products[product]]
                inputs = [*matmul.input, bias]
                kept[products[product]] = helper.make_node(
                    "MatMul", inputs, node.output, matmul.name
                )
                continue
        kept.append(node)
    return kept


def _require_supported(nodes: list[NodeProto], constant: set[str]) -> None:
    unsupported = set()
    for node in nodes:
        operator = node.op_type
        if node.domain not in _STANDARD_DOMAINS:
            operator = f"{node.domain}.{operator}"
        folds = operator in SHAPE_READERS or constant.issuperset(filter(None, node.input))
        if folds:
            constant.update(node.output)
        if operator not in RULES and not (folds and operator in ON_CONSTANTS | SHAPE_READERS):
            unsupported.add(operator)
    if unsupported:
        raise ValueError(f"these operators are not supported: {', '.join(sorted(unsupported))}")
