"""Writing a module as one ONNX file with a dynamic batch axis."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from io import BytesIO
from itertools import chain
from typing import Any

import onnx
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn

from dllogic.errors import InputError
from dllogic.formats.atomic import write_atomically
from dllogic.formats.onnx.load import translate
from dllogic.formats.onnx.recorder import OPSET, NotRecordable, Recorder

_BATCH = "batch"
_IR_VERSION = 8  # old enough for every verifier


def save_onnx(module: nn.Module, input_shape: Sequence[Any], path: str | os.PathLike[str]) -> None:
    """Write the module as it is in eval mode. `input_shape` is one row's, or a shape per input."""
    write_atomically(path, to_onnx(module, input_shape))


def to_onnx(module: nn.Module, input_shape: Sequence[Any]) -> bytes:
    several = bool(input_shape) and not isinstance(input_shape[0], int)
    tensors = chain(module.parameters(), module.buffers(), [torch.zeros(())])
    like = next(tensor for tensor in tensors if tensor.is_floating_point())
    generator = torch.Generator().manual_seed(0)
    samples, checks = (
        [
            torch.randn(rows, *shape, generator=generator).to(like)
            for shape in (input_shape if several else [input_shape])
        ]
        for rows in (2, 3)
    )
    with eval_mode(module), torch.no_grad():
        with suppress(NotRecordable, ValueError):
            model = _record(module, samples)
            if _agrees(model, module, checks):
                return bytes(model.SerializeToString())
        return _export_with_torch(module, samples)


@contextmanager
def eval_mode(module: nn.Module) -> Iterator[None]:
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for part, training in modes.items():
            part.training = training


def _outputs(module: nn.Module, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
    result = module(*(x.clone() for x in inputs))
    return (result,) if isinstance(result, Tensor) else tuple(result)


def _port_names(stem: str, count: int) -> list[str]:
    return [stem] if count == 1 else [f"{stem}_{number}" for number in range(count)]


def _record(module: nn.Module, samples: Sequence[Tensor]) -> onnx.ModelProto:
    inputs = dict(zip(_port_names("input", len(samples)), samples, strict=True))
    recorder = Recorder(inputs)
    with recorder:
        results = _outputs(module, samples)
    if not all(map(recorder.varies, results)):
        raise NotRecordable("a constant output")
    outputs = dict(zip(_port_names("output", len(results)), results, strict=True))
    read = {name for node in recorder.nodes for name in node.input}
    for name, result in outputs.items():
        made = recorder.name(result)
        last = [node for node in recorder.nodes if node.output[0] == made and made not in read]
        if len(outputs) == 1 and last:
            last[0].output[0] = name
        else:
            recorder.nodes.append(helper.make_node("Identity", [made], [name]))
    element = TensorProto.DOUBLE if samples[0].dtype == torch.float64 else TensorProto.FLOAT
    ports = (
        [helper.make_tensor_value_info(n, element, [_BATCH, *x.shape[1:]]) for n, x in side.items()]
        for side in (inputs, outputs)
    )
    graph = helper.make_graph(recorder.nodes, "network", next(ports), next(ports))
    graph.initializer.extend(recorder.initializers)
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(
        graph, producer_name="dllogic", ir_version=_IR_VERSION, opset_imports=opsets
    )


def _agrees(model: onnx.ModelProto, module: nn.Module, inputs: Sequence[Tensor]) -> bool:
    """A recording misses writes through views, and what the module does outside torch."""
    wide = torch.promote_types(inputs[0].dtype, torch.float32)
    recorded = _outputs(translate(model), [x.to("cpu", wide) for x in inputs])
    for actual, expected in zip(recorded, _outputs(module, inputs), strict=True):
        tolerance = 1e-2 * float(expected.nan_to_num(0, 0, 0).abs().max())  # GPUs may use TF32
        same_shape = actual.shape == expected.shape
        if not same_shape or not actual.allclose(expected.to(actual), 0, tolerance, equal_nan=True):
            return False
    return True


def _export_with_torch(module: nn.Module, samples: Sequence[Tensor]) -> bytes:
    inputs = _port_names("input", len(samples))
    outputs = _port_names("output", len(_outputs(module, samples)))
    file: Any = BytesIO()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            torch.onnx.export(
                module,
                tuple(samples),
                file,
                input_names=inputs,
                output_names=outputs,
                dynamic_axes={name: {0: _BATCH} for name in inputs + outputs},
                opset_version=17,
                dynamo=False,  # the newer exporter needs another package, and takes seconds
            )
    except RuntimeError as error:
        raise InputError(f"the network cannot be written as ONNX: {error}") from error
    return bytes(file.getvalue())
