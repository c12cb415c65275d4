"""Evaluating, at load, the nodes that do not depend on the input's values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from dllogic.formats.limits import MAX_TENSOR_ELEMENTS, require_size
from dllogic.formats.onnx.builder import Call

# These read only a shape, and every shape is static.
SHAPE_READERS = frozenset({"Shape", "Size"})

# These rules take constants too, which spares most files the import of the reference evaluator.
VIEWS = frozenset({"Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"})

# Operators with no rule that exporters use to compute shapes and weights.
ON_CONSTANTS = frozenset(
    {"And", "CastLike", "Ceil", "Constant", "ConstantOfShape", "Equal", "Floor", "Greater"}
    | {"Less", "Mod", "Not", "Or", "Range", "ReduceProd", "Tile", "Where"}
)


def fold(node: onnx.NodeProto, call: Call) -> Sequence[Any]:
    """The arrays that a node gives."""
    if node.op_type == "Constant":
        (value,) = call.attributes.values()
        return [np.asarray(value, np.float32 if "value_float" in call.attributes else None)]
    if node.op_type == "Size":
        return [np.prod(call.inputs[0].shape, dtype=np.int64)]
    if node.op_type == "Shape":
        kept = slice(call.attributes.get("start"), call.attributes.get("end"))
        return [np.array(call.inputs[0].shape[kept], np.int64)]

    from onnx.reference import ReferenceEvaluator

    arrays = {name: x.array for name, x in zip(node.input, call.inputs, strict=True) if name}
    tensors = {name: numpy_helper.from_array(array) for name, array in arrays.items()}
    types = {n: helper.make_tensor_type_proto(t.data_type, t.dims) for n, t in tensors.items()}
    schema = onnx.defs.get_schema(node.op_type, call.opset)
    for result in onnx.shape_inference.infer_node_outputs(schema, node, types, tensors).values():
        require_size([size.dim_value for size in result.tensor_type.shape.dim], MAX_TENSOR_ELEMENTS)
    graph = helper.make_graph(
        [node],
        "constants",
        [helper.make_value_info(name, types[name]) for name in arrays],
        [helper.make_empty_tensor_value_info(name) for name in node.output],
    )
    return list(ReferenceEvaluator(graph, opsets={"": call.opset}).run(None, arrays))
